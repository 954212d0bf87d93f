//! Pairs the two halves of a relayed session, and finds the connections that a process has made to itself.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{ends::Ends, held::Held};
use crate::observation::SocketState;

/// Marks all the sockets of one owner.
pub fn mark(sockets: &mut [&mut Held]) {
    if sockets.iter().any(|held| held.is_inbound()) && !sockets.iter().all(|held| held.is_inbound()) {
        let is_sample = sockets.iter().any(|held| held.socket.weight > 1);
        mark_own_clients(sockets, is_sample);
        // Only a process with clients other than itself can be a relay.
        if sockets.iter().any(|held| held.is_inbound() && !held.is_from_itself) {
            sockets.sort_by_key(|held| (std::cmp::Reverse(held.socket.age_ms), !held.is_inbound()));
            if is_sample { mark_likely_twins(sockets) } else { mark_twins(sockets) }
        }
    }
}

/// A sample seldom has both ends of one connection, so there the client's port is not compared. The connections from one
/// address are then the owner's own if it has dialled at least half as many from there.
fn mark_own_clients(sockets: &mut [&mut Held], is_sample: bool) {
    let ports: FxHashSet<u16> =
        sockets.iter().filter(|held| held.is_inbound()).map(|held| held.socket.local.port).collect();
    let route = |held: &Held| {
        let ends = Ends::of(held.group.direction, held.socket);
        if is_sample { ends.without_client_port() } else { ends }
    };
    // How many it has dialled, and how many accepted.
    let mut routes: FxHashMap<_, [u32; 2]> = FxHashMap::default();
    for held in sockets.iter().filter(|held| !held.is_inbound() && ports.contains(&held.socket.peer.port)) {
        routes.entry(route(held)).or_default()[0] += held.socket.weight;
    }
    if routes.is_empty() {
        return;
    }
    for held in sockets.iter().filter(|held| held.is_inbound()) {
        routes.entry(route(held)).and_modify(|counts| counts[1] += held.socket.weight);
    }
    for held in sockets.iter_mut().filter(|held| held.is_inbound()) {
        held.is_from_itself =
            routes.get(&route(held)).is_some_and(|[dialled, accepted]| 2 * dialled >= *accepted);
    }
}

/// A relay dials right after it accepts, and passes on a FIN from either side. So each outbound socket is paired
/// with the latest unpaired inbound one before it whose state fits. The oldest come first.
fn mark_twins(sockets: &mut [&mut Held]) {
    let mut unpaired: [Vec<usize>; SocketState::ALL.len()] = Default::default();
    for index in 0..sockets.len() {
        let held = &sockets[index];
        if held.is_inbound() && !held.is_from_itself {
            unpaired[held.socket.state as usize].push(index);
        } else if let Some(twin) = twin_state(held).and_then(|state| unpaired[state as usize].pop()) {
            (sockets[twin].has_twin, sockets[index].has_twin) = (true, true);
        }
    }
}

/// A sample seldom holds both twins, so they are matched by number. Going from the youngest to the oldest, a socket
/// has a twin as long as the other direction has as many sockets of that age or less.
fn mark_likely_twins(sockets: &mut [&mut Held]) {
    let index = |is_inbound: bool, state: SocketState| 2 * state as usize + usize::from(is_inbound);
    let mut unpaired = [0; 2 * SocketState::ALL.len()];
    let candidates = || sockets.iter().filter(|held| !held.is_from_itself);
    candidates().for_each(|held| unpaired[index(held.is_inbound(), held.socket.state)] += held.socket.weight);
    // Each side starts with a quarter in hand, since two samples of a few dozen can differ by that much.
    unpaired = unpaired.map(|all| all / 4);
    for held in sockets.iter_mut().rev() {
        let Some(state) = twin_state(held) else { continue };
        unpaired[index(held.is_inbound(), held.socket.state)] += held.socket.weight;
        let others = &mut unpaired[index(!held.is_inbound(), state)];
        if *others >= held.socket.weight {
            (held.has_twin, *others) = (true, *others - held.socket.weight);
        }
    }
}

/// The state that the other half of its session would be in.
fn twin_state(held: &Held) -> Option<SocketState> {
    match held.socket.state {
        _ if held.is_from_itself => None,
        SocketState::Established => Some(SocketState::Established),
        SocketState::CloseWait => Some(SocketState::FinWait),
        SocketState::FinWait => Some(SocketState::CloseWait),
        SocketState::SynSent | SocketState::Dead => None,
    }
}
