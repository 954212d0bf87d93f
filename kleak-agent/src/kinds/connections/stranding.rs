//! What the other sockets of a process say about one: whether it was left behind, and whom it serves.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{ends::Ends, usage::Usage};
use crate::{
    growth::{Clock, UNUSED_AFTER, Windows},
    naming::GroupKey,
    snapshot::{Direction, Endpoint, Socket, SocketState},
};

/// One socket at one census, with what history knows of it.
#[derive(Clone, Copy, Debug)]
pub struct Held<'a> {
    pub socket: &'a Socket,
    pub group: &'a GroupKey,
    pub usage: Usage,
    /// It looks like one half of a relayed session, whose other half goes in the other direction.
    pub has_twin: bool,
    /// An inbound socket whose client is this process itself, as in a test with its own server.
    pub is_from_itself: bool,
    /// Where it is stranded only because its opener has left its peer: for how long none to that peer has been used.
    pub peer_unused: Option<Windows>,
}

impl<'a> Held<'a> {
    pub fn new(socket: &'a Socket, group: &'a GroupKey, usage: Usage) -> Self {
        Self { socket, group, usage, has_twin: false, is_from_itself: false, peer_unused: None }
    }

    /// How many sockets these stand for.
    pub fn count<'b>(held: impl IntoIterator<Item = &'b Self>) -> u32
    where
        'a: 'b,
    {
        Socket::count(held.into_iter().map(|held| held.socket))
    }

    pub fn is_unused(&self) -> bool {
        self.usage.unused >= UNUSED_AFTER
    }

    /// An inbound socket that its client, another process, has not ended.
    pub fn has_live_client(&self) -> bool {
        self.is_inbound()
            && !self.is_from_itself
            && matches!(self.socket.state, SocketState::Established | SocketState::FinWait)
    }

    fn is_inbound(&self) -> bool {
        self.group.direction == Direction::Inbound
    }

    /// The process that could have reused it. Inherited sockets count as one unknown opener's.
    fn opener(&self) -> Option<u32> {
        self.usage.is_own.then_some(self.socket.pid)
    }
}

/// Marks all the sockets of one owner.
pub fn mark(sockets: &mut [&mut Held], clock: &Clock) {
    if sockets.iter().any(|held| held.is_inbound()) && !sockets.iter().all(|held| held.is_inbound()) {
        let is_sample = sockets.iter().any(|held| held.socket.weight > 1);
        mark_own_clients(sockets, is_sample);
        sockets.sort_by_key(|held| (std::cmp::Reverse(held.socket.age_ms), !held.is_inbound()));
        if is_sample { mark_likely_twins(sockets) } else { mark_twins(sockets) }
    }
    let dials = Dials::of(sockets, clock);
    for held in sockets {
        held.usage.is_stranded = held.is_unused()
            && if held.is_inbound() {
                // A server opens nothing, so silence is enough. A relayed half-close is left to its outbound twin.
                if held.socket.state.has_ended() { !held.has_twin } else { !held.is_from_itself }
            } else {
                dials.has_passed_over(held)
            };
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

/// In a sample, the twin itself is mostly missing. So from the youngest back, a socket has one as long as the other
/// direction has as many of that age or less.
fn mark_likely_twins(sockets: &mut [&mut Held]) {
    let index = |is_inbound: bool, state: SocketState| 2 * state as usize + usize::from(is_inbound);
    let mut unpaired = [0; 2 * SocketState::ALL.len()];
    let candidates = || sockets.iter().filter(|held| !held.is_from_itself);
    candidates().for_each(|held| unpaired[index(held.is_inbound(), held.socket.state)] += held.socket.weight);
    // Two samples of a few dozen from the same ages are rarely further apart than a quarter.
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

/// When each opener last dialled, and what it held then.
#[derive(Default)]
struct Dials {
    peers: FxHashMap<(Option<u32>, Endpoint), Peer>,
    /// The age of each opener's newest socket.
    latest: FxHashMap<Option<u32>, Windows>,
}

/// The sockets of one opener to one address.
struct Peer {
    sockets: u32,
    newest: Windows,
    least_unused: Windows,
    most_unused: Windows,
}

impl Dials {
    fn of(sockets: &[&mut Held], clock: &Clock) -> Self {
        let mut dials = Self::default();
        for held in sockets.iter().filter(|held| !held.is_inbound()) {
            let (age, unused) = (clock.windows_in(held.socket.age_ms), held.usage.unused);
            let first = Peer { sockets: 0, newest: age, least_unused: unused, most_unused: unused };
            let peer = dials.peers.entry((held.opener(), held.socket.peer)).or_insert(first);
            peer.sockets += 1;
            peer.newest = peer.newest.min(age);
            (peer.least_unused, peer.most_unused) =
                (peer.least_unused.min(unused), peer.most_unused.max(unused));
        }
        for ((opener, _), peer) in &dials.peers {
            let latest = dials.latest.entry(*opener).or_insert(peer.newest);
            *latest = latest.min(peer.newest);
        }
        dials
    }

    /// A pool uses what it has before it opens more, and keeps using a peer that it has a pool for. So the unused
    /// sockets to a peer are stranded once their opener has dialled it again while one of them was unused, or has
    /// left them all and dialled elsewhere. One socket to a peer shows neither: it may be kept for the next visit.
    fn has_passed_over(&self, held: &mut Held) -> bool {
        let peer = &self.peers[&(held.opener(), held.socket.peer)];
        let dialled_again = peer.most_unused - peer.newest >= UNUSED_AFTER;
        let moved_on = peer.least_unused >= UNUSED_AFTER
            && self.latest[&held.opener()] < peer.least_unused.min(peer.newest);
        held.peer_unused = Some(peer.least_unused).filter(|_| !dialled_again);
        peer.sockets > 1 && (dialled_again || moved_on)
    }
}
