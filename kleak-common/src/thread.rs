//! What the walk over threads writes: one entry for each thread of the processes that the agent watches.

use bytemuck::{Pod, Zeroable};

/// The most processes whose threads are looked at.
pub const MAX_WATCHED: u32 = 1024;
/// A process with fewer threads is never watched, so the walk passes over it without a look-up.
pub const FEWEST_WATCHED_THREADS: u32 = 8;

/// A thread, with its counters since it started.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct ThreadEntry {
    /// Its process, in the agent's pid namespace.
    pub pid: u32,
    /// Its own id, in the initial pid namespace.
    pub tid: u32,
    /// Its name, of at most 15 bytes.
    pub comm: [u64; 2],
    /// The time that it has spent on a processor.
    pub cpu_ns: u64,
    /// How often it has gone to sleep.
    pub sleeps: u64,
    /// What it has passed to and from `read`, `write` and their relatives. The kernel leaves out `send` and `recv`.
    pub bytes: u64,
    /// The `pids.current` of the cgroup that has the least room left, among the process's own and those above it.
    pub pids_current: u32,
    /// That cgroup's `pids.max`. It is 0 where there is no limit, and for every thread but the main one.
    pub pids_max: u32,
}
