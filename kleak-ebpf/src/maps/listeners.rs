//! Who listens where.
//!
//! An accepted socket is born while a packet is processed, in some unrelated task. It inherits its listener's
//! cgroup, network namespace and port, and these lead to the listener's process.

use aya_ebpf::{macros::map, maps::LruHashMap};
use kleak_common::{field::Field, maps::Holder};

use super::{SIZED_BY_AGENT, epoch, value};
use crate::kernel::{Object, Socket, Untyped};

/// In place of a port: the latest listener of that cgroup and namespace. Under TPROXY an accepted socket has the port
/// that its client dialled, on which nobody listens.
const ANY_PORT: u16 = 0;

/// Pid 1 listens only on behalf of other processes, so any other holder takes its listener over at once.
const INIT: u32 = 1;

#[repr(C)]
struct Key {
    cgroup: u64,
    net: u64,
    port: u64,
}

/// Several processes can hold one listener, and no hook shows which of them accepts.
#[repr(C)]
struct Listener {
    holder: Holder,
    /// The epoch in which `holder` was last seen to hold it.
    seen: u32,
    /// The pid of the latest other process that turned out to have one of its connections, or 0.
    served_by: u32,
}

/// Each census renews the live entries, and the rest age out.
#[map]
static LISTENERS: LruHashMap<Key, Listener> = LruHashMap::with_max_entries(SIZED_BY_AGENT, 0);

#[inline(always)]
fn key(socket: Socket<impl Object>, port: u16) -> Key {
    Key { cgroup: socket.0.read(Field::SocketCgroup), net: socket.0.read(Field::Net), port: port.into() }
}

#[inline(always)]
fn get(socket: Socket<impl Object>, port: u16) -> Option<&'static mut Listener> {
    value(LISTENERS.get_ptr_mut(key(socket, port)))
}

#[inline(always)]
pub fn remember(listener: Socket<impl Object>, holder: &Holder) {
    store(listener, &Listener { holder: *holder, seen: epoch(), served_by: 0 });
}

#[inline(always)]
fn store(listener: Socket<impl Object>, entry: &Listener) {
    // An LRU map always has room.
    let _ = LISTENERS.insert(key(listener, listener.local_port()), entry, 0);
    // A listener that systemd has made shares a cgroup with those of other services, so it gets no `ANY_PORT` entry.
    let cgroup = Untyped::behind(Untyped::behind(listener.0, Field::SocketCgroup), Field::CgroupNode);
    if cgroup.read::<u64>(Field::NodeId) == entry.holder.cgroup {
        let _ = LISTENERS.insert(key(listener, ANY_PORT), entry, 0);
    }
}

/// The census has found `holder` with this listener. While the earlier holder still has the listener too, `holder`
/// takes it over only if it has served one of its connections, as under socket activation.
#[inline(always)]
pub fn renew(listener: Socket<impl Object>, holder: &Holder, epoch: u32) {
    let served_by = match get(listener, listener.local_port()) {
        Some(known) if known.holder.pid == holder.pid => known.served_by,
        Some(known) if known.holder.pid == INIT => 0,
        Some(known) if known.served_by != holder.pid && epoch.wrapping_sub(known.seen) <= 1 => return,
        _ => 0,
    };
    store(listener, &Listener { holder: *holder, seen: epoch, served_by });
}

#[inline(always)]
pub fn note_server(accepted: Socket<impl Object>, pid: u32) {
    if let Some(listener) = get(accepted, accepted.local_port()) {
        listener.served_by = pid;
    }
}

/// Removes stale entries for a new listener that is out of scope. Its cgroup and namespace may reuse the addresses of
/// a deleted pod's, which would then be given its connections.
#[inline(always)]
pub fn forget(listener: Socket<impl Object>) {
    // Mostly there is none.
    let _ = LISTENERS.remove(key(listener, listener.local_port()));
    let _ = LISTENERS.remove(key(listener, ANY_PORT));
}

#[inline(always)]
pub fn has_port_of(socket: Socket<impl Object>) -> bool {
    get(socket, socket.local_port()).is_some()
}

/// The process whose listener has made this socket.
#[inline(always)]
pub fn holder(accepted: Socket<impl Object>) -> Option<&'static Holder> {
    let any = || accepted.was_accepted().then(|| get(accepted, ANY_PORT))?;
    get(accepted, accepted.local_port()).or_else(any).map(|listener| &listener.holder)
}
