//! The command under test: starting it, passing signals on, and its exit status as a shell reports it.

use std::{
    io,
    os::{fd::OwnedFd, unix::process::ExitStatusExt},
    process,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use libc::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use rustix::{
    event::{PollFd, PollFlags, poll},
    io::Errno,
    process::{Pid, PidfdFlags, Signal, getpgid, getpgrp, pidfd_open, pidfd_send_signal},
};
use signal_hook::iterator::{SignalsInfo, exfiltrator::WithRawSiginfo};

const FORWARDED: [i32; 6] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];

/// Holds back the signals that would end us before we have cleaned up.
pub struct Signals(SignalsInfo<WithRawSiginfo>);

impl Signals {
    pub fn catch() -> Result<Self> {
        // What we inherited as ignored, as under `nohup`, must reach the command ignored too.
        let ignored = procfs::process::Process::myself()?.status()?.sigign;
        // SIGCHLD is the exception. If we ignored it, the kernel would reap the command, and its status would be lost.
        signal_hook::flag::register(SIGCHLD, Arc::default())?;
        Ok(Self(SignalsInfo::new(FORWARDED.iter().filter(|&signal| ignored & 1 << (signal - 1) == 0))?))
    }

    /// The status to exit with, if a signal has already come.
    pub fn interruption(&mut self) -> Option<u8> {
        self.0.pending().next().map(|signal| killed_by(signal.si_signo))
    }
}

pub struct Child {
    process: process::Child,
    pidfd: OwnedFd,
}

impl Child {
    /// Passes every signal on to `process` from now on.
    pub fn supervise(process: process::Child, mut signals: Signals) -> Result<Self> {
        let pid = Pid::from_child(&process);
        let pidfd = pidfd_open(pid, PidfdFlags::empty())?;
        let target = pidfd.try_clone()?;
        thread::spawn(move || {
            for caught in signals.0.forever() {
                // The terminal sends Ctrl-C and Ctrl-\ to its whole foreground group. Test runners take a
                // second one as an order to skip their cleanup.
                let typed = caught.si_code == libc::SI_KERNEL && matches!(caught.si_signo, SIGINT | SIGQUIT);
                let delivered = typed && getpgid(Some(pid)) == Ok(getpgrp());
                if let Some(signal) = Signal::from_named_raw(caught.si_signo).filter(|_| !delivered) {
                    // It fails only once the command has exited.
                    let _ = pidfd_send_signal(&target, signal);
                }
            }
        });
        Ok(Self { process, pidfd })
    }

    /// Whether it exits within `patience`.
    pub fn exits_within(&self, patience: Duration) -> Result<bool> {
        let deadline = Instant::now() + patience;
        loop {
            let left = deadline.saturating_duration_since(Instant::now()).try_into()?;
            match poll(&mut [PollFd::new(&self.pidfd, PollFlags::IN)], Some(&left)) {
                Err(Errno::INTR) => {}
                ready => return Ok(ready? > 0),
            }
        }
    }

    pub fn wait(mut self) -> Result<u8> {
        let status = self.process.wait()?;
        Ok(status.signal().map_or_else(|| u8::try_from(status.code().unwrap_or(1)).unwrap_or(1), killed_by))
    }
}

/// The status of a command that could not be started.
pub fn not_started(error: &io::Error) -> u8 {
    if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }
}

fn killed_by(signal: i32) -> u8 {
    u8::try_from(128 + signal).unwrap_or(u8::MAX)
}
