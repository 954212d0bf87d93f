//! Runs the reader on a thread of its own. Reading a process can block, as on a page fault, and the census must not.

use std::{
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use kleak_core::observation::{
    Owner, ProcessId, Processes,
    goroutines::{Group, Pass, SECOND_LOOK},
};
use rustix::time::{ClockId, clock_gettime};

use super::reader::{Followed, Reader};
use crate::{kernel::take_short_turns, symbols::check_privilege};

/// The thread rests this many times as long as it has worked, so it takes at most a quarter of a core.
const REST_FACTOR: u32 = 3;
/// How long one look waits for its pass: many times what a node full of large programs takes.
const PASS_TIMEOUT: Duration = Duration::from_secs(30);

/// The time and the processes to read. The first request also carries the goroutines from the state file.
type Request = (Duration, Vec<(ProcessId, Arc<Owner>)>, Option<Followed>);

/// The handle on the thread, which ends after the handle is dropped.
pub struct Worker {
    requests: mpsc::SyncSender<Request>,
    passes: mpsc::Receiver<(Pass, Followed)>,
    is_busy: bool,
    /// The followed goroutines as of the latest pass, for the state file. `None` without `--state`.
    followed: Option<Followed>,
    /// The goroutines from the state file, until the first request hands them to the thread.
    earlier: Option<Followed>,
}

impl Worker {
    /// A goroutine counts in [`Group::resumed`] for `resumed_for` after it has run.
    pub fn start(resumed_for: Duration) -> Result<Self> {
        check_privilege("--goroutines")?;
        Self::spawn(move || {
            take_short_turns();
            let mut reader = Reader::new(resumed_for);
            move |(at, processes, earlier): Request| {
                reader.marks.extend(earlier.into_iter().flatten());
                (reader.pass(at, processes), reader.marks.clone())
            }
        })
    }

    fn spawn<F: FnMut(Request) -> (Pass, Followed)>(
        make_reader: impl FnOnce() -> F + Send + 'static,
    ) -> Result<Self> {
        let (requests, inbox) = mpsc::sync_channel(1);
        let (outbox, passes) = mpsc::channel();
        let work = move || {
            let mut read = make_reader();
            for request in inbox {
                let before = cpu_time();
                if outbox.send(read(request)).is_err() {
                    return;
                }
                thread::sleep(cpu_time().saturating_sub(before) * REST_FACTOR);
            }
        };
        thread::Builder::new().name("goroutines".into()).spawn(work).context("cannot start a thread")?;
        Ok(Self { requests, passes, is_busy: false, followed: None, earlier: None })
    }

    /// Goes on from what an earlier run has followed, and keeps a copy for [`Self::remember`] from now on.
    pub fn resume(&mut self, earlier: Followed) {
        (self.followed, self.earlier) = (Some(earlier.clone()), Some(earlier));
    }

    pub fn remember(&self) -> Followed {
        self.followed.clone().unwrap_or_default()
    }

    /// Gives the pass that has finished since the last call, if any, and asks for the next. Never blocks.
    pub fn exchange(&mut self, at: Duration, processes: &Processes) -> Option<Pass> {
        let pass = self.take(Duration::ZERO);
        self.request(at, processes);
        pass
    }

    /// Reads the processes and waits for the result, for a command that runs once. If any group `deserves_second`,
    /// it reads them again a moment later, to see whether the group's goroutines move.
    pub fn look(
        &mut self,
        at: Duration,
        processes: &Processes,
        deserves_second: impl Fn(&Group) -> bool,
    ) -> Option<Pass> {
        let mut read = || {
            self.request(at, processes);
            self.take(PASS_TIMEOUT).or_else(|| {
                tracing::warn!(
                    "no goroutines were counted: reading a process hangs, as on a dead file system"
                );
                None
            })
        };
        let mut pass = read()?;
        let censuses = pass.readings.iter().filter_map(|reading| reading.census.as_ref().ok());
        if censuses.flat_map(|census| &census.groups).any(deserves_second) {
            thread::sleep(SECOND_LOOK);
            pass = Pass { is_only_look: true, ..read()? };
        }
        Some(pass)
    }

    /// Asks for a pass over these processes, unless one is under way.
    fn request(&mut self, at: Duration, processes: &Processes) {
        if !self.is_busy {
            let processes = processes.values().map(|(owner, process)| (process.id, owner.clone()));
            self.is_busy = self.requests.try_send((at, processes.collect(), self.earlier.take())).is_ok();
        }
    }

    /// The requested pass, if it ends within `timeout`.
    fn take(&mut self, timeout: Duration) -> Option<Pass> {
        let (pass, followed) = self.is_busy.then(|| self.passes.recv_timeout(timeout).ok())??;
        self.is_busy = false;
        self.followed = self.followed.is_some().then_some(followed);
        Some(pass)
    }
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_that_hangs_holds_up_nobody_and_gets_no_backlog() {
        let (release, gate) = mpsc::channel::<()>();
        let mut worker = Worker::spawn(move || {
            move |(at, ..)| {
                gate.recv().unwrap_or_default();
                (Pass { at, ..Pass::default() }, Followed::default())
            }
        })
        .unwrap();
        let (at, processes) = (Duration::from_secs, Processes::default());
        for second in 1..100 {
            assert!(worker.exchange(at(second), &processes).is_none());
        }
        drop(release);
        assert_eq!(worker.take(Duration::from_mins(1)).unwrap().at, Duration::from_secs(1));
        worker.request(at(100), &processes);
        assert_eq!(worker.take(Duration::from_mins(1)).unwrap().at, Duration::from_secs(100));
    }
}
