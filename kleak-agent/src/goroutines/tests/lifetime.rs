//! Processes that end or change while they are being read.

use std::{fs::File, thread, time::SystemTime};

use xtask::{go::NEWEST, shell::Run};

use super::*;

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn a_process_that_keeps_executing_itself_is_never_miscounted_or_unsupported() {
    let build = Build::new("parked", NEWEST);
    // It has 50 more for a moment.
    let most = parked(build, 2000).1 + 50;
    let program = Program::start(Command::new(build.path().unwrap()).args(["2000", "exec"])).unwrap();
    let (mut reader, process) = (reader(), id(&program));
    let (mut counted, mut dropped) = (0, 0);
    for _ in 0..1_000_000 {
        match read(&mut reader, process) {
            Some(census) => {
                assert!(census.unwrap().total <= most);
                counted += 1;
            }
            None => dropped += 1,
        }
        if counted >= 10 && dropped >= 100 {
            return;
        }
    }
    panic!("{counted} readings and {dropped} dropped");
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn a_process_that_is_killed_in_mid_read_is_counted_in_full_or_not_at_all() {
    let mut reader = reader();
    for delay in [1, 5, 20, 50] {
        let (program, count) = parked(Build::new("parked", NEWEST), 10_000);
        let process = id(&program);
        assert_eq!(read(&mut reader, process).unwrap().unwrap().total, count);
        let killer = thread::spawn(move || {
            thread::sleep(Duration::from_millis(delay));
            drop(program);
        });
        while let Some(census) = read(&mut reader, process) {
            assert_eq!(census.unwrap().total, count);
        }
        killer.join().unwrap();
    }
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn a_reused_pid_is_not_read() {
    let (program, _) = parked(Build::new("parked", NEWEST), 1);
    let earlier = ProcessId { start: id(&program).start - 1, ..id(&program) };
    assert_eq!(read(&mut reader(), earlier), None);
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn a_process_whose_executable_is_touched_or_deleted_is_still_read() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("parked");
    // By another process: a descriptor open for writing here could leak into a child, and forbid running it.
    Command::new("cp").arg(Build::new("parked", NEWEST).path().unwrap()).arg(&path).run().unwrap();
    let mut program = Program::start(Command::new(&path).arg("1000")).unwrap();
    let count: u32 = program.ready().unwrap().parse().unwrap();
    let (mut reader, process, file) = (reader(), id(&program), File::open(&path).unwrap());
    let toucher = thread::spawn(move || {
        for _ in 0..100 {
            file.set_modified(SystemTime::now()).unwrap();
            thread::sleep(Duration::from_millis(2));
        }
        drop(folder);
    });
    let mut is_deleted = false;
    while !is_deleted {
        is_deleted = toucher.is_finished();
        assert_eq!(read(&mut reader, process).unwrap().unwrap().total, count);
    }
    toucher.join().unwrap();
}
