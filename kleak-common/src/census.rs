//! What the census program writes: entries that are told apart by their first word.
//!
//! One [`ProcessEntry`] comes before the descriptors of a process, and another, with their count, after them.
//! The entries for descriptors other than TCP connections are in [`crate::descriptor`].

use bytemuck::{Pod, Zeroable};

use crate::maps::{Address, Holder};

/// A process.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct ProcessEntry {
    /// [`Self::KIND`].
    pub kind: u32,
    /// Descriptors of every kind: 0 in the entry that opens them.
    pub descriptors: u32,
    /// Its soft `RLIMIT_NOFILE`.
    pub descriptor_limit: u64,
    /// Who it is.
    pub holder: Holder,
    /// How many threads it has.
    pub threads: u32,
    /// The inode number of its network namespace.
    pub network: u32,
    /// The first and the last port of that namespace's `ip_local_port_range`.
    pub ports: [u16; 2],
    /// 1 if what it closes now counts as [`crate::Event::LeftOpen`].
    pub is_ending: u8,
    /// 1 if the program that started it is gone.
    pub is_orphan: u8,
    /// Changes each time that it calls `exec`.
    pub program: u16,
    /// When its visit began, in nanoseconds since boot.
    pub visited_at: u64,
}

impl ProcessEntry {
    /// The first word of such an entry.
    pub const KIND: u32 = 1;
}

/// A TCP descriptor. Durations are in jiffies.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct SocketEntry {
    /// [`Self::KIND`].
    pub kind: u32,
    /// The descriptor's number.
    pub fd: u32,
    /// Its connect or handshake, in nanoseconds since boot; 0 if the probes did not see that.
    pub born: u64,
    /// Our address.
    pub local: Address,
    /// The peer's address; zero if it never had one.
    pub peer: Address,
    /// What an outbound socket's record says that it dialled. Behind a balancer in `connect`, that is not its peer.
    pub dialled: Address,
    /// The port of `dialled`, or 0 if no record tells. It is wide so that the entry has no padding.
    pub dialled_port: u32,
    /// Our port.
    pub local_port: u16,
    /// The peer's port, or 0 if nothing remembers it.
    pub peer_port: u16,
    /// The socket's inode number.
    pub inode: u32,
    /// Since the last payload either way, or [`Self::NEVER_CONNECTED`]. For a listener, the longest wait.
    pub idle: u32,
    /// Bytes unread. For a listener, connections waiting.
    pub receive_queue: u32,
    /// Bytes unacknowledged. For a listener, its backlog.
    pub send_queue: u32,
    /// For how long the peer has answered neither retransmissions nor probes, at most.
    pub unanswered: u32,
    /// In milliseconds: a second bound on the same, from the first retransmission, or `u32::MAX`.
    /// For a socket that never connected, the time since its last SYN or the refusal.
    pub waiting_ms: u32,
    /// Since the last payload that we sent.
    pub silent: u32,
    /// 1 if the last payload each way has the same time. It is wide so that the entry has no padding.
    pub same_tick: u32,
    /// How much later the peer's last acknowledgement arrived than our last payload left.
    /// Read only for `same_tick`.
    pub acknowledged_after: i32,
    /// The sequence numbers that the peer's latest segment took: its payload, and one for a FIN.
    /// Read only for `same_tick`.
    pub latest_segment: u32,
    /// The low half of the kernel's count, which includes retransmissions.
    pub bytes_sent: u32,
    /// The low half of the kernel's count, in which a FIN is one byte.
    pub bytes_received: u32,
    /// Segments with payload.
    pub segments_sent: u32,
    /// Segments with payload.
    pub segments_received: u32,
    /// The inode number of its network namespace.
    pub network: u32,
    /// One of [`crate::tcp`].
    pub state: u8,
    /// 1 for an accepted socket.
    pub inbound: u8,
    /// 1 once a read has stepped over the peer's FIN.
    pub fin_consumed: u8,
    /// 1 if it has a record.
    pub recorded: u8,
}

impl SocketEntry {
    /// The first word of such an entry.
    pub const KIND: u32 = 2;
    /// The handshake never completed.
    pub const NEVER_CONNECTED: u32 = u32::MAX;
}
