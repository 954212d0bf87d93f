//! Whether an unused socket was left behind, going by what else its process or its client has opened.

use rustc_hash::FxHashMap;

use super::{
    held::Held,
    neighbours::{self, Neighbours},
    twins,
};
use crate::{
    growth::{Clock, UNUSED_AFTER, Windows},
    observation::{Endpoint, Socket},
};

/// A client with a minimum pool may open a few more later, such as one that monitors the server.
const LATE_DIALS: u32 = 4;

/// Marks all the sockets of one owner.
pub fn mark(sockets: &mut [&mut Held], clock: &Clock, neighbours: &Neighbours) {
    twins::mark(sockets);
    let dials = Dials::of(sockets, clock);
    for held in sockets {
        held.usage.is_stranded = held.is_unused()
            && if held.is_inbound() {
                // A relayed half-close is left to its outbound twin.
                if held.socket.state.has_ended() {
                    !held.has_twin
                } else {
                    !held.is_from_itself && dials.client_has_left(held)
                }
            } else {
                dials.has_passed_over(held, neighbours)
            };
    }
}

/// When each opener last dialled, and what it held then.
#[derive(Default)]
struct Dials {
    peers: FxHashMap<PeerKey, Peer>,
    /// The age of each opener's newest socket.
    latest: FxHashMap<Option<u32>, Windows>,
}

/// An opener and the address that it dialled, or a client's address with the port that it came to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum PeerKey {
    Server(Option<u32>, Endpoint),
    Client(Endpoint),
}

impl PeerKey {
    fn of(held: &Held) -> Self {
        let Socket { peer, local, .. } = held.socket;
        if held.is_inbound() {
            Self::Client(Endpoint { port: local.port, ..*peer })
        } else {
            Self::Server(held.opener(), *peer)
        }
    }
}

/// The sockets to or from one peer.
struct Peer {
    sockets: u32,
    newest: Windows,
    least_unused: Windows,
    most_unused: Windows,
    /// For a client: how many it opened while an older one was unused.
    late_dials: u32,
}

impl Dials {
    fn of(sockets: &[&mut Held], clock: &Clock) -> Self {
        let mut dials = Self::default();
        // Most owners have no unused socket, and then nothing is looked up.
        let is_needed = sockets.iter().any(|held| held.is_unused());
        for held in
            sockets.iter().filter(|held| is_needed && !(held.is_inbound() && held.socket.state.has_ended()))
        {
            let (age, unused) = (clock.windows_in(held.socket.age_ms), held.usage.unused);
            let first =
                Peer { sockets: 0, newest: age, least_unused: unused, most_unused: unused, late_dials: 0 };
            let peer = dials.peers.entry(PeerKey::of(held)).or_insert(first);
            peer.sockets += 1;
            peer.newest = peer.newest.min(age);
            (peer.least_unused, peer.most_unused) =
                (peer.least_unused.min(unused), peer.most_unused.max(unused));
        }
        for held in
            sockets.iter().filter(|held| is_needed && held.is_inbound() && !held.socket.state.has_ended())
        {
            dials.peers.entry(PeerKey::of(held)).and_modify(|client| {
                let is_late = client.most_unused - clock.windows_in(held.socket.age_ms) >= UNUSED_AFTER;
                client.late_dials += u32::from(is_late) * held.socket.weight;
            });
        }
        for (key, peer) in &dials.peers {
            let PeerKey::Server(opener, _) = key else { continue };
            let latest = dials.latest.entry(*opener).or_insert(peer.newest);
            *latest = latest.min(peer.newest);
        }
        dials
    }

    /// A pool uses what it has before it opens more, and keeps using a peer that it has a pool for. So the unused
    /// sockets to a peer are stranded once their opener has dialled it again while one of them was unused, or has
    /// left them all and dialled elsewhere. One socket to a peer shows neither: it may be kept for the next visit.
    fn has_passed_over(&self, held: &mut Held, neighbours: &Neighbours) -> bool {
        let peer = &self.peers[&PeerKey::of(held)];
        let dialled_again = peer.most_unused - peer.newest >= UNUSED_AFTER;
        let moved_on = peer.least_unused >= UNUSED_AFTER
            && self.latest[&held.opener()] < peer.least_unused.min(peer.newest);
        held.peer_unused = Some(peer.least_unused).filter(|_| !dialled_again);
        // A process that starts ever more local servers keeps a few quiet connections to each for as long as it lives.
        peer.sockets > 1 && (dialled_again || moved_on && !neighbours.serve(&held.group.owner, held.socket))
    }

    /// A server dials nothing, so it judges its client in the same way. The spares of a client's minimum pool are not
    /// stranded while one of that pool is in use, nor are the few that a process in the same pod opened at once.
    fn client_has_left(&self, held: &Held) -> bool {
        let client = &self.peers[&PeerKey::of(held)];
        client.late_dials >= LATE_DIALS
            || client.least_unused >= UNUSED_AFTER && !neighbours::is_local(held.socket)
    }
}
