//! Names destinations, keeps each name while it is in use, and bounds how many a process gets.

use std::sync::Arc;

use kleak_core::{
    observation::{Destination, Direction, Endpoint, Group, GroupKey, Owner},
    table,
};
use rustc_hash::FxHashMap;

use super::quota::Quota;
use crate::snapshot::Target;

const KUBELET_PORT: u16 = 10250;
/// More than the kubelets of the largest supported cluster, at 5,000 nodes.
const MAX_PER_OWNER: usize = 8192;
/// The names of the whole node, which [`Quota`] shares out among the pods.
const MAX_PER_NODE: usize = 32_768;
const ALWAYS_PER_POD: usize = 256;
/// What a process may still have when others have used up its pod's share.
const ALWAYS_PER_OWNER: usize = 16;
/// For how many passes after a restart the earlier run's names are used. One would not do: the first pass sees no
/// events, so an address that has events but no socket shows only later.
const EARLIER_NAMES_PASSES: u8 = 4;

/// An interned owner's address. The key that is stored beside it keeps the allocation alive.
type OwnerId = usize;

/// The name of each address. It is kept by owner, since a Service's backend gets the Service's name only in a process
/// that dialled the Service.
pub type KnownNames = FxHashMap<(Arc<Owner>, Endpoint), Destination>;

pub struct Destinations {
    /// Each name, and whether this pass has used it.
    names: FxHashMap<(OwnerId, Target), (GroupKey, bool)>,
    per_owner: FxHashMap<OwnerId, usize>,
    per_pod: Quota,
    /// The cluster's names that an earlier run had in use, and for how many more passes they stand.
    earlier_names: KnownNames,
    earlier_passes_left: u8,
    /// Times that a socket or a process's events went to `other`.
    pub folded: u64,
}

impl Default for Destinations {
    fn default() -> Self {
        Self {
            names: FxHashMap::default(),
            per_owner: FxHashMap::default(),
            per_pod: Quota::new(MAX_PER_NODE, ALWAYS_PER_POD),
            earlier_names: KnownNames::default(),
            earlier_passes_left: 0,
            folded: 0,
        }
    }
}

impl Destinations {
    /// The cluster's names that are in use, for the next run. They also cover the peer of each socket in `groups`:
    /// a balancer may have connected the socket to a backend, and the next run cannot see which Service it dialled.
    pub fn remember(&self, groups: &[Group]) -> KnownNames {
        let is_named = |name: &Destination| matches!(name, Destination::ApiServer | Destination::Service(..));
        let mut names = self.earlier_names.clone();
        for group in groups.iter().filter(|group| is_named(&group.key.destination)) {
            for socket in &group.sockets {
                names
                    .entry((group.key.owner.clone(), socket.peer))
                    .or_insert_with(|| group.key.destination.clone());
            }
        }
        for ((_, target), (key, _)) in self.names.iter().filter(|(_, (key, _))| is_named(&key.destination)) {
            if let Target::Outbound(peer) = target {
                names.insert((key.owner.clone(), *peer), key.destination.clone());
            }
        }
        names
    }

    pub fn resume(&mut self, names: KnownNames) {
        (self.earlier_names, self.earlier_passes_left) = (names, EARLIER_NAMES_PASSES);
    }

    /// Lets go of the names that the last pass did not use.
    pub fn begin(&mut self) {
        match self.earlier_passes_left.checked_sub(1) {
            Some(passes) => self.earlier_passes_left = passes,
            None => self.earlier_names = FxHashMap::default(),
        }
        self.names.retain(|_, (_, used)| std::mem::take(used));
        table::shrink(&mut self.names);
        let mut counts = FxHashMap::default();
        for ((id, _), (key, _)) in &self.names {
            counts.entry(*id).or_insert((&key.owner, 0)).1 += 1;
        }
        self.per_pod.clear();
        for (owner, count) in counts.values() {
            self.per_pod.charge(owner, *count);
        }
        self.per_owner = counts.into_iter().map(|(id, (_, count))| (id, count)).collect();
    }

