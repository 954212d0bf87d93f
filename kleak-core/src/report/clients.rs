//! Who holds the connections to a server.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::finding::is_zero;
use crate::{
    findings::Detector,
    growth::{Windows, nearest},
    kinds::connections::links::{Counts, Link},
    observation::{Destination, Direction, GroupKey, Owner},
    ranking::first_pids,
};

/// A sparkline has this many values, over [`SPARKLINE_SPAN`] or as much of it as is known.
pub(super) const SPARKLINE: u8 = 32;
pub(super) const SPARKLINE_SPAN: Windows = 4.0;

/// One program's connections to a server. The names of the fields are the public JSON keys.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Client {
    /// All empty for a client that is known only by its address, from the server's side.
    #[serde(flatten)]
    pub owner: Owner,
    /// For a host process: its unit, or else its name.
    pub workload: String,
    /// The addresses that it dials from.
    pub addresses: BTreeSet<IpAddr>,
    /// How many pods it sums up.
    pub pods: u32,
    pub pids: Vec<u32>,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub more_pids: usize,
    /// See [`Counts`].
    pub sockets: u32,
    pub unused: u32,
    pub ended: u32,
    pub oldest_seconds: u64,
    pub age_is_exact: bool,
    /// What it has held at even steps over the last four windows at most, oldest first. Empty if that is not known.
    pub trend: Vec<u32>,
}

/// What is gathered of one client.
#[derive(Default)]
struct Sum<'a> {
    counts: Counts,
    addresses: BTreeSet<IpAddr>,
    pids: BTreeSet<u32>,
    groups: FxHashSet<&'a GroupKey>,
}

/// A client's address. Each network namespace has its own loopback.
fn source(link: &Link) -> (IpAddr, Option<u32>) {
    (link.client, link.client.is_loopback().then_some(link.network))
}

impl Detector {
    /// The clients that hold the `wanted` links, largest first.
    ///
    /// A client on this node is named by its own sockets. The server's side adds those that are elsewhere, by address.
    pub fn clients(&self, wanted: impl Fn(&Link) -> bool) -> Vec<Client> {
        // By owner, or else by address.
        let mut sums = BTreeMap::<(Option<&Owner>, Option<IpAddr>), Sum>::new();
        // For each address, the open connections that were counted on the client's side.
        let mut named = FxHashMap::default();
        let (dialled, accepted): (Vec<_>, Vec<_>) = self
            .links
            .iter()
            .filter(|it| wanted(it))
            .partition(|it| it.group.direction == Direction::Outbound);
        for link in dialled {
            let sum = sums.entry((Some(&link.group.owner), None)).or_default();
            sum.counts.add(link.counts);
            sum.addresses.insert(link.client);
            sum.pids.insert(link.pid);
            sum.groups.insert(&link.group);
            *named.entry(source(link)).or_insert(0) += link.counts.open;
        }
        let dialers = self.dialers_of_services();
        for link in accepted {
            // A connection with both ends on this node must not count twice.
            let left = named.entry(source(link)).or_default();
            let known = link.counts.open.min(*left);
            *left -= known;
            let open = link.counts.open - known;
            if open == 0 {
                continue;
            }
            // The ended ones are left out: the client has closed them, and only the server still holds them.
            let counts = Counts { open, unused: link.counts.unused.min(open), ended: 0, ..link.counts };
            let client = link.client;
            let owner = dialers.get(&client).copied().flatten();
            let sum = sums.entry((owner, owner.is_none().then_some(client))).or_default();
            sum.counts.add(counts);
            sum.addresses.insert(client);
        }

        let tracks =
            |sum: &Sum| sum.groups.iter().filter_map(|it| self.kinds.symptoms.get(it)).collect::<Vec<_>>();
        let known = sums.values().flat_map(tracks).map(|track| track.count.known()).fold(0.0, f32::max);
        let step = known.min(SPARKLINE_SPAN) / f32::from(SPARKLINE);
        let client = |((owner, _), sum): (&(Option<&Owner>, _), &Sum)| {
            let (owner, tracks) = (owner.cloned().unwrap_or_default(), tracks(sum));
            let held = |ago: u8| {
                let (age, counts) = (step * f32::from(ago), tracks.iter().map(|track| &track.count));
                counts.filter(|count| age <= count.known()).map(|count| nearest(count.at(age))).sum()
            };
            let steps = if step > 0.0 && !tracks.is_empty() { SPARKLINE } else { 0 };
            let ((pids, more_pids), Counts { open, unused, ended, oldest }) =
                (first_pids(sum.pids.iter().copied()), sum.counts);
            Client {
                workload: match &owner {
                    Owner { pod, .. } if !pod.is_empty() => {
                        self.store.pods.workload(&self.settings, &owner).name
                    }
                    Owner { unit, .. } if !unit.is_empty() => unit.clone(),
                    Owner { process, .. } => process.clone(),
                },
                addresses: sum.addresses.clone(),
                pods: (!owner.pod.is_empty()).into(),
                owner,
                pids,
                more_pids,
                sockets: open,
                unused,
                ended,
                oldest_seconds: oldest.0 / 1000,
                age_is_exact: oldest.1,
                trend: (0..steps).rev().map(held).collect(),
            }
        };
        largest_first(sums.iter().map(client).collect())
    }

