//! What the agent tells the kernel programs.

use bytemuck::{Pod, Zeroable};

use crate::{
    births::{CALLS, Call},
    field::MEMBERS,
};

/// `PROC_PID_INIT_INO`: the inode number of the pid namespace that holds every process.
pub const INITIAL_PID_NAMESPACE: u64 = 0xEFFF_FFFC;

/// The number of a helper that no kernel has. The programs call it for the kernel function `bpf_rdonly_cast`, which aya
/// cannot link, and the agent puts that in its place.
pub const CAST_PLACEHOLDER: u32 = 0x6b6c_6361;

/// Fixed when the programs load.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Config {
    /// The id of the cgroup whose subtree is in scope, or 0 for every cgroup.
    pub scope: u64,
    /// The inode number of the agent's pid namespace. Processes outside it are out of scope.
    pub pid_namespace: u64,
    /// The agent's own pid, in that namespace.
    pub agent: u64,
    /// 1 to count [`crate::Event::LeftOpen`].
    pub watches_endings: u16,
    /// 1 if [`CAST_PLACEHOLDER`] has been linked. Otherwise the verifier removes its calls.
    pub loads_directly: u16,
    /// 1 with `--stacks`. Without it, the verifier removes all code that reads a process's stack.
    pub captures_stacks: u32,
    /// Byte offsets, by [`crate::field::Field`].
    pub offsets: [u16; MEMBERS.len().next_multiple_of(4)],
    /// By the number of the system call.
    pub calls: [Call; CALLS],
}

/// Set before each census.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Control {
    /// Counts the censuses. Its lowest bit chooses the counter map that the probes write to,
    /// which leaves the other for the agent to empty.
    pub epoch: u32,
    /// How many records this census leaves to each cgroup, to keep room for everybody else. `u32::MAX` if all fit.
    pub share: u32,
    /// How many more records this census may make.
    pub spare: u32,
    /// How many entries the probes have made in this epoch's counter map. The agent sets it to 0.
    pub counters: u32,
}
