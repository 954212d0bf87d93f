//! What the tracer is asked for, and what it tells each census. A process is *armed* while the tracer follows it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    descriptors::DescriptorType,
    trace::{Capture, Trace},
};
use crate::code::{Call, Unsupported};

/// What is followed in an armed process besides its connections.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Watch {
    /// Its other descriptors.
    Opens,
    /// The goroutines of one `go` statement, by the linker's address of the instruction after it.
    Starts(u64),
    /// The sockets that Node makes and lends, by the addresses of the two functions that do so. It has no tally.
    Loans([u64; 2]),
}

/// What one census learns of the armed processes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tracing {
    /// kleak runs with `--stacks`.
    pub has_stacks: bool,
    pub sockets: Vec<Trace>,
    /// `stacks`, `closed` and `armed` hold only what is new since the previous observation.
    pub stacks: Vec<Stack>,
    pub closed: Vec<Closed>,
    /// With `--stacks`, by pid: the processes that have been armed, and why the stacks of some cannot be read.
    pub armed: Vec<(u32, Option<Unsupported>)>,
    /// Each tally replaces the previous one of the same watch.
    pub tallies: Vec<Tally>,
}

/// The descriptors or goroutines that were created under one watch and still exist, or why the watch cannot see them.
#[derive(Clone, Debug, PartialEq)]
pub struct Tally {
    pub pid: u32,
    pub of_goroutines: bool,
    pub births: Result<Vec<Births>, Unsupported>,
}

/// The descriptors of one type, or the goroutines, that one stack has created.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Births {
    pub member: Member,
    pub stack: Capture,
    pub count: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Member {
    Descriptor(DescriptorType),
    Goroutine,
}

/// A captured stack whose frames have been named.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stack {
    pub id: u32,
    pub pid: u32,
    /// Innermost first. Empty if it could not be named.
    pub calls: Arc<[Call]>,
}

/// Connections that an armed process has opened and closed, and that carried about as much as each other.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Closed {
    pub pid: u32,
    /// The peer's.
    pub port: u16,
    pub opener: Capture,
    pub thread: Option<Arc<str>>,
    pub count: u32,
    /// The averages, in bytes.
    pub sent: u32,
    pub received: u32,
}
