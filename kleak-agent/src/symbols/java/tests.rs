//! The reader against real JVMs, whole and damaged. The kernel's part is in the tests of `--stacks`.

use std::{cell::Cell, process::Command};

use kleak_common::java::JavaPlace;
use kleak_core::code::Call;
use proptest::{prelude::*, sample::Index};
use xtask::{java, lab::Program};

use super::{Machine, compiled::OrZero};
use crate::symbols::{
    Live, Memory, Run,
    damage::{Corrupted, hostile_word, runner},
};

const SOURCE: &str = include_str!("../../../../xtask/java/shop/Parked.java");

/// A JVM whose main thread waits for its input, after so many calls of the same methods.
struct Fixture {
    program: Program,
    machine: Machine,
    words: Vec<u64>,
}

impl Fixture {
    fn new(release: &str, flags: &[&str], calls: u32) -> Self {
        let mut command = Command::new(java::launcher(release).unwrap());
        command.args(flags).args(["-cp", &java::shop().unwrap(), "shop.Parked", &calls.to_string()]);
        let mut program = Program::start(&mut command).unwrap();
        program.ready().unwrap();
        let stat = procfs::process::Process::new(program.pid().cast_signed()).unwrap().stat().unwrap();
        let (run, memory) = (Run::of(crate::snapshot::process_id(&stat)).unwrap(), Live::new(program.pid()));
        let mut machine = Machine::find(&run, &memory).unwrap().unwrap();
        let layout = machine.layout;
        let threads = memory.member(memory.word(layout.threads).unwrap(), layout.list_threads).unwrap();
        let main = memory.word(threads).unwrap();
        let words = xtask::shell::eventually(std::time::Duration::from_secs(20), || {
            let mut frame = layout.last_frame(&OrZero(&memory), main);
            let words: Vec<_> =
                std::iter::from_fn(|| layout.step(&OrZero(&memory), frame.as_mut()?)).take(64).collect();
            let calls = machine.calls(&memory, &words).unwrap_or_default();
            anyhow::ensure!(
                calls.first().is_some_and(|it| it.frame.function.ends_with(".read0")),
                "it has {calls:?}"
            );
            Ok(words)
        });
        Self { program, machine, words: words.unwrap() }
    }

    fn calls(&mut self, memory: &impl Memory, words: &[u64]) -> kleak_core::code::Result<Vec<Call>> {
        self.machine.places.clear();
        self.machine.calls(memory, words)
    }
}

/// As [`kleak_core::code::Frame::brief`] has the line that ends in this mark.
fn marked(function: &str) -> String {
    let index = SOURCE.lines().position(|line| line.ends_with(&format!("// in {function}"))).unwrap();
    format!("shop/Parked.java:{} {function}", index + 1)
}

const OPTIMISED: &[&str] = &["-Xbatch", "-XX:-TieredCompilation"];

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn interpreted_compiled_and_inlined_methods_have_their_lines_in_every_release() {
    let quick = ["-Xbatch", "-XX:TieredStopAtLevel=1"];
    for release in java::RELEASES {
        for (flags, calls) in [(&["-Xint"][..], 0), (&quick, 30_000), (OPTIMISED, 30_000)] {
            let mut fixture = Fixture::new(release, flags, calls);
            let (memory, words) = (Live::new(fixture.program.pid()), fixture.words.clone());
            let stack = fixture.calls(&memory, &words).unwrap();
            let own: Vec<_> =
                stack.iter().filter(|call| call.is_own).map(|call| call.frame.brief()).collect();
            assert_eq!(own, ["inner", "outer", "main"].map(marked), "{release} {flags:?}: {stack:?}");
            // Inlined methods share one frame.
            let is_compiled =
                words.iter().any(|word| matches!(JavaPlace::unpack(*word), JavaPlace::Compiled { .. }));
            assert_eq!([is_compiled, words.len() < stack.len()], [calls > 0; 2], "{release} {flags:?}");
        }
    }
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn damaged_memory_and_stacks_are_refused_or_give_plain_bounded_names() {
    let (fixture, refusals) = (Fixture::new("25", OPTIMISED, 30_000), Cell::new(0));
    let (pid, words, fixture) =
        (fixture.program.pid(), fixture.words.clone(), std::cell::RefCell::new(fixture));
    let damages = (
        (0..100_usize, any::<Index>(), hostile_word()),
        prop::option::weighted(0.2, (any::<Index>(), hostile_word())),
    );
    let outcome = runner(2000).run(&damages, |(damage, in_stack)| {
        let mut words = words.clone();
        if let Some((index, word)) = in_stack {
            *index.get_mut(&mut words) = word;
        }
        match fixture.borrow_mut().calls(&Corrupted::new(Live::new(pid), damage), &words) {
            Ok(calls) => {
                let mut names = calls.iter().flat_map(|call| [&call.frame.function, &call.frame.file]);
                prop_assert!(
                    calls.len() <= 200 && names.all(|it| it.len() < 12_000 && !it.contains(char::is_control))
                );
            }
            Err(_) => refusals.set(refusals.get() + 1),
        }
        Ok(())
    });
    outcome.unwrap();
    assert!(refusals.get() > 300, "the damage misses what matters: {} refusals", refusals.get());
}
