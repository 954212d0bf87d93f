//! The reader against real Go programs, which are children of the test and so need no capability.

mod builds;
mod damage;
mod lifetime;
mod neighbours;
mod streams;

use std::{process::Command, time::Duration};

use kleak_core::{
    code::Unsupported,
    observation::{ProcessId, goroutines::Census},
};
use xtask::{go::Build, lab::Program};

use super::reader::Reader;

/// Starts `parked` with this many senders, and gives what `runtime.NumGoroutine` says.
fn parked(build: Build, senders: u32) -> (Program, u32) {
    let mut command = Command::new(build.path().unwrap());
    let mut program = Program::start(command.arg(senders.to_string()).env("GOMAXPROCS", "2")).unwrap();
    let count = program.ready().unwrap().parse().unwrap();
    (program, count)
}

fn stat(program: &Program) -> procfs::process::Stat {
    procfs::process::Process::new(program.pid().cast_signed()).unwrap().stat().unwrap()
}

fn id(program: &Program) -> ProcessId {
    crate::snapshot::process_id(&stat(program))
}

fn reader() -> Reader {
    Reader::new(Duration::from_secs(1))
}

fn read(reader: &mut Reader, process: ProcessId) -> Option<Result<Census, Unsupported>> {
    let mut pass = reader.pass(Duration::ZERO, vec![(process, std::sync::Arc::default())]);
    pass.readings.pop().map(|reading| reading.census)
}
