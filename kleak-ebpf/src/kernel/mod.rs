//! Reading kernel structures at the offsets that the agent found.

mod socket;
mod task;
mod user;

use core::{ffi::c_void, mem::MaybeUninit};

use aya_ebpf::helpers::generated::{bpf_jiffies64, bpf_ktime_get_ns, bpf_probe_read_kernel, bpf_seq_write};
use bytemuck::Pod;
use kleak_common::{
    births::Call,
    config::{CAST_PLACEHOLDER, Config},
    field::Field,
};
pub use socket::{AF_INET, AF_INET6, IPPROTO_TCP, Socket};
pub use task::Task;
pub use user::User;

/// The agent overwrites this before loading, so every read of it has to be volatile.
#[unsafe(no_mangle)]
static CONFIG: Config = Config {
    scope: 0,
    pid_namespace: 0,
    agent: 0,
    watches_endings: 0,
    loads_directly: 0,
    captures_stacks: 0,
    offsets: [0; _],
    calls: [Call { action: 0, of_type: 0 }; _],
};

#[inline(always)]
fn setting<T: Copy>(place: &'static T) -> T {
    // SAFETY: a reference is valid to read.
    unsafe { core::ptr::read_volatile(place) }
}

#[inline(always)]
pub fn offset(field: Field) -> usize {
    setting(&CONFIG.offsets[field as usize]).into()
}

/// For an optional member that is not the first of its structure.
#[inline(always)]
pub fn has_member(field: Field) -> bool {
    offset(field) != 0
}

#[inline(always)]
pub fn watches_endings() -> bool {
    setting(&CONFIG.watches_endings) != 0
}

/// Whether a read of an [`Untyped`] is a plain load.
#[inline(always)]
pub fn loads_directly() -> bool {
    setting(&CONFIG.loads_directly) != 0
}

#[inline(always)]
pub fn captures_stacks() -> bool {
    setting(&CONFIG.captures_stacks) != 0
}

/// What the system call with this number does to descriptors.
#[inline(always)]
pub fn system_call(number: u64) -> Option<Call> {
    let call = CONFIG.calls.get(number as usize)?;
    Some(Call { action: setting(&call.action), of_type: setting(&call.of_type) })
}

/// The cgroup whose subtree is in scope, or 0.
#[inline(always)]
pub fn scope() -> u64 {
    setting(&CONFIG.scope)
}

#[inline(always)]
pub fn is_agent(pid: u32) -> bool {
    setting(&CONFIG.agent) == u64::from(pid)
}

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

/// An address as a plain number. The verifier allows no arithmetic on a pointer, but a byte swap makes it forget that it had one.
#[inline(always)]
pub fn number(address: usize) -> u64 {
    core::hint::black_box((address as u64).swap_bytes()).swap_bytes()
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

/// The address of a kernel structure. A read from a bad address gives zero.
pub trait Object: Copy {
    fn address(self) -> usize;

    fn read_at<T: Pod>(self, offset: usize) -> T;

    #[inline(always)]
    fn read<T: Pod>(self, field: Field) -> T {
        self.read_at(offset(field))
    }
}

/// A pointer whose type the verifier knows. A read is one instruction, and has to stay within that type.
#[derive(Clone, Copy)]
pub struct Typed(pub usize);

impl Object for Typed {
    #[inline(always)]
    fn address(self) -> usize {
        self.0
    }

    #[inline(always)]
    fn read_at<T: Pod>(self, offset: usize) -> T {
        // SAFETY: the verifier checks the access against the kernel's BTF, and the kernel catches faults.
        unsafe { core::ptr::read_volatile((self.0 + offset) as *const T) }
    }
}

impl Typed {
    #[inline(always)]
    pub fn follow(self, field: Field) -> Self {
        Self(self.read(field))
    }
}

/// Any other pointer. A read is a helper call, or from Linux 6.17 a plain load, which can overlap with others.
#[derive(Clone, Copy)]
pub struct Untyped(pub usize);

impl Object for Untyped {
    #[inline(always)]
    fn address(self) -> usize {
        self.0
    }

    #[inline(always)]
    fn read_at<T: Pod>(self, offset: usize) -> T {
        if size_of::<T>() == align_of::<T>() && loads_directly() {
            // SAFETY: the agent has linked `bpf_rdonly_cast` here. With the type 0 it allows any read, and the kernel
            // catches faults.
            return unsafe {
                let cast: extern "C" fn(usize, u32) -> *const T =
                    core::mem::transmute(CAST_PLACEHOLDER as usize);
                core::ptr::read_volatile(cast(self.0 + offset, 0))
            };
        }
        let mut value = MaybeUninit::<T>::uninit();
        // SAFETY: the helper checks the address and fills `value` either way, and any bytes are a valid `Pod`.
        unsafe {
            bpf_probe_read_kernel(
                value.as_mut_ptr().cast(),
                size_of::<T>() as u32,
                (self.0 + offset) as *const _,
            );
            value.assume_init()
        }
    }
}

impl Untyped {
    /// The pointer in `field` of `object`, without the type that the verifier may have known.
    #[inline(always)]
    pub fn behind(object: impl Object, field: Field) -> Self {
        Self(Self(object.address()).read(field))
    }

    /// A hook's argument. The verifier takes some that can be null for never null, and would drop the check.
    #[inline(always)]
    pub fn argument(context: &impl aya_ebpf::EbpfContext, index: usize) -> Self {
        Self(Self(context.as_ptr() as usize).read_at(index * size_of::<u64>()))
    }
}
