//! A set of sockets, boiled down to what a finding says of them.

use std::{cmp::Reverse, hash::Hash, sync::Arc};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::held::Held;
use crate::{
    kinds::symptoms::{
        tally::StateCounts,
        track::{MAX_PIDS, evenly_spaced},
    },
    observation::{Destination, Direction, Endpoint, Owner, Socket},
};

const MAX_SAMPLES: usize = 5;
/// How many client addresses or destinations the evidence lists.
const MAX_PEERS: usize = 5;
/// How many sockets of a peer are traced to their other end. Several processes can share an address.
const TRACED: usize = 8;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sockets {
    pub states: StateCounts,
    /// Each process with its number of them, most first.
    pub holders: Vec<(u32, u32)>,
    /// How many more processes hold some than `holders` lists.
    #[serde(default)]
    pub more_holders: usize,
    pub samples: Vec<Socket>,
    /// How many addresses they lead to or come from, and those with the most.
    pub peer_count: usize,
    pub peers: Vec<Peer>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Peer {
    /// Port 0 for a client, which has a new port for each connection.
    pub address: Endpoint,
    pub sockets: u32,
    pub traced: Vec<Socket>,
    /// Who holds their other ends, if that is a process on this node.
    pub holder: Option<Arc<Owner>>,
}

impl Sockets {
    pub fn of<'a>(direction: Direction, sockets: impl Iterator<Item = &'a Socket> + Clone) -> Self {
        let address = |socket: &Socket| match direction {
            Direction::Outbound => socket.peer,
            Direction::Inbound => Endpoint { port: 0, ..socket.peer },
        };
        let states: StateCounts = sockets.clone().collect();
        let (peer_count, top) =
            heaviest(sockets.clone().map(|socket| (address(socket), socket.weight)), MAX_PEERS);
        let peer = |(peer, count)| {
            let traced = evenly_spaced(sockets.clone().filter(|socket| address(socket) == peer), TRACED);
            Peer { address: peer, sockets: count, traced: traced.copied().collect(), holder: None }
        };
        let (processes, holders) =
            heaviest(sockets.clone().map(|socket| (socket.pid, socket.weight)), MAX_PIDS);
        Self {
            more_holders: processes - holders.len(),
            holders,
            peers: top.into_iter().map(peer).collect(),
            samples: evenly_spaced(sockets, MAX_SAMPLES).copied().collect(),
            peer_count,
            states,
        }
    }
}

/// Whether `part` is so much of `whole` that the whole may go by its name.
pub fn dominates(part: u32, whole: u32) -> bool {
    u64::from(part) * 3 >= u64::from(whole) * 2
}

/// The destination that dominates these sockets, or else `*`.
pub fn destination(sockets: &[&Held]) -> Destination {
    let (_, top) = heaviest(sockets.iter().map(|held| (&held.group.destination, held.socket.weight)), 1);
    let whole = Held::count(sockets.iter().copied());
    top.first().filter(|(_, part)| dominates(*part, whole)).map_or(Destination::All, |(it, _)| (*it).clone())
}

/// How many distinct items there are, and the `limit` most common ones with their counts.
pub fn most_common<T: Copy + Hash + Ord>(
    items: impl Iterator<Item = T>,
    limit: usize,
) -> (usize, Vec<(T, u32)>) {
    heaviest(items.map(|item| (item, 1)), limit)
}

/// Like [`most_common`], for items that each stand for several.
pub fn heaviest<T: Copy + Hash + Ord>(
    items: impl Iterator<Item = (T, u32)>,
    limit: usize,
) -> (usize, Vec<(T, u32)>) {
    let mut counts: FxHashMap<T, u32> = FxHashMap::default();
    // Equal items mostly come in a row, and then cost one look-up.
    let mut items = items.peekable();
    while let Some((item, weight)) = items.next() {
        let count = counts.entry(item).or_default();
        *count += weight;
        while let Some((_, weight)) = items.next_if(|(next, _)| *next == item) {
            *count += weight;
        }
    }
    let distinct = counts.len();
    let mut top: Vec<_> = counts.into_iter().collect();
    top.sort_unstable_by_key(|(item, count)| (Reverse(*count), *item));
    top.truncate(limit);
    top.shrink_to_fit();
    (distinct, top)
}
