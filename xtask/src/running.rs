//! Child processes that cannot outlive their owner.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, Command, ExitStatus, Stdio},
};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal};

/// A child that is killed and reaped when dropped.
pub struct Running(pub Child);

impl Running {
    /// Starts `command`.
    pub fn start(command: &mut Command) -> Result<Self> {
        Ok(Self(command.spawn()?))
    }

    /// Its pid.
    pub fn pid(&self) -> u32 {
        self.0.id()
    }

    /// Sends it `signal`.
    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(rustix::process::kill_process(Pid::from_child(&self.0), signal)?)
    }

    /// Sends it `signal`, and waits for its end.
    pub fn end(&mut self, signal: Signal) -> Result<ExitStatus> {
        self.signal(signal)?;
        Ok(self.0.wait()?)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // It may have ended already.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A running test program in any language, with pipes for its input and output.
/// It is killed when this is dropped, and ends by itself if we die.
pub struct Program(Running);

impl Program {
    /// Starts the command.
    pub fn start(command: &mut Command) -> Result<Self> {
        let running = Running::start(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
        running.map(Self).with_context(|| format!("cannot start {command:?}"))
    }

    /// Its pid.
    pub fn pid(&self) -> u32 {
        self.0.pid()
    }

    /// Writes a line to its input.
    pub fn tell(&mut self, line: &str) -> Result<()> {
        Ok(writeln!(self.0.0.stdin.as_mut().context("its input is not a pipe")?, "{line}")?)
    }

    /// Waits for the one line that it prints when it is ready.
    pub fn ready(&mut self) -> Result<String> {
        let mut line = String::new();
        BufReader::new(self.0.0.stdout.as_mut().context("its output is not a pipe")?).read_line(&mut line)?;
        ensure!(!line.is_empty(), "the program ended before it was ready");
        Ok(line.trim().to_owned())
    }
}
