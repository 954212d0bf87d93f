//! Helpers for the tests that feed damaged executables and memory to the readers.

use std::cell::Cell;

use kleak_core::code::Result;
use proptest::{
    prelude::*,
    sample::Index,
    test_runner::{Config, RngSeed, TestRunner},
};

use super::{Live, Memory, Span};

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

/// Overwrites one word in what one call reads, or all of a shorter read.
pub struct Corrupted {
    real: Live,
    calls: Cell<usize>,
    /// Which call, which of its words, and the new value.
    damage: (usize, Index, u64),
}

impl Corrupted {
    pub fn new(real: Live, damage: (usize, Index, u64)) -> Self {
        Self { real, calls: Cell::new(0), damage }
    }
}

impl Memory for Corrupted {
    fn fill(&self, spans: &[Span], buffer: &mut [u8]) -> Result<()> {
        self.real.fill(spans, buffer)?;
        let (call, index, word) = self.damage;
        if self.calls.replace(self.calls.get() + 1) == call && !buffer.is_empty() {
            let start = index.index(buffer.len().div_ceil(8)) * 8;
            buffer[start..].iter_mut().zip(word.to_le_bytes()).for_each(|(byte, new)| *byte = new);
        }
        Ok(())
    }
}
