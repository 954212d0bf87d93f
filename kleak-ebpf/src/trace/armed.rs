//! The processes that the agent has armed.

use aya_ebpf::{bindings::BPF_F_NO_PREALLOC, macros::map, maps::HashMap};
use kleak_common::{
    maps::Holder,
    trace::{Armed, MAX_ARMED},
};

use crate::maps::value;

/// By pid.
#[map]
static ARMED: HashMap<u32, Armed> = HashMap::with_max_entries(MAX_ARMED, BPF_F_NO_PREALLOC);

#[inline(always)]
pub fn armed(holder: &Holder) -> Option<&'static mut Armed> {
    value(ARMED.get_ptr_mut(holder.pid)).filter(|armed| armed.start == holder.start)
}
