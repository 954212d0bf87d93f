//! A set of sockets, boiled down to what a finding says of them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::held::Held;
use crate::{
    kinds::symptoms::tally::StateCounts,
    observation::{Destination, Direction, Endpoint, Owner, Socket},
    ranking::{MAX_PIDS, dominant, evenly_spaced, heaviest},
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
        let peers = heaviest(sockets.clone().map(|socket| (address(socket), socket.weight)));
        let peer = |(peer, count)| {
            let traced = evenly_spaced(sockets.clone().filter(|socket| address(socket) == peer), TRACED);
            Peer { address: peer, sockets: count, traced: traced.copied().collect(), holder: None }
        };
        let holders = heaviest(sockets.clone().map(|socket| (socket.pid, socket.weight)));
        Self {
            states: sockets.clone().collect(),
            more_holders: holders.len().saturating_sub(MAX_PIDS),
            holders: holders.iter().take(MAX_PIDS).copied().collect(),
            peer_count: peers.len(),
            peers: peers.iter().take(MAX_PEERS).copied().map(peer).collect(),
            samples: evenly_spaced(sockets, MAX_SAMPLES).copied().collect(),
        }
    }
}

/// The destination that dominates these sockets, or else `*`.
pub fn destination(sockets: &[&Held]) -> Destination {
    let destinations = sockets.iter().map(|held| (&held.group.destination, held.socket.weight));
    dominant(destinations, Held::count(sockets.iter().copied())).cloned().unwrap_or(Destination::All)
}
