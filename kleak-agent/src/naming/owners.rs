//! Which namespace, pod and container a process belongs to, or else which unit.

use std::{collections::hash_map::Entry, path::PathBuf, sync::Arc, time::Duration};

use kleak_core::{
    observation::{Owner, ProcessId},
    table,
    text::plain,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    cgroup::CgroupPath,
    links::{Container, Links},
    quota::Quota,
};
use crate::snapshot::Holder;

/// The kubelet links a container just after starting it. For this long, its processes wait for their names.
const LINK_DELAY: Duration = Duration::from_secs(3);
/// A closed socket can outlive its pod by a couple of minutes of retransmissions, and its last events need names.
const KEEP_ENDED_CGROUPS: Duration = Duration::from_mins(3);
/// Process names that are in use at once, shared out by pod. Past its share, a pod's new names are all [`OTHER`].
const NAMES_PER_NODE: usize = 4096;
const ALWAYS_PER_POD: usize = 32;
const OTHER: &str = "other";

/// A cgroup, or a process whose pod shows only in the cgroup v1 hierarchies.
struct Located {
    path: CgroupPath,
    /// Kept after its link is deleted.
    container: Option<Arc<Container>>,
    seen: Duration,
}

pub struct Owners {
    links: Links,
    /// Whether the folder of links has ever been readable, which shows that this is a Kubernetes node.
    on_node: bool,
    /// Whether that folder was readable in the latest census.
    has_links: bool,
    wait_for_links: bool,
    now: Duration,
    cgroups: FxHashMap<u64, Located>,
    processes: FxHashMap<Holder, Located>,
    /// One allocation for each owner, so that later stages can compare addresses.
    interned: FxHashSet<Arc<Owner>>,
    per_pod: Quota,
    /// Times that a process was named `other`.
    pub folded: u64,
}

impl Owners {
    pub fn new(links: PathBuf, wait_for_links: bool) -> Self {
        Self {
            links: Links::new(links),
            on_node: false,
            has_links: false,
            wait_for_links,
            now: Duration::ZERO,
            cgroups: FxHashMap::default(),
            processes: FxHashMap::default(),
            interned: FxHashSet::default(),
            per_pod: Quota::new(NAMES_PER_NODE, ALWAYS_PER_POD),
            folded: 0,
        }
    }

    /// Begins a census: reads the links again, and forgets the cgroups, processes and owners that have gone.
    pub fn begin(&mut self, now: Duration) {
        let previous = std::mem::replace(&mut self.now, now);
        let links = self.links.refresh();
        if self.has_links
            && let Err(error) = &links
        {
            tracing::warn!(
                "cannot read the container links any more, so new pods count as the host's: {error}"
            );
        }
        self.has_links = links.is_ok();
        self.on_node |= self.has_links;
        self.cgroups.retain(|_, cgroup| previous.saturating_sub(cgroup.seen) < KEEP_ENDED_CGROUPS);
        self.processes.retain(|_, process| process.seen == previous);
        table::shrink(&mut self.cgroups);
        table::shrink(&mut self.processes);
        self.per_pod.clear();
        self.interned.retain(|owner| Arc::strong_count(owner) > 1);
        self.interned.iter().for_each(|owner| self.per_pod.charge(owner, 1));
    }

    /// `None` for a new container that has no link yet: naming it a host process would move its counts later.
    pub fn name(&mut self, holder: &Holder, path_of: &dyn Fn(u64) -> Option<String>) -> Option<Arc<Owner>> {
        let located = |path| Located { path, container: None, seen: self.now };
        let mut nowhere = located(CgroupPath::default());
        let mut found = match self.cgroups.entry(holder.cgroup) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => match path_of(holder.cgroup) {
                Some(text) => new.insert(located(CgroupPath::parse(&text))),
                None => &mut nowhere,
            },
        };
        found.resolve(&self.links, self.now);
        if self.on_node && found.container.is_none() && found.path.pod_uid.is_none() {
            let outside = || CgroupPath { unit: found.path.unit.clone(), ..CgroupPath::default() };
            found = self
                .processes
                .entry(*holder)
                .or_insert_with(|| located(cgroup_v1_path(holder).unwrap_or_else(outside)));
            found.resolve(&self.links, self.now);
        }

        let comm: [u8; 16] = bytemuck::cast(holder.comm);
        let mut owner = Owner { process: plain(comm.split(|byte| *byte == 0).next()?), ..Owner::default() };
        if let Some(container) = &found.container {
            owner.namespace.clone_from(&container.namespace);
            owner.pod.clone_from(&container.pod);
            owner.container.clone_from(&container.name);
        } else if self.wait_for_links
            && self.on_node
            && found.path.pod_uid.is_some()
            && ProcessId::from(holder).age(self.now) < LINK_DELAY
        {
            return None;
        } else {
            owner.unit = plain(found.path.unit.as_bytes());
        }
        Some(self.intern(owner))
    }

    fn intern(&mut self, owner: Owner) -> Arc<Owner> {
        if let Some(known) = self.interned.get(&owner) {
            return known.clone();
        }
        let owner = Arc::new(owner);
        if owner.process != OTHER && !self.per_pod.admits(&owner) {
            self.folded += 1;
            return self.intern(Owner { process: OTHER.into(), ..Arc::unwrap_or_clone(owner) });
        }
        self.per_pod.charge(&owner, 1);
        self.interned.insert(owner.clone());
        owner
    }

    /// The uid of the newest pod of that name.
    pub fn pod_uid(&self, owner: &Owner) -> Option<&str> {
        let known = self.cgroups.values().chain(self.processes.values());
        let containers = known.filter_map(|located| Some((located.seen, located.container.as_ref()?)));
        let of_pod = containers
            .filter(|(_, container)| container.namespace == owner.namespace && container.pod == owner.pod);
        of_pod.max_by_key(|(seen, _)| *seen)?.1.pod_uid.as_deref()
    }
}

impl Located {
    fn resolve(&mut self, links: &Links, now: Duration) {
        self.seen = now;
        if self.container.is_none() {
            self.container = links.find(&self.path);
        }
    }
}

/// On a hybrid host the runtime may put a pod in the v1 hierarchies only, which `/proc` shows while it lives.
fn cgroup_v1_path(holder: &Holder) -> Option<CgroupPath> {
    let process = procfs::process::Process::new(holder.pid.try_into().ok()?).ok()?;
    let paths = process.cgroups().ok()?.into_iter().map(|cgroup| CgroupPath::parse(&cgroup.pathname));
    let path = paths.max_by_key(|path| (path.pod_uid.is_some(), path.container_ids.len()))?;
    let same = || process.stat().is_ok_and(|stat| crate::snapshot::process_id(&stat).start == holder.start);
    (!path.container_ids.is_empty() && same()).then_some(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_of_countless_process_names_gets_half_of_the_room_and_leaves_another_its_own() {
        let mut owners = Owners::new("/nonexistent".into(), false);
        let mut name = |cgroup, number: u32| {
            let comm = bytemuck::pod_read_unaligned(format!("{number:015}\0").as_bytes());
            let holder = Holder { cgroup, comm, ..Holder::default() };
            owners.name(&holder, &|id| Some(format!("/system.slice/{id}.service"))).unwrap()
        };
        let noisy: FxHashSet<_> = (0..10_000).map(|number| name(1, number)).collect();
        assert_eq!(noisy.len(), NAMES_PER_NODE / 2 + 1);
        assert!((0..500).all(|number| name(2, number).process != OTHER));
        assert_eq!([0, 9_999].map(|number| name(1, number).process == OTHER), [false, true]);
    }
}
