//! One socket at one census, with all that is known of it.

use rustc_hash::FxHashSet;

use super::{traffic::Activity, usage::Usage};
use crate::{
    growth::{Clock, UNUSED_AFTER, Windows},
    observation::{Direction, Event, Group, GroupKey, Observation, Socket, SocketState, Speaker},
};

#[derive(Clone, Copy, Debug)]
pub struct Held<'a> {
    pub socket: &'a Socket,
    pub group: &'a GroupKey,
    pub usage: Usage,
    pub activity: Activity,
    /// It looks like one half of a relayed session, whose other half goes in the other direction.
    pub has_twin: bool,
    /// An inbound socket whose client is this process itself, as in a test with its own server.
    pub is_from_itself: bool,
    /// For how long no socket to its peer has been used. It is set only if its opener has not dialled that peer again.
    pub peer_unused: Option<Windows>,
}

impl<'a> Held<'a> {
    /// The sockets of these groups, sorted by inode, each with its usage brought up to date. `known` is their usage at
    /// the previous census, in the same order, so that both lists are read once from front to back.
    pub fn recognise(clock: &Clock, seen: &Observation, groups: &[&'a Group], known: &[Usage]) -> Vec<Self> {
        let mut sockets = Vec::with_capacity(groups.iter().map(|group| group.sockets.len()).sum());
        for &group in groups {
            let openers = group.events.iter().filter(|(_, events)| events[Event::Opened] > 0);
            let openers: FxHashSet<u32> = openers.map(|(id, _)| id.pid).collect();
            // Connects that hang are `unanswered`, and no leak.
            let open = group.sockets.iter().filter(|socket| socket.state != SocketState::SynSent);
            sockets
                .extend(open.map(|socket| (socket.inode, openers.contains(&socket.pid), socket, &group.key)));
        }
        sockets.sort_unstable_by_key(|(inode, ..)| *inode);
        let mut known = known.iter().peekable();
        let held = sockets.into_iter().map(|(inode, has_opened, socket, group)| {
            while known.next_if(|usage| usage.inode < inode).is_some() {}
            let (mut usage, activity) = match known.peek() {
                Some(usage) if usage.inode == inode => usage.update(socket, group.direction, clock),
                _ => (Usage::first_seen(socket, group.direction, clock), Activity::default()),
            };
            // This is checked at every census, since a socket can be seen one census before the event of its opening.
            usage.is_own |= has_opened;
            // A worker's one connection is its pool only while a parent can still give it work or stop it.
            usage.is_own &= !seen.processes.get(&socket.pid).is_some_and(|(_, it)| it.is_orphan);
            Self { socket, group, usage, activity, has_twin: false, is_from_itself: false, peer_unused: None }
        });
        held.collect()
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

    /// An outbound socket whose server has yet to answer.
    pub fn awaits_server(&self) -> bool {
        !self.is_inbound() && self.usage.last_word == Some(Speaker::Us) && !self.socket.state.has_ended()
    }

    /// An inbound socket whose request the process has read and not answered. Its client may have given up since.
    pub fn has_waiting_request(&self) -> bool {
        self.is_inbound()
            && self.usage.last_word == Some(Speaker::Peer)
            && self.usage.has_request
            && self.socket.unread == 0
    }

    /// An inbound socket that its client, another process, has not ended.
    pub fn has_live_client(&self) -> bool {
        self.is_inbound()
            && !self.is_from_itself
            && matches!(self.socket.state, SocketState::Established | SocketState::FinWait)
    }

    pub fn is_inbound(&self) -> bool {
        self.group.direction == Direction::Inbound
    }

    /// The process that could have reused it. Inherited sockets, and those of orphans, count as one unknown opener's.
    pub fn opener(&self) -> Option<u32> {
        self.usage.is_own.then_some(self.socket.pid)
    }
}
