//! Pointers to kernel structures, and how each sort is read.

use core::mem::MaybeUninit;

use aya_ebpf::helpers::generated::bpf_probe_read_kernel;
use bytemuck::Pod;
use kleak_common::{config::CAST_PLACEHOLDER, field::Field};

use super::config::{loads_directly, offset};

/// An address as a plain number. The verifier allows no arithmetic on a pointer, but a byte swap makes it forget that it had one.
#[inline(always)]
pub fn number(address: usize) -> u64 {
    core::hint::black_box((address as u64).swap_bytes()).swap_bytes()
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
