//! The kernel programs of kleak: one file in `hooks` for each probe, and the census.
//!
//! They need Linux 5.15. None runs per packet, and none streams events. Only `trace` has one for each `send`.
//! `cargo xtask build-ebpf` builds them; for any other target this crate is empty.

#![cfg(target_arch = "bpf")]
#![no_std]
#![feature(core_intrinsics)]
#![expect(internal_features, reason = "`core::sync::atomic` has no read-modify-write on the BPF target")]
#![expect(unsafe_code, reason = "these programs read kernel memory, under the verifier's eye")]
#![expect(
    clippy::inline_always,
    reason = "the verifier follows typed pointers and constants best within one function"
)]
#![expect(
    clippy::cast_possible_truncation,
    reason = "the kernel keeps times and numbers in wrapping 32-bit words"
)]
#![expect(clippy::needless_pass_by_value, reason = "aya's macros hand each hook its context by value")]
#![expect(clippy::needless_borrows_for_generic_args, reason = "a copy would not fit the 512 bytes of stack")]

mod census;
mod descriptors;
mod hooks;
mod kernel;
mod maps;
mod names;
mod outcome;
mod read_ahead;
mod threads;
mod trace;

#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // The verifier refuses a program that can get here.
    loop {}
}
