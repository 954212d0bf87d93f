//! The thread that arms processes and names their stacks. Reading a process can block; the census must not.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use kleak_common::trace::{Armed, ClosedKey, ClosedSums, MAX_ARMED, MAX_CLOSED, MAX_STACKS, RawStack};
use kleak_core::observation::{
    Capture, ProcessId, Trace,
    stacks::{Closed, Stack, Tracing, Watch},
    thread_name,
};
use rustc_hash::FxHashSet;

use super::{
    program::{Executables, Program},
    watcher::{Wanted, Watcher},
};
use crate::{
    kernel::{TraceMaps, take_short_turns},
    snapshot,
    symbols::{Run, check_privilege, guarded},
};

/// The pause between two rounds. It is short because Python's stacks can be named only while the process lives.
const PAUSE: Duration = Duration::from_millis(100);
/// The pause while every process of a cgroup is armed as it starts.
const SHORT_PAUSE: Duration = Duration::from_millis(20);
/// A process may still be loading its interpreter for this long, so it is looked at again.
const STARTING: Duration = Duration::from_secs(2);
/// How long the end of a run waits for the last names.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(3);

/// The processes to arm, and what to watch in some of them.
type Orders = (Vec<ProcessId>, Vec<(ProcessId, Watch)>);
/// The orders, and a channel to notify once the next round is done.
type Request = (Orders, Option<mpsc::Sender<()>>);

/// The handle on the thread, which ends after the handle is dropped.
pub struct Tracer {
    requests: mpsc::SyncSender<Request>,
    /// What the thread has learned since the last census.
    unreported: Arc<Mutex<Tracing>>,
    wanted: Orders,
    has_stacks: bool,
}

impl Tracer {
    /// Stacks are captured only if `stacks` is set. Every process in `cgroup` is armed, besides those that are asked for.
    /// A watched descriptor or goroutine is counted once it has existed for `stay`.
    pub fn start(mut maps: TraceMaps, stacks: bool, cgroup: Option<PathBuf>, stay: Duration) -> Result<Self> {
        if stacks {
            check_privilege("--stacks")?;
        }
        let ((requests, inbox), unreported) = (mpsc::sync_channel(4), Arc::<Mutex<Tracing>>::default());
        let shared = unreported.clone();
        let work = move || {
            take_short_turns();
            let (armed, executables) = (BTreeMap::new(), Executables::default());
            let watcher = maps.births.take().map(|hooks| Watcher::new(hooks, stay));
            Worker { maps, watcher, has_stacks: stacks, armed, executables, salt: 0, unreported: shared }
                .run(&inbox, cgroup.as_deref());
        };
        thread::Builder::new().name("stacks".into()).spawn(work).context("cannot start a thread")?;
        Ok(Self { requests, unreported, wanted: Orders::default(), has_stacks: stacks })
    }

    /// Arms these processes and no others. It never blocks: a thread that hangs is asked again next time.
    pub fn arm(&mut self, processes: Vec<ProcessId>, watches: Vec<(ProcessId, Watch)>) {
        let orders = (processes, watches);
        if orders != self.wanted && self.requests.try_send((orders.clone(), None)).is_ok() {
            self.wanted = orders;
        }
    }

    /// Waits a moment for all that has been captured to be named.
    pub fn settle(&self) {
        let (done, wait) = mpsc::channel();
        if self.requests.try_send((self.wanted.clone(), Some(done))).is_ok()
            && wait.recv_timeout(SETTLE_TIMEOUT).is_err()
        {
            tracing::warn!("some stacks have no names: reading a process hangs");
        }
    }

    /// The traces of a census, with all that has been learned since the last.
    pub fn complete(&self, sockets: Vec<Trace>) -> Tracing {
        Tracing { has_stacks: self.has_stacks, sockets, ..std::mem::take(&mut lock(&self.unreported)) }
    }
}

fn lock(unreported: &Mutex<Tracing>) -> MutexGuard<'_, Tracing> {
    unreported.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Worker {
    maps: TraceMaps,
    watcher: Option<Watcher>,
    has_stacks: bool,
    armed: BTreeMap<ProcessId, Target>,
    executables: Executables,
    /// The salt of the latest arming.
    salt: u32,
    unreported: Arc<Mutex<Tracing>>,
}

/// One armed process.
struct Target {
    salt: u32,
    run: Option<Run>,
    program: Option<Program>,
    /// The ids of its stacks that have been named.
    named: FxHashSet<u32>,
}

