//! Finds who holds the other end of a connection, where that is on this node too.

use std::{cell::LazyCell, sync::Arc};

use rustc_hash::FxHashMap;

use super::{
    candidate::Candidate,
    sockets::{dominates, most_common},
};
use crate::{
    naming::{GroupKey, Owner},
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
    let sampled = LazyCell::new(|| holders_by_route(observation));
    for (direction, peer) in peers {
        let holders = peer.traced.iter().filter_map(|socket| {
            let mut ends = ends[&client(direction, socket)].iter();
            let end = ends.find(|(group, end)| group.direction != direction && are_connected(socket, end));
            end.map(|(group, _)| &group.owner)
                .or_else(|| *sampled.get(&(direction == Direction::Inbound, route(direction, socket)))?)
        });
        let traced = peer.traced.len().try_into().unwrap_or(u32::MAX);
        let holder = most_common(holders, 1).1.pop().filter(|(_, count)| dominates(*count, traced));
        peer.holder = holder.map(|(owner, _)| owner.clone());
    }
}

/// The client's address without its port, the server's, and the network namespace if that is needed to tell.
type Route = (Endpoint, Endpoint, u32);

fn route(direction: Direction, socket: &Socket) -> Route {
    let server = if direction == Direction::Outbound { socket.peer } else { socket.local };
    (
        Endpoint { port: 0, ..client(direction, socket) },
        server,
        if server.ip.is_loopback() { socket.network } else { 0 },
    )
}

/// A sample seldom has both ends of one connection. This gives the one owner, if there is only one, that holds sampled
/// sockets on each route, by whether they are outbound.
fn holders_by_route(observation: &Observation) -> FxHashMap<(bool, Route), Option<&Arc<Owner>>> {
    let mut holders = FxHashMap::default();
    for group in &observation.groups {
        let GroupKey { owner, direction, .. } = &group.key;
        for socket in group.sockets.iter().filter(|socket| socket.weight > 1) {
            let key = (*direction == Direction::Outbound, route(*direction, socket));
            let holder = holders.entry(key).or_insert(Some(owner));
            *holder = holder.filter(|known| *known == owner);
        }
    }
    holders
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
