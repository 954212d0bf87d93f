//! Takes a snapshot: a census, then the events since the last one.

use std::{path::Path, time::Duration};

use anyhow::Result;
use kleak_common::{
    census::SocketEntry,
    config::Control,
    maps::{COUNTER_SLOT_BITS, Holder, MAX_CGROUPS, MAX_COUNTERS, MAX_RECORDS, Tally},
    tcp,
    thread::ThreadEntry,
};
use kleak_core::observation::{Holding, Socket, Trace, TypeCounts};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::{
    ages::{Ages, Birth},
    decode,
    descriptors::{Sorter, UseOfDescriptors},
    item::{Item, Target},
    process_names::ProcessNames,
    room::Room,
};
use crate::kernel::{CgroupPaths, Entry, Extras, Kernel, Probe, ProbeStatus, TraceMaps};

/// The kernel's cgroup map is swept once in this many censuses. A sweep removes the entries unseen for that long.
const SWEEP_EVERY: u32 = 16;

/// How full the kernel's maps are, and what they have lost since the start.
#[derive(Clone, Debug, Default)]
pub struct Usage {
    /// Name, entries and capacity.
    pub maps: Vec<(&'static str, u64, u32)>,
    pub dropped: Vec<(&'static str, u64)>,
}

/// What the state file keeps of a [`Source`]. The kernel's records end with the agent.
#[derive(Default, Serialize, Deserialize)]
pub struct Remembered {
    births: Vec<Birth>,
    descriptors: UseOfDescriptors,
    #[serde(default)]
    process_names: ProcessNames,
}

impl Remembered {
    /// The inodes of the sockets that were followed.
    pub fn inodes(&self) -> Vec<u32> {
        self.births.iter().copied().map(Birth::inode).collect()
    }
}

pub struct Source {
    kernel: Kernel,
    paths: CgroupPaths,
    jiffy: decode::Jiffy,
    epoch: u32,
    ages: Ages,
    process_names: ProcessNames,
    name_settles_in: Duration,
    room: Room,
    descriptors: Sorter,
    counters: u64,
    cgroups: usize,
}

impl Source {
    /// A descriptor that was used counts as in use for `in_use_for`. A process keeps the name that it has
    /// `name_settles_in` after its start.
    pub fn start(
        cgroup: Option<&Path>,
        in_use_for: Duration,
        name_settles_in: Duration,
        extras: Extras,
    ) -> Result<(Self, TraceMaps)> {
        let (kernel, paths, traces) = Kernel::load(cgroup, extras)?;
        let jiffy = decode::Jiffy::of_running_kernel();
        let source = Self {
            kernel,
            paths,
            jiffy,
            epoch: 0,
            ages: Ages::default(),
            process_names: ProcessNames::default(),
            name_settles_in,
            room: Room::default(),
            descriptors: Sorter::new(in_use_for),
            counters: 0,
            cgroups: 0,
        };
        Ok((source, traces))
    }

    /// Remembers the ages of `sockets` for the next snapshot. They come from the latest one, which was taken `at`.
    pub fn follow<'a>(&mut self, at: Duration, sockets: impl Iterator<Item = &'a Socket>) {
        self.ages.keep(sockets, at.as_millis().try_into().unwrap_or(u64::MAX));
    }

    /// What to save in the state file. `sockets` come from the latest snapshot, which was taken `at`.
    pub fn remember<'a>(&self, at: Duration, sockets: impl Iterator<Item = &'a Socket>) -> Remembered {
        let now_ms = at.as_millis().try_into().unwrap_or(u64::MAX);
        let births = sockets.map(|socket| Birth::of(socket, now_ms)).collect();
        Remembered {
            births,
            descriptors: self.descriptors.followed.clone(),
            process_names: self.process_names.clone(),
        }
    }

    pub fn resume(&mut self, Remembered { births, descriptors, process_names }: Remembered) {
        self.process_names = process_names;
        (self.ages, self.descriptors.followed) = (births.into_iter().collect(), descriptors);
    }

    pub fn set_tracing(&mut self, is_on: bool) -> Result<()> {
        self.kernel.set_tracing(is_on)
    }

    pub fn probes(&self) -> &[(Probe, ProbeStatus)] {
        self.kernel.probes()
    }

