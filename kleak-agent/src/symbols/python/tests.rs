//! The reader against the machine's own Python, whole and damaged. Other releases are in the tests of `--stacks`.

use std::{cell::Cell, process::Command};

use kleak_core::code::Call;
use proptest::{prelude::*, sample::Index};
use xtask::lab::Program;

use super::{Interpreter, lines};
use crate::symbols::{
    DynamicSymbols, Live, Memory, Run,
    damage::{Corrupted, hostile_word, runner},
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
        Self { run: Run::of(crate::snapshot::process_id(&process.stat().unwrap())).unwrap(), program }
    }

    fn memory(&self) -> Live {
        Live::new(self.program.pid())
    }

    fn interpreter(&self) -> Interpreter {
        let executable = DynamicSymbols::of_executable(&self.run, &self.run.open().unwrap().unwrap().0);
        Interpreter::find(&self.run, &executable, &self.memory()).unwrap().unwrap()
    }

    /// What the kernel would capture of its only thread.
    fn words(&self) -> Vec<u64> {
        let layout = self.interpreter().layout;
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
    let interpreter = fixture.interpreter();
    let calls = interpreter.calls(&fixture.memory(), &fixture.words()).unwrap();
    assert_eq!(places(&calls), [("prüfe", 204), ("<module>", 205)]);
    assert!(calls.iter().all(|call| call.is_own && &*call.frame.file == "<string>"));
}

#[test]
fn damaged_memory_and_stacks_are_refused_or_give_plain_bounded_names() {
    let (fixture, refusals) = (Fixture::new(), Cell::new(0));
    let (words, exports) = (fixture.words(), fixture.interpreter().exports);
    let damages = (
        (0..34_usize, any::<Index>(), hostile_word()),
        prop::option::weighted(0.2, (any::<Index>(), hostile_word())),
    );
    let outcome = runner(3000).run(&damages, |(damage, in_stack)| {
        let (memory, mut words) = (Corrupted::new(fixture.memory(), damage), words.clone());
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
