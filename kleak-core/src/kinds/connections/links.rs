//! Who is connected to what at the latest census. No rule reads this: it answers who a server's clients are.

use std::{net::IpAddr, ptr};

use rustc_hash::FxHashMap;

use super::{held::Held, history::OwnerView};
use crate::observation::{Endpoint, GroupKey, SocketState};

/// The connections between one process and one peer.
#[derive(Clone, Debug)]
pub struct Link {
    pub group: GroupKey,
    pub pid: u32,
    pub client: IpAddr,
    /// For an outbound link, as it was dialled.
    pub server: Endpoint,
    /// The network namespace, without which a loopback address means nothing.
    pub network: u32,
    pub counts: Counts,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    /// Those that the peer has not ended, so that a server has them too.
    pub open: u32,
    /// Those of the open ones that have carried no request for half a window.
    pub unused: u32,
    /// Those that the peer has ended, and that are still held.
    pub ended: u32,
    /// The age of the oldest, and whether it is known exactly.
    pub oldest: (u64, bool),
}

impl Counts {
    fn of(held: &Held) -> Self {
        let (socket, is_open) =
            (held.socket, matches!(held.socket.state, SocketState::Established | SocketState::FinWait));
        Self {
            open: u32::from(is_open) * socket.weight,
            unused: u32::from(is_open && held.is_unused()) * socket.weight,
            ended: u32::from(!is_open) * socket.weight,
            oldest: (socket.age_ms, socket.age_is_exact),
        }
    }

    pub fn add(&mut self, other: Self) {
        self.open += other.open;
        self.unused += other.unused;
        self.ended += other.ended;
        self.oldest = self.oldest.max(other.oldest);
    }
}

/// Adds one owner's links. There are no more than the sample has sockets.
pub fn collect(view: &OwnerView, links: &mut Vec<Link>) {
    let (mut indexes, mut last) = (FxHashMap::default(), None);
    for held in view.populations.iter().flat_map(|population| &population.sockets) {
        let socket = held.socket;
        let (client, server) =
            if held.is_inbound() { (socket.peer.ip, socket.local) } else { (socket.local.ip, socket.peer) };
        let key = (ptr::from_ref(held.group), socket.pid, client, server);
        // Neighbouring sockets mostly have one link, which is then looked up once.
        let remembered = last.filter(|(known, _)| *known == key).map(|(_, index)| index);
        let index = remembered.unwrap_or_else(|| {
            *indexes.entry(key).or_insert_with(|| {
                let (group, counts) = (held.group.clone(), Counts::default());
                links.push(Link { group, pid: socket.pid, client, server, network: socket.network, counts });
                links.len() - 1
            })
        });
        links[index].counts.add(Counts::of(held));
        last = Some((key, index));
    }
}