    /// Shows `visit` the snapshot of time `at`, with a way to find the path of a holder's cgroup.
    /// Gives what is known of the descriptors other than TCP connections, and of the sockets of armed processes.
    pub fn take(
        &mut self,
        at: Duration,
        mut visit: impl FnMut(Item, &dyn Fn(u64) -> Option<String>),
    ) -> Result<(Vec<Holding>, Vec<Trace>)> {
        let ended = self.epoch;
        self.epoch = ended.wrapping_add(1);
        let spare = Room::spare(self.kernel.maps.tally(Tally::Records)?);
        // The census gives the probes that are still writing to the ended epoch ample time to finish.
        let control = Control { epoch: self.epoch, share: self.room.share, spare, counters: 0 };
        self.kernel.maps.set_control(control)?;

        let paths = |id| self.paths.get(id);
        let now_ms = at.as_millis().try_into()?;
        let (mut holder, mut late_ms, mut traces) = (Holder::default(), 0, Vec::new());
        self.descriptors.begin_census(now_ms);
        self.kernel.census(|entry| match entry {
            Entry::Process(entry) if entry.descriptors == 0 => {
                (holder, late_ms) = (entry.holder, (entry.visited_at / 1_000_000).saturating_sub(now_ms));
                self.process_names.visit(&mut holder, entry.program, at, self.name_settles_in);
                self.room.visit(holder.cgroup);
                self.descriptors.begin_process((&holder).into());
                visit(Item::Process(holder, decode::process(entry, TypeCounts::default())), &paths);
            }
            Entry::Process(entry) => {
                let types = self.descriptors.end_process((&holder).into(), entry.descriptors);
                visit(Item::Process(holder, decode::process(entry, types)), &paths);
                visit(Item::Holdings(self.descriptors.holdings_of(holder.pid)), &paths);
            }
            Entry::Descriptor(entry) => self.descriptors.add(holder.pid, entry),
            Entry::Trace(entry) => traces.push(entry.into()),
            Entry::Name(entry) => self.descriptors.add_name(entry),
            Entry::Socket(entry) if entry.state == tcp::LISTEN => {
                visit(decode::listener(entry, self.jiffy), &paths);
            }
            Entry::Socket(entry) => {
                self.descriptors.add_connection();
                // A socket without a peer needs no record.
                if entry.peer != [0; 4] {
                    self.room.count(entry.recorded != 0);
                }
                let (mut target, mut socket) = decode::socket(entry, holder.pid, now_ms, late_ms, self.jiffy);
                if !socket.age_is_exact {
                    self.ages.complete(&mut socket, now_ms);
                    if let Target::Outbound(peer) = &mut target {
                        *peer = socket.peer;
                    }
                }
                if entry.idle == SocketEntry::NEVER_CONNECTED {
                    (socket.idle_ms, socket.silent_ms) = (socket.age_ms, socket.age_ms);
                }
                visit(Item::Socket(target, &socket), &paths);
            }
        })?;
        self.process_names.end_census(at);
        self.room.end_census(self.kernel.maps.tally(Tally::Records)?);

        self.counters = 0;
        self.kernel.maps.drain_counters(ended, |key, counts| {
            self.counters += 1;
            let holder = self.process_names.of_events(key.holder);
            visit(Item::Events(holder, decode::target(key), decode::events(counts)), &paths);
        })?;
        if ended.is_multiple_of(SWEEP_EVERY) {
            self.cgroups = self.paths.sweep(self.epoch, SWEEP_EVERY);
        }
        Ok((self.descriptors.end_census(), traces))
    }

    /// Shows `visit` each thread of the processes `pids`.
    pub fn threads(&mut self, pids: &FxHashSet<u32>, visit: impl FnMut(&ThreadEntry)) -> Result<()> {
        self.kernel.threads(pids, visit)
    }

    pub fn usage(&self) -> Result<Usage> {
        let tally = |tally| self.kernel.maps.tally(tally);
        Ok(Usage {
            maps: vec![
                ("sockets", tally(Tally::Records)?, MAX_RECORDS),
                ("counters", self.counters, MAX_COUNTERS + (1 << COUNTER_SLOT_BITS)),
                ("cgroups", self.cgroups as u64, MAX_CGROUPS),
            ],
            dropped: vec![
                ("socket_map_full", tally(Tally::RecordsLost)?),
                ("counter_map_full", tally(Tally::EventsLost)?),
                ("counter_share", tally(Tally::EventsFolded)?),
                ("cgroup_map_full", tally(Tally::CgroupsLost)?),
                ("probe_busy", self.kernel.skipped_runs()),
            ],
        })
    }
}
