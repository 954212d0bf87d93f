//! One socket at one census, with all that is known of it.

use super::{traffic::Activity, usage::Usage};
use crate::{
    growth::{UNUSED_AFTER, Windows},
    observation::{Direction, GroupKey, Socket, SocketState, Speaker},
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
    pub fn new(socket: &'a Socket, group: &'a GroupKey, usage: Usage, activity: Activity) -> Self {
        Self { socket, group, usage, activity, has_twin: false, is_from_itself: false, peer_unused: None }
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