impl Worker {
    fn run(&mut self, inbox: &mpsc::Receiver<Request>, cgroup: Option<&Path>) {
        let ((mut wanted, mut watches), mut present) = (Orders::default(), Vec::new());
        loop {
            let idle = if self.armed.is_empty() { Duration::MAX } else { PAUSE };
            let mut done = None;
            match inbox.recv_timeout(if cgroup.is_some() { SHORT_PAUSE } else { idle }) {
                Ok(request) => ((wanted, watches), done) = request,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            present = cgroup.map(|cgroup| members(cgroup, &present)).unwrap_or_default();
            if let Err(error) = self.round(&[&present[..], &wanted].concat()).and(self.watch(&watches)) {
                tracing::warn!("cannot follow a process: {error:#}");
            }
            // Whoever asked may have stopped waiting.
            let _ = done.map(|done| done.send(()));
        }
    }

    fn round(&mut self, wanted: &[ProcessId]) -> Result<()> {
        // Disarming deletes a process's stacks, so the processes to disarm are chosen before the naming. A process that
        // ends during the naming may have added stacks, and so stays for another round.
        let mut finished = Vec::new();
        for (id, target) in &self.armed {
            if !wanted.contains(id) || self.has_stacks && Run::of(*id) != target.run {
                finished.push(*id);
            }
        }
        self.name_stacks();
        self.count_closed()?;
        if !finished.is_empty() {
            self.armed.retain(|id, _| !finished.contains(id));
            self.maps.keep_only(|salt| self.armed.values().any(|target| target.salt == salt));
        }
        let now = snapshot::now();
        for id in wanted {
            match self.armed.get(id) {
                None if self.armed.len() < MAX_ARMED as usize => self.arm(*id)?,
                Some(target) if self.has_stacks && target.program.is_none() && id.age(now) < STARTING => {
                    self.arm(*id)?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn watch(&mut self, watches: &[(ProcessId, Watch)]) -> Result<()> {
        let own = self.armed.iter().filter_map(|(id, target)| Some((*id, target.program.as_ref()?.watch()?)));
        let wanted = watches.iter().copied().chain(own).filter_map(|(id, watch)| {
            let Target { run: Some(run), program: Some(program), .. } = self.armed.get(&id)? else {
                return None;
            };
            Some(Wanted { run: *run, watch, go: program.go(run) })
        });
        let tallies = self.watcher.as_mut().map_or(Ok(Vec::new()), |it| it.round(wanted.collect()))?;
        if !tallies.is_empty() {
            lock(&self.unreported).tallies = tallies;
        }
        Ok(())
    }

    fn arm(&mut self, id: ProcessId) -> Result<()> {
        let run = self.has_stacks.then(|| Run::of(id)).flatten();
        let salt = if let Some(target) = self.armed.get(&id) {
            target.salt
        } else {
            self.salt = self.salt.checked_add(1).unwrap_or(1);
            self.salt
        };
        let mut armed = Armed { start: id.start, salt, ..Armed::default() };
        let program = run.map(|run| {
            guarded(|| Program::of(&run, &mut self.executables)).inspect(|it| it.arm(&run, &mut armed))
        });
        if let Some(program) = &program {
            let mut unreported = lock(&self.unreported);
            unreported.armed.retain(|(pid, _)| *pid != id.pid);
            unreported.armed.push((id.pid, program.as_ref().err().cloned()));
        }
        self.armed.insert(
            id,
            Target { salt, run, program: program.and_then(Result::ok), named: FxHashSet::default() },
        );
        self.maps.arm(id.pid, &armed)
    }

    fn name_stacks(&mut self) {
        let has_new = |(id, target): (&ProcessId, &Target)| {
            target.program.is_some() && self.maps.stack_count(id.pid) > target.named.len()
        };
        if !self.armed.iter().any(has_new) {
            return;
        }
        for id in self.maps.stack_ids() {
            let is_new = !self.armed.values().any(|target| target.named.contains(&id));
            let Some(stack) = is_new.then(|| self.maps.stack(id)).flatten() else { continue };
            let Some((process, Target { run: Some(run), program: Some(program), named, .. })) =
                self.armed.iter_mut().find(|(_, target)| target.salt == stack.salt)
            else {
                continue;
            };
            let other = |id| self.maps.stack(id).map(|it| words(&it).to_vec()).unwrap_or_default();
            let calls = guarded(|| program.calls(run, words(&stack), other));
            let calls =
                calls.inspect_err(|error| tracing::debug!("a stack of pid {} is {error}", process.pid));
            named.insert(id);
            let mut unreported = lock(&self.unreported);
            // If the census has stalled, nothing empties this list, so it needs a bound.
            if unreported.stacks.len() < MAX_STACKS as usize {
                unreported.stacks.push(Stack {
                    id,
                    pid: process.pid,
                    calls: calls.unwrap_or_default().into(),
                });
            }
        }
    }

    fn count_closed(&self) -> Result<()> {
        let mut closed = Vec::new();
        self.maps.drain_closed(|key: &ClosedKey, [count, sent, received]: &ClosedSums| {
            let average = |sum: &u64| (sum / count.max(&1)).try_into().unwrap_or(u32::MAX);
            closed.push(Closed {
                pid: key.pid,
                port: key.port.try_into().unwrap_or(0),
                opener: Capture::from(key.opener),
                thread: thread_name(key.thread),
                count: (*count).try_into().unwrap_or(u32::MAX),
                sent: average(sent),
                received: average(received),
            });
        })?;
        let mut unreported = lock(&self.unreported);
        closed.truncate((MAX_CLOSED as usize).saturating_sub(unreported.closed.len()));
        unreported.closed.extend(closed);
        Ok(())
    }
}

fn words(stack: &RawStack) -> &[u64] {
    stack.words.get(..stack.length as usize).unwrap_or_default()
}

/// The processes that are in the cgroup itself. Those of cgroups below it come with each census.
fn members(cgroup: &Path, known: &[ProcessId]) -> Vec<ProcessId> {
    let list = std::fs::read_to_string(cgroup.join("cgroup.procs")).unwrap_or_default();
    let id = |pid: u32| {
        if let Some(id) = known.iter().find(|id| id.pid == pid) {
            return Some(*id);
        }
        let stat = procfs::process::Process::new(pid.cast_signed()).ok()?.stat().ok()?;
        Some(snapshot::process_id(&stat))
    };
    list.lines()
        .filter_map(|pid| pid.parse().ok())
        .filter(|pid| *pid != std::process::id())
        .filter_map(id)
        .collect()
}
