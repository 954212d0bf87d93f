//! What the tests share that feed the readers damaged executables and memory.

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed, TestRunner},
};

/// Its seed is fixed, so a failure comes back.
pub fn runner(cases: u32) -> TestRunner {
    TestRunner::new(Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })
}

/// Values at which lengths, offsets and pointers go wrong.
pub fn hostile_word() -> impl Strategy<Value = u64> {
    prop_oneof![Just(0), Just(u64::MAX), Just(1 << 63), Just(0xffff_ffff), 0..5000_u64, any::<u64>()]
}
