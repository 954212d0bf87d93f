//! Which code opened and last used each socket of an armed process, by the address of the socket.

use aya_ebpf::{
    bindings::{BPF_ANY, BPF_F_NO_PREALLOC},
    macros::map,
    maps::HashMap,
};
use kleak_common::trace::{MAX_TRACES, Trace};

use super::value;
use crate::kernel::{Object, Socket};

#[map]
static TRACES: HashMap<u64, Trace> = HashMap::with_max_entries(MAX_TRACES, BPF_F_NO_PREALLOC);

#[inline(always)]
pub fn get(socket: Socket<impl Object>) -> Option<&'static mut Trace> {
    value(TRACES.get_ptr_mut(socket.id()))
}

/// Replaces any earlier trace. `None` if the map is full.
#[inline(always)]
pub fn insert(socket: Socket<impl Object>, trace: &Trace) -> Option<()> {
    TRACES.insert(socket.id(), trace, BPF_ANY.into()).ok()
}

/// `None` if the socket had no trace.
#[inline(always)]
pub fn remove(socket: Socket<impl Object>) -> Option<()> {
    TRACES.remove(socket.id()).ok()
}
