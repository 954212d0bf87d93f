//! For leaks other than TCP connections: who opened each descriptor, or started each goroutine.
//!
//! A *member* is one such descriptor or goroutine, and a *watch* follows one sort of member in one process.

use bytemuck::{Pod, Zeroable};

use crate::descriptor::DescriptorType;

/// The most members that one watch follows at once.
pub const BIRTHS_PER_WATCH: u32 = 2048;
/// The most watches that follow members on one node.
pub const MAX_WATCHES: u32 = 16;
/// Every system call that opens a descriptor has a lower number, on both architectures.
pub const CALLS: usize = 448;

/// What a system call does to descriptors, if it succeeds. The agent fills a table of these by the call's number.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Call {
    /// One of the constants below, or 0 for nothing.
    pub action: u8,
    /// The [`DescriptorType`] of what it opens.
    pub of_type: u8,
}

impl Call {
    /// It returns a new descriptor.
    pub const OPEN: u8 = 1;
    /// It returns a new socket, whose type its first two arguments give.
    pub const SOCKET: u8 = 2;
    /// It writes two new descriptors to where its first argument points.
    pub const PIPE: u8 = 3;
    /// It writes two new descriptors to where its fourth argument points.
    pub const SOCKET_PAIR: u8 = 4;
    /// It turns its first argument into another type.
    pub const LISTEN: u8 = 5;
    /// It closes its first argument.
    pub const CLOSE: u8 = 6;

    /// One of the actions, for one type.
    pub fn new(action: u8, of_type: DescriptorType) -> Self {
        Self { action, of_type: of_type as u8 }
    }
}

/// One thing that is watched in one armed process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct WatchKey {
    /// In the agent's pid namespace.
    pub pid: u32,
    /// One of the constants below.
    pub of: u32,
}

impl WatchKey {
    /// The descriptors that it opens.
    pub const OPENS: u32 = 0;
    /// The goroutines that it starts.
    pub const STARTS: u32 = 1;
    /// The sockets that Node makes or lends. See [`crate::node`].
    pub const LOANS: u32 = 2;
}

/// What one watch has cost so far.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Watched {
    /// The members that are followed now.
    pub births: u32,
    /// How often its breakpoint has been hit.
    pub hits: u32,
    /// 1 while the agent has taken the breakpoint away, to bound its cost.
    pub rests: u32,
}

/// A slot that holds one member at a time, and is reused.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct BirthKey {
    /// The watch that it belongs to.
    pub watch: WatchKey,
    /// A descriptor's number, or the address of a goroutine's `runtime.g`.
    pub slot: u64,
}

/// The member that was last seen to take a slot.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Birth {
    /// A descriptor's [`DescriptorType`], or a goroutine's id.
    pub identity: u64,
    /// The id of the stack that made it.
    pub stack: u32,
    /// In milliseconds since boot.
    pub at: u32,
}
