//! Following the sockets of an armed process: who opened each, who used it last, and what the closed ones carried.
//!
//! The programs know no runtime's versions. The agent arms a process with the addresses and offsets that they need.

use bytemuck::{Pod, Zeroable};

use crate::{
    java::JavaLayout,
    node::{LOANS, Loan, NodeLayout},
};

/// Processes that are armed at once.
pub const MAX_ARMED: u32 = 64;
/// Sockets that are followed at once.
pub const MAX_TRACES: u32 = 1 << 14;
/// The most different stacks that are kept on the node.
pub const MAX_STACKS: u32 = 1 << 12;
/// The most different stacks that are kept for one process.
pub const STACKS_PER_PROCESS: u32 = MAX_STACKS / 2;
/// Kinds of closed connection that are told apart between two readings.
pub const MAX_CLOSED: u32 = 1 << 12;
/// The most words in a stack. A frame of Go or Java takes one, and a frame of Python or JavaScript two.
pub const STACK_WORDS: usize = 64;

/// In place of a stack's id: there has been nothing to capture.
pub const NO_STACK: u32 = 0;
/// The capture was skipped, to bound the cost. This still replaces the previous stack, which would be blamed wrongly.
pub const SKIPPED: u32 = 1;
/// The caller could not be found.
pub const FAILED: u32 = 2;

/// How to walk the stacks of one process.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Armed {
    /// As in [`crate::maps::Holder`].
    pub start: u32,
    /// Tells this arming from an earlier one. Never 0.
    pub salt: u32,
    /// [`Self::GO`], [`Self::PYTHON`], [`Self::JAVA`], [`Self::NODE`], or 0 to capture no stack.
    pub runtime: u32,
    /// How many different stacks it has had.
    pub stacks: u32,
    /// Where its main stack began, which an `exec` changes.
    pub stack_start: u64,
    /// The tenth of a second that `captures` is about.
    pub period: u32,
    /// The captures in that period, which are limited. A costly capture counts as several.
    pub captures: u32,
    /// For [`Self::GO`].
    pub go: GoLayout,
    /// For [`Self::PYTHON`].
    pub python: PythonLayout,
    /// For [`Self::JAVA`].
    pub java: JavaLayout,
    /// For [`Self::NODE`], as are the rest.
    pub node: NodeLayout,
    /// A ring of the latest loans. The oldest is at `next_loan % LOANS`.
    pub loans: [Loan; LOANS],
    /// How many loans there have been.
    pub next_loan: u64,
}

impl Armed {
    /// Frame pointers lead through the goroutine's stack.
    pub const GO: u32 = 1;
    /// The interpreter's frames are a list.
    pub const PYTHON: u32 = 2;
    /// Each frame's code gives its size.
    pub const JAVA: u32 = 3;
    /// Frame pointers lead through native frames and those of V8 alike.
    pub const NODE: u32 = 4;
}

/// Offsets in the Go runtime's structures, and in those of `net/http`.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
#[expect(missing_docs, reason = "each has the name of its member")]
pub struct GoLayout {
    /// The code of `http.Transport`. A goroutine that it starts works for another, which waits.
    pub transport: [u64; 2],
    pub g_stack_hi: u16,
    pub g_sched_pc: u16,
    pub g_sched_bp: u16,
    pub g_atomicstatus: u16,
    pub g_goid: u16,
    /// 0 before Go 1.21.
    pub g_parent_goid: u16,
    pub g_gopc: u16,
    pub persist_conn_closech: u16,
    pub want_conn_result: u16,
    pub hchan_recvq: u16,
    pub sudog_c: u16,
    /// These three lead from a goroutine to the one that it has just started. 0 where they were not found.
    pub g_m: u16,
    pub m_p: u16,
    pub p_runnext: u16,
    pub padding: [u16; 2],
}

/// Offsets in the interpreter's structures.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
#[expect(missing_docs, reason = "each names a structure and its member")]
pub struct PythonLayout {
    /// The address of the pointer to the first interpreter.
    pub interpreters: u64,
    /// The bits of a frame's instruction word that belong to it.
    pub instruction_mask: u64,
    pub interpreter_threads: u16,
    pub thread_next: u16,
    pub thread_id: u16,
    pub thread_frame: u16,
    /// In 3.11 and 3.12 a thread points to a structure that points to its frame. Otherwise `u16::MAX`.
    pub cframe_frame: u16,
    pub frame_previous: u16,
    pub frame_code: u16,
    pub frame_instruction: u16,
}

/// What is known of one socket.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Trace {
    /// The armed process.
    pub pid: u32,
    /// That process's [`Armed::salt`].
    pub salt: u32,
    /// The id of the stack at the socket's connect.
    pub opener: u32,
    /// The id of the stack at the socket's last use.
    pub last_user: u32,
    /// The name of the thread that opened it, or zero if that was not seen.
    pub thread: [u64; 2],
    /// When the socket was last used, in milliseconds.
    pub used_at: u32,
    /// The pause before its last exchange, in milliseconds. It is 0 unless one stack began the last two exchanges.
    pub pause: u32,
    /// The stack that began its last exchange.
    pub initiator: u32,
    /// The peer's port. It is kept here because a failed connect erases it from the socket.
    pub port: u32,
    /// In Node: the stack of the socket's latest [`Loan`].
    pub lender: u32,
    /// In Node: the bytes that the socket had received at its last connect or send. Once more arrive, the loan is over.
    pub lent_at: u32,
}

/// What the census writes after a socket that has a trace.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct TraceEntry {
    /// [`Self::KIND`].
    pub kind: u32,
    /// The socket's inode number.
    pub inode: u32,
    /// 1 if one caller goes on using it at a steady pace.
    pub is_recurring: u64,
    /// What is known of the socket.
    pub trace: Trace,
}

impl TraceEntry {
    /// The first word of such an entry.
    pub const KIND: u32 = 5;
}

/// The addresses on one stack, innermost first.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct RawStack {
    /// The [`Armed::salt`] of its process.
    pub salt: u32,
    /// How many of the words count.
    pub length: u32,
    /// Return addresses, each frame's code object and instruction, each [`crate::java::JavaPlace`], or as in [`crate::node`].
    pub words: [u64; STACK_WORDS],
}

/// Closed connections that are alike.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct ClosedKey {
    /// Their process.
    pub pid: u32,
    /// The id of the stack that opened them.
    pub opener: u32,
    /// The name of its thread.
    pub thread: [u64; 2],
    /// The peer's port.
    pub port: u32,
    /// How many binary digits the bytes sent and received have.
    pub sizes: [u16; 2],
}

/// The number of closed connections, the bytes that they sent, and the bytes that they received.
pub type ClosedSums = [u64; 3];
