//! Reading kernel structures at the offsets that the agent found.

mod config;
mod object;
mod socket;
mod task;
mod user;

use core::ffi::c_void;

use aya_ebpf::helpers::generated::{bpf_jiffies64, bpf_ktime_get_ns, bpf_seq_write};
use bytemuck::Pod;
pub use config::{
    captures_stacks, has_member, is_agent, loads_directly, offset, scope, system_call, watches_endings,
};
pub use object::{Object, Typed, Untyped, number};
pub use socket::{AF_INET, AF_INET6, IPPROTO_TCP, Socket};
pub use task::Task;
pub use user::User;

#[inline(always)]
pub fn jiffies() -> u64 {
    // SAFETY: the helper takes no argument.
    unsafe { bpf_jiffies64() }
}

/// The clock of `tcp_mstamp` and `retrans_stamp`.
#[inline(always)]
pub fn monotonic_ms() -> u64 {
    // SAFETY: the helper takes no argument.
    unsafe { bpf_ktime_get_ns() / 1_000_000 }
}

/// The `struct seq_file` that the census writes to.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Output(*mut c_void);

impl Output {
    #[inline(always)]
    pub fn write<T: Pod>(self, entry: &T) {
        // SAFETY: the verifier checks the file, and `entry` has the size given.
        unsafe { bpf_seq_write(self.0.cast(), core::ptr::from_ref(entry).cast(), size_of::<T>() as u32) };
    }
}