    /// The clients of the server whose accepted connections `is_its` picks.
    pub fn clients_of(&self, is_its: impl Fn(&Link) -> bool) -> Vec<Client> {
        let place = |link: &Link| (link.server, link.server.ip.is_loopback().then_some(link.network));
        let is_accepted = |link: &Link| link.group.direction == Direction::Inbound && is_its(link);
        let places: FxHashSet<_> = self.links.iter().filter(|it| is_accepted(it)).map(place).collect();
        self.clients(|link| match link.group.direction {
            Direction::Inbound => is_accepted(link),
            Direction::Outbound => places.contains(&place(link)),
        })
    }

    /// For each address, the program that dials Services from it, if there is only one. The two ends of such a connection
    /// cannot be matched directly, since the client's socket has the Service's address and not the server's.
    fn dialers_of_services(&self) -> FxHashMap<IpAddr, Option<&Owner>> {
        let mut dialers = FxHashMap::default();
        for link in self.links.iter().filter(|it| matches!(it.group.destination, Destination::Service(..))) {
            let owner = &*link.group.owner;
            let known = dialers.entry(link.client).or_insert(Some(owner));
            *known = known.filter(|it| *it == owner && !owner.pod.is_empty());
        }
        dialers
    }
}

/// Sums up the clients of one or more nodes by workload. A field in which they differ is left empty.
pub fn by_workload(clients: &[Client]) -> Vec<Client> {
    let mut workloads = BTreeMap::<_, Vec<&Client>>::new();
    for client in clients {
        let address = client.addresses.first().filter(|_| client.workload.is_empty());
        workloads.entry((&client.owner.namespace, &client.workload, address)).or_default().push(client);
    }
    let sum = |parts: Vec<&Client>| {
        let members: BTreeSet<_> = parts.iter().map(|it| &it.owner.pod).filter(|it| !it.is_empty()).collect();
        let mut sum = parts[0].clone();
        for part in &parts[1..] {
            let Owner { pod, container, unit, process, .. } = &mut sum.owner;
            let theirs = [&part.owner.pod, &part.owner.container, &part.owner.unit, &part.owner.process];
            for (own, theirs) in [pod, container, unit, process].into_iter().zip(theirs) {
                if own != theirs {
                    own.clear();
                }
            }
            sum.addresses.extend(&part.addresses);
            sum.sockets += part.sockets;
            sum.unused += part.unused;
            sum.ended += part.ended;
            (sum.oldest_seconds, sum.age_is_exact) =
                (sum.oldest_seconds, sum.age_is_exact).max((part.oldest_seconds, part.age_is_exact));
            sum.trend.resize(sum.trend.len().max(part.trend.len()), 0);
            sum.trend.iter_mut().zip(&part.trend).for_each(|(own, theirs)| *own += theirs);
        }
        let (pids, more_pids) = first_pids(parts.iter().flat_map(|it| it.pids.iter().copied()));
        let more_pids = more_pids + parts.iter().map(|it| it.more_pids).sum::<usize>();
        Client { pods: members.len().try_into().unwrap_or(u32::MAX), pids, more_pids, ..sum }
    };
    largest_first(workloads.into_values().map(sum).collect())
}

fn largest_first(mut clients: Vec<Client>) -> Vec<Client> {
    clients.sort_by_key(|client| Reverse((client.sockets, client.ended)));
    clients
}
