//! Watches armed processes open descriptors or start goroutines, and counts by stack those that stay.
//! It also keeps the breakpoints through which Node's sockets lead to their callers.

use std::{collections::BTreeMap, io, os::fd::OwnedFd, time::Duration};

use anyhow::{Context, Result};
use kleak_common::{
    births::{Birth, BirthKey, WatchKey},
    trace::GoLayout,
};
use kleak_core::{
    code::{self, Reason},
    observation::{
        DescriptorType,
        stacks::{Births, Member, Tally, Watch},
    },
};

use super::budget::Budget;
use crate::{
    kernel::BirthHooks,
    snapshot,
    symbols::{Live, Memory, Run},
};

/// The members are counted this many times in each [`Watcher::stay`].
const TALLIES_PER_STAY: u32 = 8;
/// Each thread of a watched Go process takes one of the agent's descriptors.
const MAX_THREADS: usize = 256;
/// `g.atomicstatus` of a goroutine that has ended.
const DEAD: u32 = 6;

/// A watch on a process whose stacks can be read.
pub struct Wanted {
    pub run: Run,
    pub watch: Watch,
    /// For Go: its offsets, and what the loader added to its addresses.
    pub go: Option<(GoLayout, u64)>,
}

struct Watched {
    go: Option<(GoLayout, u64)>,
    budget: Budget,
    /// One for each thread that the process had when they were set. Empty while the budget is spent.
    breakpoints: code::Result<Vec<OwnedFd>>,
}

pub struct Watcher {
    hooks: BirthHooks,
    /// A member counts once it has stayed for this long.
    stay: Duration,
    watched: BTreeMap<(u32, Watch), (Run, Watched)>,
    calls: Option<OwnedFd>,
    budget: Budget,
    /// Since boot.
    round_at: Duration,
    tallied_at: Duration,
}

fn key(pid: u32, watch: Watch) -> WatchKey {
    let of = match watch {
        Watch::Opens => WatchKey::OPENS,
        Watch::Starts(_) => WatchKey::STARTS,
        Watch::Loans(_) => WatchKey::LOANS,
    };
    WatchKey { pid, of }
}

impl Watcher {
    pub fn new(hooks: BirthHooks, stay: Duration) -> Self {
        let (watched, budget, now) = (BTreeMap::new(), Budget::SYSTEM_CALLS, snapshot::now());
        Self { hooks, stay, watched, calls: None, budget, round_at: now, tallied_at: now }
    }

    /// Keeps the `wanted` watches and no others, as far as their budgets allow.
    /// Gives a tally of each watch when one is due, and otherwise nothing.
    pub fn round(&mut self, mut wanted: Vec<Wanted>) -> Result<Vec<Tally>> {
        let now = snapshot::now();
        let elapsed = now.saturating_sub(std::mem::replace(&mut self.round_at, now));
        let calls_seen = self.calls.is_some().then(|| self.hooks.calls_seen());
        if !self.budget.allows(elapsed, calls_seen.unwrap_or(self.budget.runs)) {
            // A close that is missed would leave its opener to be blamed for the next descriptor with that number.
            wanted.retain(|it| it.watch != Watch::Opens);
        }
        self.watched.retain(|(pid, watch), (run, _)| {
            let is_wanted = wanted.iter().any(|it| (it.run, it.watch) == (*run, *watch));
            if !is_wanted {
                self.hooks.forget(key(*pid, *watch));
            }
            is_wanted
        });
        self.calls = match (wanted.iter().any(|it| it.watch == Watch::Opens), self.calls.take()) {
            (true, None) => Some(self.hooks.hook_calls().context("cannot attach kleak_open")?),
            (is_needed, calls) => calls.filter(|_| is_needed),
        };
        for Wanted { run, watch, go } in wanted {
            let pid = run.process.pid;
            if !self.watched.contains_key(&(pid, watch)) {
                self.hooks.watch(key(pid, watch))?;
            }
            let new = || (run, Watched { go, budget: Budget::BREAKPOINT, breakpoints: Ok(Vec::new()) });
            let (_, watched) = self.watched.entry((pid, watch)).or_insert_with(new);
            // Opens are seen by the hook on system calls, and need no breakpoints.
            if watch == Watch::Opens {
                continue;
            }
            let Ok(breakpoints) = &mut watched.breakpoints else { continue };
            let is_allowed = watched.budget.allows(elapsed, self.hooks.hits(key(pid, watch)));
            let are_set = !breakpoints.is_empty();
            if are_set != is_allowed {
                breakpoints.clear();
                self.hooks.set_resting(key(pid, watch), !is_allowed)?;
                if is_allowed {
                    watched.breakpoints = set_breakpoints(&self.hooks, pid, watch, go);
                }
            }
        }
        let tallied = self.watched.iter().filter(|((_, watch), _)| !matches!(watch, Watch::Loans(_)));
        if tallied.clone().next().is_none() || now < self.tallied_at + self.stay / TALLIES_PER_STAY {
            return Ok(Vec::new());
        }
        self.tallied_at = now;
        let births = self.hooks.births();
        Ok(tallied.map(|((_, watch), (run, it))| self.tally(*run, *watch, it, &births)).collect())
    }

