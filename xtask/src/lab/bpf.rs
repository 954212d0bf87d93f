//! What aya cannot do: load a program of a few instructions without an object file, and copy a map of unknown layout.

#![expect(unsafe_code, reason = "the bpf system call has no safe wrapper")]

use std::{
    ffi::CStr,
    io,
    os::fd::{AsRawFd, FromRawFd, OwnedFd},
};

use anyhow::Result;

// From `linux/bpf.h`.
const PROG_LOAD: i32 = 5;
const MAP_GET_FD_BY_ID: i32 = 14;
const RAW_TRACEPOINT_OPEN: i32 = 17;
const MAP_LOOKUP_BATCH: i32 = 24;
const MAP_UPDATE_BATCH: i32 = 26;
const LINK_CREATE: i32 = 28;
const RAW_TRACEPOINT: u32 = 17;
/// `BPF_PROG_TYPE_CGROUP_SOCK_ADDR`.
pub const CGROUP_SOCK_ADDR: u32 = 18;
/// `BPF_CGROUP_INET4_CONNECT`.
pub const INET4_CONNECT: u32 = 10;
/// `BPF_MAP_TYPE_ARRAY`.
pub const ARRAY: u64 = 2;
/// `BPF_MAP_TYPE_LRU_HASH`.
pub const LRU_HASH: u64 = 9;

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

/// A map of one of our own processes.
#[derive(Clone, Copy)]
pub struct Map {
    pub(super) id: u32,
    /// How many it has room for.
    pub entries: u32,
    pub(super) value_bytes: u32,
}

impl Map {
    /// Undoes all that is written to this array during `work`.
    pub fn rewound(self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let map = bpf(MAP_GET_FD_BY_ID, &[self.id.into()])?;
        let (mut position, mut keys) = (0_u32, vec![0_u32; self.entries as usize]);
        let mut values = vec![0_u8; keys.len() * self.value_bytes as usize];
        let count_and_map = u64::from(self.entries) | number(&map) << 32;
        let mut attributes = [
            0,
            (&raw mut position) as u64,
            keys.as_mut_ptr() as u64,
            values.as_mut_ptr() as u64,
            count_and_map,
        ];
        call(MAP_LOOKUP_BATCH, &mut attributes)?;
        work()?;
        call(MAP_UPDATE_BATCH, &mut attributes).map(drop)
    }
}

fn number(descriptor: &impl AsRawFd) -> u64 {
    descriptor.as_raw_fd().cast_unsigned().into()
}

/// For the commands that return a new descriptor.
fn bpf(command: i32, attributes: &[u64]) -> Result<OwnedFd> {
    let descriptor = call(command, &mut attributes.to_vec())?;
    // SAFETY: nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(descriptor) })
}

/// `attributes` is `union bpf_attr`, in words of which some hold two members.
fn call(command: i32, attributes: &mut [u64]) -> Result<i32> {
    // SAFETY: every caller's pointers lead to live buffers of the lengths that it gives.
    let result =
        unsafe { libc::syscall(libc::SYS_bpf, command, attributes.as_mut_ptr(), size_of_val(attributes)) };
    anyhow::ensure!(result >= 0, io::Error::last_os_error());
    Ok(result.try_into()?)
}
