//! The processes that the agent has armed, and what else it watches in them.

use aya_ebpf::{bindings::BPF_F_NO_PREALLOC, macros::map, maps::HashMap};
use kleak_common::{
    births::{MAX_WATCHES, WatchKey, Watched},
    maps::Holder,
    trace::{Armed, MAX_ARMED},
};

use crate::maps::value;

/// By pid.
#[map]
static ARMED: HashMap<u32, Armed> = HashMap::with_max_entries(MAX_ARMED, BPF_F_NO_PREALLOC);
#[map]
static WATCHES: HashMap<WatchKey, Watched> =
    HashMap::with_max_entries(MAX_WATCHES + MAX_ARMED, BPF_F_NO_PREALLOC);

#[inline(always)]
pub fn armed(holder: &Holder) -> Option<&'static mut Armed> {
    value(ARMED.get_ptr_mut(holder.pid)).filter(|armed| armed.start == holder.start)
}

#[inline(always)]
pub fn watched(key: &WatchKey) -> Option<&'static mut Watched> {
    value(WATCHES.get_ptr_mut(key))
}
