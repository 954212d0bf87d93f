//! The outside of a puppet: a process that does with its sockets exactly what a test says, and when.

use std::{
    io::{BufRead, BufReader, Write},
    net::SocketAddr,
    process::{ChildStdout, Command, ExitStatus, Stdio},
};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

use super::{
    connect::Special,
    descriptors::Descriptor,
    steps::{Action, Step},
};
use crate::{
    running::Running,
    shell::{PATIENCE, eventually},
};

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
        self.tell(step)?;
        let mut answer = String::new();
        self.answers.read_line(&mut answer)?;
        answer.trim_end().parse().with_context(|| format!("the puppet died in {step:?}"))
    }

    fn tell(&mut self, step: &Step) -> Result<()> {
        let line = serde_json::to_string(step)? + "\n";
        Ok(self.process.0.stdin.as_mut().context("no pipe")?.write_all(line.as_bytes())?)
    }

    fn must(&mut self, step: &Step) -> Result<()> {
        let failures = self.take(step)?;
        ensure!(failures == 0, "{step:?} failed on {failures} descriptors");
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

    /// Connects to its own listener `count` times, at `spread` loopback addresses in turn.
    /// Both ends go into `set`; without one, each connection is closed at once.
    pub fn connect_to_self(&mut self, set: Option<&str>, count: u32, spread: u32) -> Result<()> {
        self.must(&Step::Loop { set: set.map(String::from), count, spread })
    }

    /// Connects `count` sockets of an unusual kind into `set`. Nothing accepts them.
    pub fn connect_special(&mut self, kind: Special, to: SocketAddr, set: &str, count: u16) -> Result<()> {
        self.must(&Step::ConnectSpecial { set: set.into(), to, count, kind })
    }

    /// Does each of `actions` in turn to every socket of `set`, and fails if any call does.
    pub fn each(&mut self, set: &str, actions: &[Action]) -> Result<()> {
        actions.iter().try_for_each(|action| self.must(&Step::Each { set: set.into(), action: *action }))
    }

    /// Does `action` to every socket of `set`, and returns how many calls failed.
    pub fn failures(&mut self, set: &str, action: Action) -> Result<usize> {
        self.take(&Step::Each { set: set.into(), action })
    }

    /// Opens `count` descriptors into `set`.
    pub fn open(&mut self, set: &str, descriptor: &Descriptor, count: usize) -> Result<()> {
        self.must(&Step::Open { set: set.into(), descriptor: descriptor.clone(), count })
    }

    /// Sets its soft limit on descriptors. The hard one stays as it inherited it.
    pub fn limit(&self, descriptors: u64) -> Result<()> {
        let limit = Rlimit { current: Some(descriptors), ..getrlimit(Resource::Nofile) };
        Ok(prlimit(Some(Pid::from_child(&self.process.0)), Resource::Nofile, limit).map(drop)?)
    }

    /// Has it exit with all that it holds still open, and waits for the command that it was started by.
    pub fn exit(mut self) -> Result<ExitStatus> {
        self.tell(&Step::Exit)?;
        eventually(PATIENCE, || self.process.0.try_wait()?.context("the puppet's command has not ended"))
    }

    /// Closes every descriptor of `set`.
    pub fn close(&mut self, set: &str) -> Result<()> {
        self.must(&Step::Close { set: set.into() })
    }
}