    /// The group that an owner's socket or event belongs to.
    ///
    /// A name from the cluster stays while it is in use, even if the cluster renames the address. Sockets that moved
    /// would look like a release in the old group and a burst in the new one. An address without a name does take the
    /// first that is learnt, or a watch or a pool would stay unnamed for as long as its process runs.
    pub fn key(
        &mut self,
        owner: &Arc<Owner>,
        target: Target,
        cluster: impl Fn(Endpoint) -> Option<Destination>,
    ) -> GroupKey {
        let id = Arc::as_ptr(owner).addr();
        if let Some((key, used)) = self.names.get_mut(&(id, target)) {
            if !std::mem::replace(used, true)
                && let (Target::Outbound(peer), Destination::Address(_) | Destination::Kubelet) =
                    (target, &key.destination)
                && let Some(name) = cluster(peer)
            {
                key.destination = name;
            }
            return key.clone();
        }
        let (direction, destination) = match target {
            Target::Outbound(peer) if peer.port == 0 => (Direction::Outbound, Destination::Unknown),
            Target::Outbound(peer) => {
                let bare =
                    if peer.port == KUBELET_PORT { Destination::Kubelet } else { Destination::Address(peer) };
                let earlier = self.earlier_names.get(&(owner.clone(), peer)).cloned();
                (Direction::Outbound, earlier.or_else(|| cluster(peer)).unwrap_or(bare))
            }
            Target::Inbound(port) => (Direction::Inbound, Destination::Port(port)),
            Target::Folded(direction) => (direction, Destination::Other),
        };
        let mut key = GroupKey { owner: owner.clone(), direction, destination };
        let count = self.per_owner.entry(id).or_default();
        if *count < ALWAYS_PER_OWNER || *count < MAX_PER_OWNER && self.per_pod.admits(owner) {
            *count += 1;
            self.per_pod.charge(owner, 1);
            self.names.insert((id, target), (key.clone(), true));
        } else if matches!(key.destination, Destination::Address(_) | Destination::Port(_)) {
            self.folded += 1;
            key.destination = Destination::Other;
        }
        key
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    fn to(host: u32, port: u16) -> Target {
        Target::Outbound(Endpoint { ip: Ipv4Addr::from(host).into(), port })
    }

    #[test]
    fn an_address_that_is_in_use_takes_a_name_that_is_learnt_late() {
        let (mut destinations, owner) = (Destinations::default(), Arc::default());
        let names = [
            (443, Destination::ApiServer),
            (5432, Destination::Service("shop/db".into(), 5432)),
            (KUBELET_PORT, Destination::Service("kube-system/metrics".into(), KUBELET_PORT)),
        ];
        for (port, name) in names {
            assert_ne!(destinations.key(&owner, to(1, port), |_| None).destination, name);
            destinations.begin();
            assert_eq!(destinations.key(&owner, to(1, port), |_| Some(name.clone())).destination, name);
        }
    }

    #[test]
    fn a_name_changes_only_after_it_has_fallen_out_of_use() {
        let (mut destinations, owner) = (Destinations::default(), Arc::default());
        let service = |_| Some(Destination::Service("shop/db".into(), 5432));
        assert_eq!(destinations.key(&owner, to(1, 5432), service).destination.to_string(), "shop/db:5432");
        destinations.begin();
        assert_eq!(destinations.key(&owner, to(1, 5432), |_| None).destination.to_string(), "shop/db:5432");
        destinations.begin();
        destinations.begin();
        assert_eq!(destinations.key(&owner, to(1, 5432), |_| None).destination.to_string(), "0.0.0.1:5432");
    }

    #[test]
    fn a_name_that_is_in_use_outlasts_a_restart_while_the_cluster_gives_none() {
        let (mut before, mut after, owner) =
            (Destinations::default(), Destinations::default(), Arc::default());
        for host in [1, 2] {
            before.key(&owner, to(host, 443), |_| Some(Destination::ApiServer));
        }
        after.resume(before.remember(&[]));
        let other = Arc::new(Owner { process: "other".into(), ..Owner::default() });
        assert_eq!(after.key(&other, to(1, 443), |_| None).destination.to_string(), "0.0.0.1:443");
        for _ in 0..10 {
            after.begin();
            assert_eq!(after.key(&owner, to(1, 443), |_| None).destination, Destination::ApiServer);
        }
        assert_eq!(after.key(&owner, to(2, 443), |_| None).destination.to_string(), "0.0.0.2:443");
    }

    #[test]
    fn scanners_fold_into_other_and_leave_another_pod_and_a_quiet_process_their_names() {
        let mut destinations = Destinations::default();
        for scanner in (0..5).map(|_| Arc::default()) {
            let keys = (0..10_000).map(|host| destinations.key(&scanner, to(host, 80), |_| None));
            assert!(keys.filter(|key| key.destination != Destination::Other).count() <= MAX_PER_OWNER);
            assert_eq!(
                destinations.key(&scanner, to(1, KUBELET_PORT), |_| None).destination,
                Destination::Kubelet
            );
        }
        assert!(destinations.folded > 50_000 - MAX_PER_NODE as u64 / 2 - 100);
        destinations.begin();
        let neighbour = Arc::new(Owner { pod: "neighbour".into(), ..Owner::default() });
        let mut keys = (0..5_000).map(|host| destinations.key(&neighbour, to(host, 80), |_| None));
        assert!(keys.all(|key| key.destination != Destination::Other));
        assert_eq!(
            destinations.key(&Arc::default(), to(1, 80), |_| None).destination.to_string(),
            "0.0.0.1:80"
        );
    }
}
