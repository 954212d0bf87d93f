//! The reader against a real Node, whole and damaged. The kernel's part is in the tests of `--stacks`.

use std::{
    cell::{Cell, RefCell},
    process::Command,
};

use kleak_common::node::NUMBER_SHIFT;
use proptest::{prelude::*, sample::Index};
use xtask::{lab::Program, node};

use super::{Engine, heap::Heap};
use crate::symbols::{
    DynamicSymbols, Live, Memory, Run,
    damage::{Corrupted, hostile_word, runner},
};

/// A Node that has printed where one of its functions lies, and the words of a frame at that function's first bytecode.
fn start(release: &str) -> (Program, Engine, [u64; 2]) {
    let mut command = Command::new(node::interpreter(release).unwrap());
    let mut program =
        Program::start(command.arg("--allow-natives-syntax").arg(node::shop().join("parked.cjs"))).unwrap();
    let printed = program.ready().unwrap();
    let address = printed.split([' ', ':']).find_map(|word| word.strip_prefix("0x")).expect(&printed);
    let stat = procfs::process::Process::new(program.pid().cast_signed()).unwrap().stat().unwrap();
    let (run, memory) = (Run::of(crate::snapshot::process_id(&stat)).unwrap(), Live::new(program.pid()));
    let executable = DynamicSymbols::of_executable(&run, &run.open().unwrap().unwrap().0);
    let engine = Engine::find(&run, &executable, &memory).unwrap().unwrap();
    let (function, layout) = (u64::from_str_radix(address, 16).unwrap() - 1, engine.layout());
    let shared = Heap(&memory).object(function, layout.function_shared).unwrap().unwrap();
    let number: u16 = memory.member(shared, layout.shared_number).unwrap();
    let words = [shared | u64::from(number) << NUMBER_SHIFT, u64::from(engine.release.bytecode) - 1];
    (program, engine, words)
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn a_function_has_its_name_and_line_in_every_release_and_another_in_its_place_has_none() {
    for release in node::RELEASES {
        let (program, mut engine, [function, place]) = start(release);
        let mut name = |words: [u64; 2]| {
            let calls = engine.calls(&Live::new(program.pid()), &words, |_| Vec::new());
            calls.ok().map(|calls| calls[0].frame.brief())
        };
        assert_eq!(name([function, place]).unwrap(), "shop/parked.cjs:7 prüfe在庫", "{release}");
        assert_eq!(name([function, 0]).unwrap(), "shop/parked.cjs prüfe在庫", "{release}");
        assert_eq!(name([function ^ 1 << NUMBER_SHIFT, place]), None, "{release}");
    }
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn damaged_memory_is_refused_or_gives_plain_bounded_names() {
    let ((program, engine, words), refusals) = (start("24"), Cell::new(0));
    let engine = RefCell::new(engine);
    let outcome = runner(3000).run(&(0..50_usize, any::<Index>(), hostile_word()), |damage| {
        let mut engine = engine.borrow_mut();
        engine.lines.clear();
        match engine.calls(&Corrupted::new(Live::new(program.pid()), damage), &words, |_| Vec::new()) {
            Ok(calls) => {
                let mut names = calls.iter().flat_map(|call| [&call.frame.function, &call.frame.file]);
                prop_assert!(names.all(|it| it.len() < 12_000 && !it.contains(char::is_control)));
            }
            Err(_) => refusals.set(refusals.get() + 1),
        }
        Ok(())
    });
    outcome.unwrap();
    assert!(refusals.get() > 300, "the damage misses what matters: {} refusals", refusals.get());
}
