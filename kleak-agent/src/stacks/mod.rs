//! Follows the sockets of suspected processes: the thread that opened each, and with `--stacks` the code.
//!
//! The kernel captures a stack as a list of addresses, and gives each socket the ids of two. `worker` arms the
//! processes and has each new stack named by its `program`, on a thread of its own.

mod program;
mod worker;

use std::sync::Arc;

pub use worker::Tracer;

use serde::{Deserialize, Serialize};

use crate::{
    snapshot::{Capture, Trace},
    symbols::{Call, Unsupported},
};

/// What one census learns of the armed processes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tracing {
    /// kleak runs with `--stacks`.
    pub has_stacks: bool,
    pub sockets: Vec<Trace>,
    /// These three hold what is new since the previous observation.
    pub stacks: Vec<Stack>,
    pub closed: Vec<Closed>,
    /// With `--stacks`, by pid: the processes that have been armed, and why the stacks of some cannot be read.
    pub armed: Vec<(u32, Option<Unsupported>)>,
}

/// A stack that has its names.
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
