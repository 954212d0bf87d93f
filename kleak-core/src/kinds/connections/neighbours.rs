//! What the other processes of a pod say about one process's sockets.

use std::cell::OnceCell;

use rustc_hash::FxHashMap;

use crate::observation::{Destination, Observation, Owner, Socket, SocketState};

/// As [`Owner::tenant`] gives it.
type Pod<'a> = [&'a str; 3];

pub struct Neighbours<'a> {
    pub observation: &'a Observation,
    /// The pid that listens on each port of each pod. Most censuses never need it.
    listeners: OnceCell<FxHashMap<(Pod<'a>, u16), u32>>,
}

impl<'a> Neighbours<'a> {
    pub fn new(observation: &'a Observation) -> Self {
        Self { observation, listeners: OnceCell::new() }
    }

    /// Whether this outbound socket leads to another live process in its owner's pod.
    pub fn serve(&self, owner: &Owner, socket: &Socket) -> bool {
        let listeners = || {
            let groups = self.observation.groups.iter();
            let listeners = groups.filter_map(|group| match (&group.key.destination, group.listener) {
                (Destination::Port(port), Some((pid, _))) => Some(((group.key.owner.tenant(), *port), pid)),
                _ => None,
            });
            listeners.collect()
        };
        is_local(socket)
            && socket.state == SocketState::Established
            && self
                .listeners
                .get_or_init(listeners)
                .get(&(owner.tenant(), socket.peer.port))
                .is_some_and(|pid| *pid != socket.pid)
    }
}

/// Whether both ends are in one network namespace.
pub fn is_local(socket: &Socket) -> bool {
    socket.peer.ip.is_loopback() || socket.peer.ip == socket.local.ip
}