    fn tally(&self, run: Run, watch: Watch, watched: &Watched, births: &[(BirthKey, Birth)]) -> Tally {
        let (pid, memory, mut counts) = (run.process.pid, Live::new(run.process.pid), BTreeMap::new());
        #[expect(clippy::cast_possible_truncation, reason = "the kernel's stamp wraps around too")]
        let age = |birth: &Birth| (self.tallied_at.as_millis() as u32).wrapping_sub(birth.at).cast_signed();
        let has_stayed =
            |birth: &Birth| u64::try_from(age(birth)).is_ok_and(|it| Duration::from_millis(it) >= self.stay);
        for (place, birth) in
            births.iter().filter(|(it, birth)| it.watch == key(pid, watch) && has_stayed(birth))
        {
            let member = match (watch, watched.go) {
                (Watch::Starts(_), Some((layout, _))) => {
                    is_alive(&memory, &layout, place.slot, birth.identity).then_some(Member::Goroutine)
                }
                _ => DescriptorType::ALL
                    .into_iter()
                    .find(|it| *it as u64 == birth.identity)
                    .map(Member::Descriptor),
            };
            if let Some(member) = member {
                *counts.entry((member, birth.stack)).or_default() += 1;
            }
        }
        let counts =
            counts.into_iter().map(|((member, stack), count)| Births { member, stack: stack.into(), count });
        let births = watched.breakpoints.as_ref().map(|_| counts.collect()).map_err(Clone::clone);
        Tally { pid, of_goroutines: watch != Watch::Opens, births }
    }
}

/// Go reuses a `runtime.g`, so only the id in it tells whether it is still the same goroutine.
fn is_alive(memory: &Live, layout: &GoLayout, g: u64, id: u64) -> bool {
    memory.member(g, layout.g_goid) == Ok(id)
        && memory.member::<u32>(g, layout.g_atomicstatus).is_ok_and(|it| it != DEAD)
}

fn set_breakpoints(
    hooks: &BirthHooks,
    pid: u32,
    watch: Watch,
    go: Option<(GoLayout, u64)>,
) -> code::Result<Vec<OwnedFd>> {
    let places: Vec<(i32, u64)> = match (watch, go.filter(|(layout, _)| layout.p_runnext != 0)) {
        // JavaScript runs on the main thread, and on workers, of which those that start later inherit the breakpoints.
        (Watch::Loans(functions), _) => functions.map(|address| (pid.cast_signed(), address)).into(),
        (Watch::Starts(address), Some((_, bias))) => {
            let threads =
                procfs::process::Process::new(pid.cast_signed()).and_then(|process| process.tasks());
            let threads = threads.into_iter().flatten().flatten().take(MAX_THREADS);
            threads.map(|thread| (thread.tid, address.wrapping_add(bias))).collect()
        }
        _ => return Err(Reason::Binary.because("its code does not lead to the types of Go's scheduler")),
    };
    // A thread may have ended meanwhile.
    places
        .into_iter()
        .map(|(thread, address)| hooks.hook_instruction(key(pid, watch), thread, address))
        .filter(|result| !result.as_ref().is_err_and(|error| error.raw_os_error() == Some(libc::ESRCH)))
        .collect::<io::Result<_>>()
        .map_err(|error| Reason::Architecture.io("set a hardware breakpoint", &error))
}
