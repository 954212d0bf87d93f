//! Chooses the processes whose threads are visited, and keeps what is needed of them between censuses.

use std::{cmp::Reverse, hash::BuildHasher, time::Duration};

use anyhow::Result;
use kleak_common::thread::{FEWEST_WATCHED_THREADS, MAX_WATCHED, ThreadEntry};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::{
    counts::{PidsLimit, ProcessThreads},
    names::Names,
    work::{Activity, Step},
};
use crate::{
    fair,
    observation::{group::Processes, socket::ProcessId},
};

/// A process is watched while it has this many threads more than the fewest that it has had. Runtimes start and end a
/// helper or two all the time.
const RISE: u32 = 4;
/// Threads followed from census to census on the whole node, at about 130 bytes each. The rest are only counted.
pub(super) const MAX_FOLLOWED: u32 = 1 << 14;

pub struct Watcher {
    busy_for: Duration,
    previous_census: Duration,
    /// The fewest threads that each process has had since it first had enough to be watched.
    fewest: FxHashMap<ProcessId, u32>,
    /// By thread id.
    followed: FxHashMap<u32, Activity>,
    unwatched: u64,
}

/// One watched process in one census.
struct Visit {
    /// One in every `stride` threads is followed. It is a power of two, so a thinner sample is part of the previous one.
    stride: u64,
    names: Names,
    limit: Option<PidsLimit>,
}

impl Watcher {
    /// A thread that has worked does not count as idle for `busy_for`.
    pub fn new(busy_for: Duration) -> Self {
        Self {
            busy_for,
            previous_census: Duration::ZERO,
            fewest: FxHashMap::default(),
            followed: FxHashMap::default(),
            unwatched: 0,
        }
    }

    /// How often a process whose threads had risen was left out of a census, for lack of room.
    pub fn unwatched(&self) -> u64 {
        self.unwatched
    }

    /// Describes the processes whose threads have risen, by pid. `walk` shows each thread of the pids that it is given,
    /// and is not called if there are none.
    pub fn look(
        &mut self,
        at: Duration,
        processes: &Processes,
        walk: impl FnOnce(&FxHashSet<u32>, &mut dyn FnMut(&ThreadEntry)) -> Result<()>,
    ) -> Result<Vec<ProcessThreads>> {
        let step = Step { from: std::mem::replace(&mut self.previous_census, at), to: at };
        let before = std::mem::take(&mut self.followed);
        let mut visits = self.choose(processes);
        if visits.is_empty() {
            return Ok(Vec::new());
        }
        self.followed.reserve(before.len());
        walk(&visits.keys().copied().collect(), &mut |thread| {
            let Some(visit) = visits.get_mut(&thread.pid) else { return };
            // Ids are hashed because a program that starts threads in pairs gives one kind all the even ids.
            let is_followed = FxBuildHasher.hash_one(thread.tid).is_multiple_of(visit.stride);
            let is_idle = is_followed.then(|| {
                let known = before.get(&thread.tid);
                let activity = known.map_or_else(|| Activity::new(thread, at), |it| it.after(thread, step));
                self.followed.insert(thread.tid, activity);
                activity.is_idle(at, self.busy_for)
            });
            visit.names.add(thread.comm, is_idle);
            if thread.pids_max != 0 {
                visit.limit = Some(PidsLimit { current: thread.pids_current, max: thread.pids_max });
            }
        })?;
        let mut seen: Vec<_> = visits
            .into_iter()
            .map(|(pid, visit)| ProcessThreads { pid, groups: visit.names.finish(), limit: visit.limit })
            .filter(|process| !process.groups.is_empty())
            .collect();
        seen.sort_unstable_by_key(|process| process.pid);
        Ok(seen)
    }

    /// The processes to watch, by pid. Both bounds are shared out among pods first, and then within each pod.
    fn choose(&mut self, processes: &Processes) -> FxHashMap<u32, Visit> {
        let before = std::mem::take(&mut self.fewest);
        let mut risen = Vec::new();
        for (owner, process) in processes.values().filter(|(_, it)| it.threads >= FEWEST_WATCHED_THREADS) {
            let fewest = before.get(&process.id).map_or(process.threads, |it| process.threads.min(*it));
            self.fewest.insert(process.id, fewest);
            if process.threads - fewest >= RISE {
                risen.push((owner.tenant(), process, process.threads - fewest));
            }
        }
        risen.sort_unstable_by_key(|(_, process, rise)| (Reverse(*rise), process.id));
        let wanted = risen.len();
        fair::keep_first(&mut risen, MAX_WATCHED, |(pod, ..)| *pod);
        self.unwatched += (wanted - risen.len()) as u64;

        let claims: Vec<_> = risen.iter().map(|(pod, process, _)| (*pod, process.threads)).collect();
        let visits =
            risen.iter().zip(fair::allowances(&claims, MAX_FOLLOWED)).map(|((_, process, _), room)| {
                let stride = u64::from(process.threads.div_ceil(room.max(1))).next_power_of_two();
                (process.id.pid, Visit { stride, names: Names::default(), limit: None })
            });
        visits.collect()
    }
}
