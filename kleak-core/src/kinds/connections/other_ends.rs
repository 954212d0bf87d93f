//! Finds who holds the other end of a connection, where that is on this node too.

use std::{cell::LazyCell, collections::BTreeSet, sync::Arc};

use rustc_hash::FxHashMap;

use super::ends::Ends;
use crate::{
    findings::candidate::Candidate,
    observation::{Direction, Endpoint, Group, GroupKey, Observation, Owner, Socket},
    ranking::dominant,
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
        .flat_map(|(direction, peer)| peer.traced.iter().map(|socket| Ends::of(*direction, socket).client));
    let mut ends: FxHashMap<Endpoint, Vec<(&GroupKey, &Socket)>> =
        wanted.map(|client| (client, Vec::new())).collect();
    for group in observation.groups.iter().take_while(|_| !peers.is_empty()) {
        for socket in &group.sockets {
            if let Some(ends) = ends.get_mut(&Ends::of(group.key.direction, socket).client) {
                ends.push((&group.key, socket));
            }
        }
    }
    let sampled = LazyCell::new(|| holders_by_route(observation));
    for (direction, peer) in peers {
        let holders = peer.traced.iter().filter_map(|socket| {
            let mut ends = ends[&Ends::of(direction, socket).client].iter();
            let end = ends.find(|(group, end)| group.direction != direction && are_connected(socket, end));
            end.map(|(group, _)| &group.owner)
                .or_else(|| *sampled.get(&(opposite(direction), route(direction, socket)))?)
        });
        let traced = peer.traced.len().try_into().unwrap_or(u32::MAX);
        peer.holder = dominant(holders.map(|owner| (owner, 1)), traced).cloned();
    }
}

/// The inbound group on this node that has the other ends of these outbound sockets, and its pids, the listener first.
pub fn server_of<'a, 'b>(
    observation: &'a Observation,
    sockets: impl Iterator<Item = &'b Socket>,
) -> Option<(&'a Group, Vec<u32>)> {
    let by_client: FxHashMap<_, _> = sockets.map(|socket| (socket.local, socket)).collect();
    let is_other_end =
        |end: &&Socket| by_client.get(&end.peer).is_some_and(|socket| are_connected(socket, end));
    let inbound = observation.groups.iter().filter(|group| group.key.direction == Direction::Inbound);
    let server = inbound
        .map(|group| (group.sockets.iter().filter(is_other_end).count(), group))
        .max_by_key(|(ends, _)| *ends);
    let (_, server) = server.filter(|(ends, _)| *ends > 0)?;
    let listener = server.listener.map(|(pid, _)| pid);
    let holders: BTreeSet<_> =
        server.sockets.iter().map(|it| it.pid).filter(|pid| Some(*pid) != listener).collect();
    Some((server, listener.into_iter().chain(holders).collect()))
}

/// The ends without the client's port, and the network namespace for loopback, of which each has its own.
type Route = (Ends, Option<u32>);

fn route(direction: Direction, socket: &Socket) -> Route {
    let ends = Ends::of(direction, socket).without_client_port();
    (ends, ends.server.ip.is_loopback().then_some(socket.network))
}

/// A sample seldom has both ends of one connection. This gives the one owner, if there is only one, that holds sampled
/// sockets in each direction on each route.
fn holders_by_route(observation: &Observation) -> FxHashMap<(Direction, Route), Option<&Arc<Owner>>> {
    let mut holders = FxHashMap::default();
    for group in &observation.groups {
        let GroupKey { owner, direction, .. } = &group.key;
        for socket in group.sockets.iter().filter(|socket| socket.weight > 1) {
            let holder = holders.entry((*direction, route(*direction, socket))).or_insert(Some(owner));
            *holder = holder.filter(|known| *known == owner);
        }
    }
    holders
}

fn opposite(direction: Direction) -> Direction {
    match direction {
        Direction::Outbound => Direction::Inbound,
        Direction::Inbound => Direction::Outbound,
    }
}

/// Whether two sockets with the same client address are the ends of one connection. Behind a `ClusterIP` their server
/// addresses differ, so there they must have been born together.
fn are_connected(a: &Socket, b: &Socket) -> bool {
    // Every network namespace has its own loopback.
    let is_reachable = a.network == b.network || !(a.local.ip.is_loopback() || b.local.ip.is_loopback());
    let are_born_together = a.age_is_exact && b.age_is_exact && a.age_ms.abs_diff(b.age_ms) <= SAME_BIRTH_MS;
    is_reachable && ((a.local, a.peer) == (b.peer, b.local) || are_born_together)
}
