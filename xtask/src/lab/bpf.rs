//! Kernel programs of a few instructions, which aya cannot load: it takes only object files.

#![expect(unsafe_code, reason = "the bpf system call has no safe wrapper")]

use std::{
    ffi::CStr,
    io,
    os::fd::{AsRawFd, FromRawFd, OwnedFd},
};

use anyhow::Result;

// From `linux/bpf.h`.
const PROG_LOAD: i32 = 5;
const RAW_TRACEPOINT_OPEN: i32 = 17;
const LINK_CREATE: i32 = 28;
const RAW_TRACEPOINT: u32 = 17;

/// `struct bpf_insn`: the operation, the source and destination registers as two digits, an offset and a constant.
#[repr(C)]
pub struct Instruction(pub u8, pub u8, pub i16, pub i32);

/// The end of a program, with this result.
pub fn returning(result: i32) -> [Instruction; 2] {
    [Instruction(0xb7, 0x00, 0, result), Instruction(0x95, 0x00, 0, 0)]
}

/// Loads a program of one type, for one `hook`.
pub fn load(of_type: u32, hook: u32, code: &[Instruction]) -> Result<OwnedFd> {
    let mut attributes = [0; 9];
    attributes[0] = u64::from(of_type) | (code.len() as u64) << 32;
    (attributes[1], attributes[2]) = (code.as_ptr() as u64, c"GPL".as_ptr() as u64);
    attributes[8] = u64::from(hook) << 32;
    bpf(PROG_LOAD, &attributes)
}

/// Attaches it to a cgroup, until the result is dropped.
pub fn attach(program: &OwnedFd, cgroup: &impl AsRawFd, hook: u32) -> Result<OwnedFd> {
    bpf(LINK_CREATE, &[number(program) | number(cgroup) << 32, hook.into()])
}

/// A program that does nothing, and its link to a tracepoint.
pub fn empty_on(tracepoint: &CStr) -> Result<[OwnedFd; 2]> {
    let program = load(RAW_TRACEPOINT, 0, &returning(0))?;
    let link = bpf(RAW_TRACEPOINT_OPEN, &[tracepoint.as_ptr() as u64, number(&program)])?;
    Ok([program, link])
}

fn number(descriptor: &impl AsRawFd) -> u64 {
    descriptor.as_raw_fd().cast_unsigned().into()
}

/// `attributes` is `union bpf_attr`, in words of which some hold two members.
fn bpf(command: i32, attributes: &[u64]) -> Result<OwnedFd> {
    // SAFETY: the kernel only reads the attributes, and what they point to.
    let result =
        unsafe { libc::syscall(libc::SYS_bpf, command, attributes.as_ptr(), size_of_val(attributes)) };
    anyhow::ensure!(result >= 0, io::Error::last_os_error());
    // SAFETY: each of these commands returns a new descriptor.
    Ok(unsafe { OwnedFd::from_raw_fd(result.try_into()?) })
}
