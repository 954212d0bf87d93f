//! Sorts a snapshot into groups as it streams by.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::Result;
use kleak_core::observation::{
    AcceptQueue, Destination, Endpoint, Events, Group, GroupKey, Inodes, Owner, Process, Processes,
    sample::Sampler,
};
use rustc_hash::FxHashMap;

use super::{
    destinations::{Destinations, KnownNames},
    owners::Owners,
    paths::{self, PathBudget},
};
use crate::snapshot::{Holder, Item, Target};

/// A process mostly has many sockets to each of a few places. The groups of this many are found without a look-up.
const RECENT_TARGETS: usize = 8;

/// Gives the path of the cgroup with an id.
type CgroupPaths<'a> = &'a dyn Fn(u64) -> Option<String>;

/// A snapshot, sorted into groups.
pub struct Named {
    pub groups: Vec<Group>,
    pub processes: Processes,
    /// See [`Sampler::finish`].
    pub unfollowed: Vec<u32>,
}

pub struct Namer {
    owners: Owners,
    destinations: Destinations,
    paths: PathBudget,
    pub sampler: Sampler,
    /// Events of containers that had no name yet in the last pass.
    waiting: Vec<(Holder, Target, Events)>,
}

impl Namer {
    /// Unless it takes only `one_look`, it leaves a brand-new container out until its link appears.
    pub fn new(container_links: PathBuf, one_look: bool, sampler: Sampler) -> Self {
        Self {
            owners: Owners::new(container_links, !one_look),
            destinations: Destinations::default(),
            paths: PathBudget::default(),
            sampler,
            waiting: Vec::new(),
        }
    }

    /// Runs `snapshot`, which passes each item of a census to its callback, and sorts those items into groups.
    /// Also returns the result of `snapshot`.
    pub fn observe<T>(
        &mut self,
        at: Duration,
        cluster: &dyn Fn(Endpoint) -> Option<Destination>,
        snapshot: impl FnOnce(&mut dyn FnMut(Item, CgroupPaths)) -> Result<T>,
    ) -> Result<(Named, T)> {
        self.destinations.begin();
        self.owners.begin(at);
        self.paths.begin();
        let waiting = std::mem::take(&mut self.waiting);
        let mut pass = Pass {
            seen: Vec::new(),
            namer: self,
            cluster,
            groups: Vec::new(),
            processes: Processes::default(),
            indexes: FxHashMap::default(),
            containers: FxHashMap::default(),
            current: None,
        };
        let rest = snapshot(&mut |item, cgroups| pass.add(item, cgroups));
        // Also after a failure, so that the next census starts afresh.
        let unfollowed = pass.namer.sampler.finish(&mut pass.groups);
        for (holder, target, events) in waiting {
            pass.add(Item::Events(holder, target, events), &|_| None);
        }
        Ok((Named { groups: pass.groups, processes: pass.processes, unfollowed }, rest?))
    }

    /// The cluster's names that are in use, for the state file.
    pub fn remember(&self, groups: &[Group]) -> KnownNames {
        self.destinations.remember(groups)
    }

    pub fn resume(&mut self, names: KnownNames) {
        self.destinations.resume(names);
    }

    pub fn pod_uid(&self, owner: &Owner) -> Option<&str> {
        self.owners.pod_uid(owner)
    }

    /// How often each limit on memory has made a census lose detail.
    pub fn dropped(&self) -> [(&'static str, u64); 3] {
        [
            ("destinations", self.destinations.folded),
            ("process_names", self.owners.folded),
            ("paths", self.paths.shortened),
        ]
    }
}

struct Pass<'a> {
    namer: &'a mut Namer,
    cluster: &'a dyn Fn(Endpoint) -> Option<Destination>,
    groups: Vec<Group>,
    processes: Processes,
    indexes: FxHashMap<GroupKey, usize>,
    /// Numbers the containers, by namespace, pod and name.
    containers: FxHashMap<[String; 3], usize>,
    /// The inodes of each container, since a socket behind several descriptors counts once in it.
    seen: Vec<Inodes>,
    current: Option<Current>,
}

/// The process whose sockets are streaming by.
struct Current {
    holder: Holder,
    owner: Arc<Owner>,
    container: usize,
    /// The targets that it has shown last, each with the index of its group.
    recent: Vec<(Target, usize)>,
}

impl Pass<'_> {
    fn add(&mut self, item: Item, cgroups: CgroupPaths) {
        match item {
            Item::Process(holder, process) => self.enter(holder, process, cgroups),
            Item::Socket(target, socket) => {
                if let Some(index) = self.first_sight(socket.inode, target) {
                    self.namer.sampler.add(&mut self.groups, index, *socket);
                }
            }
            Item::Listener { port, inode, queue } => {
                let pid = self.current.as_ref().map_or(0, |current| current.holder.pid);
                if let Some(index) = self.first_sight(inode, Target::Inbound(port)) {
                    let (blamed, total) =
                        self.groups[index].listener.get_or_insert((pid, AcceptQueue::default()));
                    if queue.full && !total.full {
                        (*blamed, total.full) = (pid, true);
                    }
                    total.waiting_ms = total.waiting_ms.max(queue.waiting_ms);
                    total.length = total.length.saturating_add(queue.length);
                    total.backlog = total.backlog.saturating_add(queue.backlog);
                }
            }
            Item::Holdings(holdings) => match &self.current {
                Some(current) => self.namer.paths.admit(&current.owner, holdings),
                None => paths::shorten(holdings),
            },
            Item::Events(holder, target, events) => match self.namer.owners.name(&holder, cgroups) {
                Some(owner) => {
                    let index = self.index(&owner, target);
                    let by_process = &mut self.groups[index].events;
                    // Most groups have one process, and a first push would allocate room for four.
                    by_process.reserve_exact(by_process.is_empty().into());
                    by_process.push(((&holder).into(), events));
                }
                None => self.namer.waiting.push((holder, target, events)),
            },
        }
    }

    fn enter(&mut self, holder: Holder, process: Process, cgroups: CgroupPaths) {
        if self.current.as_ref().is_none_or(|current| current.holder != holder) {
            self.current = self.namer.owners.name(&holder, cgroups).map(|owner| {
                let names = [&owner.namespace, &owner.pod, &owner.container].map(String::clone);
                let container = *self.containers.entry(names).or_insert(self.seen.len());
                self.seen.resize_with(self.containers.len(), Inodes::default);
                Current { holder, container, owner, recent: Vec::new() }
            });
        }
        if let Some(current) = &self.current {
            let (_, known) = self.processes.entry(holder.pid).or_insert((current.owner.clone(), process));
            if process.descriptors > known.descriptors {
                *known = process;
            }
        }
    }

    /// The index of the group for a descriptor of the current process, unless its container has already shown that socket.
    fn first_sight(&mut self, inode: u32, target: Target) -> Option<usize> {
        let current = self.current.as_ref()?;
        if !self.seen[current.container].insert(inode) {
            return None;
        }
        if let Some((_, index)) = current.recent.iter().find(|(recent, _)| *recent == target) {
            return Some(*index);
        }
        let index = self.index(&current.owner.clone(), target);
        let recent = &mut self.current.as_mut()?.recent;
        recent.truncate(RECENT_TARGETS - 1);
        recent.insert(0, (target, index));
        Some(index)
    }

    fn index(&mut self, owner: &Arc<Owner>, target: Target) -> usize {
        let groups = &mut self.groups;
        *self.indexes.entry(self.namer.destinations.key(owner, target, self.cluster)).or_insert_with_key(
            |key| {
                groups.push(Group::new(key.clone()));
                groups.len() - 1
            },
        )
    }
}
