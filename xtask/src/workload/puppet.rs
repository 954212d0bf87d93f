//! The outside of a puppet: a process that does with its sockets exactly what a test says, and when.

use std::{
    io::{BufRead, BufReader, Write},
    net::SocketAddr,
    process::{ChildStdout, Command, Stdio},
};

use anyhow::{Context, Result, ensure};

use super::{Action, Step};
use crate::lab::Running;

/// Killed when dropped.
pub struct Puppet {
    process: Running,
    answers: BufReader<ChildStdout>,
}

impl Puppet {
    /// Starts `command`, which ends up as `xtask workload NAME puppet`.
    pub fn start(command: &mut Command) -> Result<Self> {
        let mut process = Running::start(command.stdin(Stdio::piped()).stdout(Stdio::piped()))?;
        let answers = BufReader::new(process.0.stdout.take().context("no pipe")?);
        let mut puppet = Self { process, answers };
        // It has its name once it answers.
        puppet.close("")?;
        Ok(puppet)
    }

    /// Its pid.
    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    /// Has it take `step`, and returns its answer.
    pub fn take(&mut self, step: &Step) -> Result<usize> {
        let line = serde_json::to_string(step)? + "\n";
        self.process.0.stdin.as_mut().context("no pipe")?.write_all(line.as_bytes())?;
        let mut answer = String::new();
        self.answers.read_line(&mut answer)?;
        answer.trim_end().parse().with_context(|| format!("the puppet died in {step:?}"))
    }

    fn must(&mut self, step: &Step) -> Result<()> {
        let failures = self.take(step)?;
        ensure!(failures == 0, "{step:?} failed on {failures} sockets");
        Ok(())
    }

    /// Listens on `address`, whose port may be 0, and returns where.
    pub fn listen(&mut self, address: &str) -> Result<SocketAddr> {
        let address: SocketAddr = address.parse()?;
        let port = self.take(&Step::Listen { address, backlog: 4096, mptcp: false })?;
        Ok(SocketAddr::new(address.ip(), port.try_into()?))
    }

    /// Makes `count` connections to `server`, which listens on `to`. Both call them `set`.
    pub fn connect(&mut self, server: &mut Self, to: SocketAddr, set: &str, count: usize) -> Result<()> {
        self.must(&Step::Connect { set: set.into(), to, count, wait: true })?;
        server.must(&Step::Accept { set: set.into(), count })
    }

    /// Does each of `actions` in turn to every socket of `set`, and fails if any call does.
    pub fn each(&mut self, set: &str, actions: &[Action]) -> Result<()> {
        actions.iter().try_for_each(|action| self.must(&Step::Each { set: set.into(), action: *action }))
    }

    /// Does `action` to every socket of `set`, and returns how many calls failed.
    pub fn failures(&mut self, set: &str, action: Action) -> Result<usize> {
        self.take(&Step::Each { set: set.into(), action })
    }

    /// Closes every socket of `set`.
    pub fn close(&mut self, set: &str) -> Result<()> {
        self.must(&Step::Close { set: set.into() })
    }
}
