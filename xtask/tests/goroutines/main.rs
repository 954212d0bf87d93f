//! `--goroutines` on real Go programs in sandbox pods.

mod commands;
mod patterns;

use std::process::Command;

use anyhow::Result;
use xtask::{
    go::{Build, NEWEST},
    lab::{Pod, Program},
};

/// The newest release's `parked`, and what its `runtime.NumGoroutine` says.
fn parked(pod: &Pod, senders: u32) -> Result<(Program, u64)> {
    start_parked(&mut pod.command(Build::new("parked", NEWEST).path()?)?, senders)
}

fn start_parked(command: &mut Command, senders: u32) -> Result<(Program, u64)> {
    let mut program = Program::start(command.arg(senders.to_string()))?;
    let count = program.ready()?.parse()?;
    Ok((program, count))
}
