//! The reader against the machine's own Python, whole and damaged. Other releases are in the tests of `--stacks`.

use std::{cell::Cell, fs, os::unix::fs::FileExt, process::Command};

use proptest::{prelude::*, sample::Index};
use xtask::go::Program;

use super::{Interpreter, library, lines};
use crate::{
    snapshot::ProcessId,
    symbols::{
        Call, Live, Memory, Result, Run, Span,
        damage::{hostile_word, runner},
    },
};

/// Its main thread waits in `prüfe`, on line 204, under `<module>`.
fn script() -> String {
    format!(
        "import sys\n{}def prüfe():\n    print('ready', flush=True); return (\n        sys.stdin.buffer.raw.read(1))\nprüfe()\n",
        "\n".repeat(200)
    )
}

struct Fixture {
    program: Program,
    run: Run,
}

impl Fixture {
    fn new() -> Self {
        let mut program = Program::start(Command::new("/usr/bin/python3").args(["-c", &script()])).unwrap();
        program.ready().unwrap();
        let process = procfs::process::Process::new(program.pid().cast_signed()).unwrap();
        xtask::shell::eventually(std::time::Duration::from_secs(20), || {
            anyhow::ensure!(process.stat()?.state == 'S', "it has not begun to read");
            Ok(())
        })
        .unwrap();
        Self { run: Run::of(ProcessId::from(&process.stat().unwrap())).unwrap(), program }
    }

    fn memory(&self) -> Live {
        Live::new(self.program.pid())
    }

    /// What the kernel would capture of its only thread.
    fn words(&self) -> Vec<u64> {
        let layout = Interpreter::find(&self.run, &self.memory()).unwrap().unwrap().layout;
        let word = |base: u64, offset: u16| self.memory().word(base + u64::from(offset)).unwrap();
        let mut frame =
            word(word(word(layout.interpreters, 0), layout.interpreter_threads), layout.thread_frame);
        if layout.cframe_frame != u16::MAX {
            frame = word(frame, layout.cframe_frame);
        }
        let frames = std::iter::successors(Some(frame), |frame| {
            Some(word(*frame, layout.frame_previous)).filter(|it| *it != 0)
        });
        frames
            .flat_map(|frame| {
                [
                    word(frame, layout.frame_code) & !3,
                    word(frame, layout.frame_instruction) & layout.instruction_mask,
                ]
            })
            .collect()
    }
}

fn places(calls: &[Call]) -> Vec<(&str, u32)> {
    calls.iter().map(|call| (&*call.frame.function, call.frame.line)).collect()
}

#[test]
fn a_waiting_thread_is_named_by_function_and_line() {
    let fixture = Fixture::new();
    let interpreter = Interpreter::find(&fixture.run, &fixture.memory()).unwrap().unwrap();
    let calls = interpreter.calls(&fixture.memory(), &fixture.words()).unwrap();
    assert_eq!(places(&calls), [("prüfe", 204), ("<module>", 205)]);
    assert!(calls.iter().all(|call| call.is_own && &*call.frame.file == "<string>"));
}

/// Overwrites one word in what one call reads.
struct Corrupted {
    real: Live,
    calls: Cell<usize>,
    damage: (usize, Index, u64),
}

impl Memory for Corrupted {
    fn fill(&self, spans: &[Span], buffer: &mut [u8]) -> Result<()> {
        self.real.fill(spans, buffer)?;
        let ((call, index, word), words) = (self.damage, buffer.as_chunks_mut::<8>().0);
        if self.calls.replace(self.calls.get() + 1) == call && !words.is_empty() {
            *index.get_mut(words) = word.to_le_bytes();
        }
        Ok(())
    }
}

#[test]
fn damaged_memory_and_stacks_are_refused_or_give_plain_bounded_names() {
    let (fixture, refusals) = (Fixture::new(), Cell::new(0));
    let (words, exports) = (fixture.words(), library::find(&fixture.run).unwrap().unwrap());
    let damages = (
        (0..18_usize, any::<Index>(), hostile_word()),
        prop::option::weighted(0.2, (any::<Index>(), hostile_word())),
    );
    let outcome = runner(3000).run(&damages, |(damage, in_stack)| {
        let (memory, mut words) =
            (Corrupted { real: fixture.memory(), calls: Cell::new(0), damage }, words.clone());
        if let Some((index, word)) = in_stack {
            *index.get_mut(&mut words) = word;
        }
        match Interpreter::new(exports.clone(), &memory).and_then(|it| it.calls(&memory, &words)) {
            Ok(calls) => {
                let mut names = calls.iter().flat_map(|call| [&call.frame.function, &call.frame.file]);
                prop_assert!(
                    calls.len() <= 2
                        && names.all(|name| name.len() < 6000 && !name.contains(char::is_control))
                );
            }
            Err(_) => refusals.set(refusals.get() + 1),
        }
        Ok(())
    });
    outcome.unwrap();
    assert!(refusals.get() > 500, "the damage misses what matters: {} refusals", refusals.get());
}

#[test]
fn a_damaged_executable_is_read_or_passed_over() {
    let (bytes, copy) = (fs::read("/usr/bin/python3").unwrap(), tempfile::tempfile().unwrap());
    copy.write_all_at(&bytes, 0).unwrap();
    assert!(library::exports(&copy, |_| 0).is_some());
    // The headers of the file and its segments lie at its start, and those of its sections at its end.
    let (places, refusals) =
        (prop_oneof![0..64_usize, 0..1000_usize, bytes.len() - 2048..bytes.len() - 8], Cell::new(0));
    let outcome = runner(500).run(&prop::collection::vec((places, hostile_word()), 1..4), |damage| {
        for (at, word) in &damage {
            copy.write_all_at(&word.to_le_bytes(), (at & !3) as u64).unwrap();
        }
        refusals.set(refusals.get() + u32::from(library::exports(&copy, |_| 0).is_none()));
        for (at, _) in &damage {
            copy.write_all_at(&bytes[at & !3..][..8], (at & !3) as u64).unwrap();
        }
        Ok(())
    });
    outcome.unwrap();
    assert!(refusals.get() > 50, "the damage misses what matters: {} refusals", refusals.get());
}

#[test]
fn any_table_of_lines_gives_the_same_line_within_one_instruction() {
    let formats = prop::sample::select(vec![
        lines::Format::Python39,
        lines::Format::Python310,
        lines::Format::Python311,
    ]);
    let outcome = runner(3000).run(
        &(formats, any::<Vec<u8>>(), any::<u32>(), 0..400_u64),
        |(format, mut table, first, index)| {
            if format != lines::Format::Python311 {
                // Instructions take two bytes.
                table.iter_mut().step_by(2).for_each(|length| *length &= !1);
            }
            prop_assert_eq!(
                lines::line(format, &table, first, 2 * index),
                lines::line(format, &table, first, 2 * index + 1)
            );
            Ok(())
        },
    );
    outcome.unwrap();
}
