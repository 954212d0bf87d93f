//! Who listens where.
//!
//! An accepted socket is born while a packet is processed, in some unrelated task. It inherits its listener's
//! cgroup, network namespace and port, and these lead to the listener's process.

use aya_ebpf::{macros::map, maps::LruHashMap};
use kleak_common::{field::Field, maps::Holder};

use super::value;
use crate::kernel::{Object, Socket};

#[repr(C)]
struct Key {
    cgroup: u64,
    net: u64,
    port: u64,
}

/// Each census renews the live entries, and the rest age out.
#[map]
static LISTENERS: LruHashMap<Key, Holder> = LruHashMap::with_max_entries(1 << 14, 0);

#[inline(always)]
fn key(socket: Socket<impl Object>) -> Key {
    Key {
        cgroup: socket.0.read(Field::SocketCgroup),
        net: socket.0.read(Field::Net),
        port: socket.local_port().into(),
    }
}

#[inline(always)]
pub fn remember(listener: Socket<impl Object>, holder: &Holder) {
    // An LRU map always has room.
    let _ = LISTENERS.insert(key(listener), holder, 0);
}

/// For a listener that is out of scope. Its cgroup and namespace may lie at the addresses of a deleted pod's.
#[inline(always)]
pub fn forget(listener: Socket<impl Object>) {
    // Mostly there is none.
    let _ = LISTENERS.remove(key(listener));
}

/// The process that listens on this socket's local port.
#[inline(always)]
pub fn holder(accepted: Socket<impl Object>) -> Option<&'static Holder> {
    value(LISTENERS.get_ptr_mut(key(accepted))).map(|holder| &*holder)
}
