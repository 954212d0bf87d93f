//! Finds who holds the other end of a connection, where that is on this node too.

use rustc_hash::FxHashMap;

use super::{
    candidate::Candidate,
    sockets::{dominates, most_common},
};
use crate::{
    naming::GroupKey,
    observation::Observation,
    snapshot::{Direction, Endpoint, Socket},
};

/// The two ends of one connection are born within this long, even if its first SYN was lost.
const SAME_BIRTH_MS: u64 = 1500;

/// Names the holder of each peer of each candidate, in one pass over the node's sockets.
pub fn trace(observation: &Observation, candidates: &mut [Candidate]) {
    let mut peers = Vec::new();
    for candidate in candidates {
        if let (Some(direction), Some(sockets)) = (candidate.about.direction(), &mut candidate.sockets) {
            peers.extend(sockets.peers.iter_mut().map(|peer| (direction, peer)));
        }
    }
    let wanted = peers
        .iter()
        .flat_map(|(direction, peer)| peer.traced.iter().map(|socket| client(*direction, socket)));
    let mut ends: FxHashMap<Endpoint, Vec<(&GroupKey, &Socket)>> =
        wanted.map(|client| (client, Vec::new())).collect();
    for group in observation.groups.iter().take_while(|_| !peers.is_empty()) {
        for socket in &group.sockets {
            if let Some(ends) = ends.get_mut(&client(group.key.direction, socket)) {
                ends.push((&group.key, socket));
            }
        }
    }
    for (direction, peer) in peers {
        let holders = peer.traced.iter().filter_map(|socket| {
            let mut ends = ends[&client(direction, socket)].iter();
            ends.find(|(group, end)| group.direction != direction && are_connected(socket, end))
                .map(|(group, _)| &group.owner)
        });
        let traced = peer.traced.len().try_into().unwrap_or(u32::MAX);
        let holder = most_common(holders, 1).1.pop().filter(|(_, count)| dominates(*count, traced));
        peer.holder = holder.map(|(owner, _)| owner.clone());
    }
}

/// The client's address is the same at both ends. The server's is not, behind a ClusterIP.
fn client(direction: Direction, socket: &Socket) -> Endpoint {
    if direction == Direction::Outbound { socket.local } else { socket.peer }
}

/// Of two sockets that have the same client address.
fn are_connected(a: &Socket, b: &Socket) -> bool {
    // Every network namespace has its own loopback.
    let is_reachable = a.network == b.network || !(a.local.ip.is_loopback() || b.local.ip.is_loopback());
    let are_born_together = a.age_is_exact && b.age_is_exact && a.age_ms.abs_diff(b.age_ms) <= SAME_BIRTH_MS;
    is_reachable && ((a.local, a.peer) == (b.peer, b.local) || are_born_together)
}
