//! What is known of sockets whose birth the probes did not see: a lower bound on their age, or what an earlier run saw.

use kleak_core::observation::Socket;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// One socket in the state file: its inode, its birth in milliseconds since boot, whether that is exact, and its
/// peer's port, which the kernel erases when a connect is refused. A tuple, since names would be most of its size.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Birth(u32, u64, bool, u16);

impl Birth {
    pub fn inode(self) -> u32 {
        self.0
    }

    pub fn of(socket: &Socket, now_ms: u64) -> Self {
        Self(socket.inode, now_ms.saturating_sub(socket.age_ms), socket.age_is_exact, socket.peer.port)
    }
}

#[derive(Clone, Copy)]
struct Known {
    /// The latest that it can have been born.
    born_ms: u64,
    peer_port: u16,
    is_exact: bool,
}

/// What is known of the age of each sampled socket, by inode.
#[derive(Default)]
pub struct Ages(FxHashMap<u32, Known>);

impl FromIterator<Birth> for Ages {
    fn from_iter<I: IntoIterator<Item = Birth>>(births: I) -> Self {
        let known =
            |Birth(inode, born_ms, is_exact, peer_port)| (inode, Known { born_ms, peer_port, is_exact });
        Self(births.into_iter().map(known).collect())
    }
}

impl Ages {
    /// Adds what is known to a socket whose age is only the time for which it has been silent.
    pub fn complete(&self, socket: &mut Socket, now_ms: u64) {
        let Some(known) = self.0.get(&socket.inode) else { return };
        (socket.age_ms, socket.age_is_exact) = (now_ms.saturating_sub(known.born_ms), known.is_exact);
        if socket.peer.port == 0 && !socket.peer.ip.is_unspecified() {
            socket.peer.port = known.peer_port;
        }
    }

    /// Remembers those of a census's sockets whose birth the kernel will not tell, and forgets all others.
    pub fn keep<'a>(&mut self, sockets: impl Iterator<Item = &'a Socket>, now_ms: u64) {
        let untold = sockets.filter(|socket| !socket.age_is_exact || self.0.contains_key(&socket.inode));
        *self = untold.map(|socket| Birth::of(socket, now_ms)).collect();
    }
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;
    use kleak_common::census::SocketEntry;

    use super::{super::decode, *};

    /// The age, its exactness and the port of a socket that the kernel shows as `silent_ms` old and with no port.
    fn look(ages: &mut Ages, silent_ms: u64, now_ms: u64) -> (u64, bool, u16) {
        let entry = SocketEntry { inode: 7, peer: [0, 0, 0, 1], ..SocketEntry::zeroed() };
        let (_, mut socket) = decode::socket(&entry, 1, now_ms, 0, decode::Jiffy::of_running_kernel());
        socket.age_ms = silent_ms;
        ages.complete(&mut socket, now_ms);
        ages.keep([&socket].into_iter(), now_ms);
        (socket.age_ms, socket.age_is_exact, socket.peer.port)
    }

    #[test]
    fn an_old_socket_keeps_ageing_while_it_is_busy_and_is_forgotten_once_gone() {
        let mut ages = Ages::default();
        assert_eq!(look(&mut ages, 4_000, 100_000), (4_000, false, 0));
        assert_eq!(look(&mut ages, 0, 110_000), (14_000, false, 0));
        ages.keep([].into_iter(), 120_000);
        assert_eq!(look(&mut ages, 0, 130_000), (0, false, 0));
    }

    #[test]
    fn a_socket_keeps_the_birth_and_the_port_that_an_earlier_run_saw() {
        let mut ages = Ages::from_iter([Birth(7, 20_000, true, 5432), Birth(8, 0, true, 80)]);
        assert_eq!(look(&mut ages, 0, 100_000), (80_000, true, 5432));
        assert_eq!(ages.0.len(), 1);
    }
}
