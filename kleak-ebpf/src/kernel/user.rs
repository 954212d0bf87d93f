//! The memory of the running process.

use core::mem::MaybeUninit;

use aya_ebpf::helpers::generated::bpf_probe_read_user;
use bytemuck::Pod;
use kleak_common::maps::Address;

use super::socket::{AF_INET, AF_INET6};

/// An address in the running process. A read from a bad one, or from a page that is not resident, gives zero.
#[derive(Clone, Copy)]
pub struct User(pub u64);

impl User {
    /// The pointers that the walkers follow all lie between these two addresses.
    const LOWEST: u64 = 1 << 20;
    const HIGHEST: u64 = 1 << 48;

    #[inline(always)]
    pub fn read<T: Pod>(self, offset: u16) -> T {
        let mut value = MaybeUninit::<T>::uninit();
        // SAFETY: the helper checks the address and fills `value` either way, and any bytes are a valid `Pod`.
        unsafe {
            bpf_probe_read_user(
                value.as_mut_ptr().cast(),
                size_of::<T>() as u32,
                self.0.wrapping_add(offset.into()) as *const _,
            );
            value.assume_init()
        }
    }

    #[inline(always)]
    pub fn word(self, offset: u16) -> u64 {
        self.read(offset)
    }

    #[inline(always)]
    pub fn follow(self, offset: u16) -> Self {
        Self(self.word(offset))
    }

    /// The address and port of the `sockaddr_in` or `sockaddr_in6` here. The unspecified address gives none, since the
    /// kernel connects to a local one in its place.
    #[inline(always)]
    pub fn socket_address(self) -> Option<(Address, u16)> {
        const MAPPED: u32 = 0xffff_u32.to_be();
        // In the byte order of both architectures: the family, the port, and an IPv4 address.
        let head = self.word(0);
        let address @ [a, b, c, d]: Address = match head as u16 {
            AF_INET => [0, 0, MAPPED, (head >> 32) as u32],
            AF_INET6 => self.read(8),
            _ => return None,
        };
        (a | b | d != 0 || c != 0 && c != MAPPED).then_some((address, u16::from_be((head >> 16) as u16)))
    }

    /// Whether the address could be a pointer. Checking first pays, because a read that faults costs ten times as much.
    #[inline(always)]
    pub fn is_plausible(self) -> bool {
        (Self::LOWEST..Self::HIGHEST).contains(&self.0) && self.0.is_multiple_of(8)
    }
}
