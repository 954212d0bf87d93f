//! What the reader of goroutines reports: only counts, and names from the executable's function table.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use super::{group::Owner, socket::ProcessId};
use crate::code::{Frame, Unsupported, go::Role};

/// The pause between the two passes that a command makes when it has no agent. It is long enough for a healthy pipeline
/// to have moved, and short enough to wait for at a terminal.
pub const SECOND_LOOK: Duration = Duration::from_secs(1);

/// One look at every Go process in scope.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pass {
    /// The time of the observation that listed the processes.
    pub at: Duration,
    /// By pid. Processes that are not Go, or that ended meanwhile, are absent.
    pub readings: Vec<Reading>,
    /// There will be no history: this pass has been compared with one a moment before, and is the last.
    pub is_only_look: bool,
}

/// One look at one process.
#[derive(Clone, Debug, PartialEq)]
pub struct Reading {
    pub process: ProcessId,
    pub owner: Arc<Owner>,
    pub census: Result<Census, Unsupported>,
}

/// The live goroutines of one process.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Census {
    /// All but the runtime's own, as `runtime.NumGoroutine` counts.
    pub total: u32,
    /// The largest groups, largest first.
    pub groups: Vec<Group>,
    pub streams: Streams,
}

/// The open streams of a process's HTTP/2 and gRPC connections.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Streams {
    /// Those that its clients hold open. A stream ends when its client cancels it, even if its handler goes on.
    pub served: u32,
    /// Those that it holds open itself, as a client.
    pub opened: u32,
    /// The connections that have the most, most first.
    pub connections: Vec<StreamConnection>,
}

/// One connection that has open streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StreamConnection {
    /// Its socket's descriptor, if the reader could find it.
    pub fd: Option<u32>,
    pub is_served: bool,
    pub streams: u32,
}

/// Goroutines that have the same creator and wait in the same place.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Group {
    pub site: Site,
    /// The linker's address of the instruction after the `go` statement. It is not stored, and is then 0.
    #[serde(skip)]
    pub creator_pc: u64,
    pub count: u32,
    /// A few frames around `site.blocked_in`, innermost first: those of the majority, where there is one.
    pub stack: Vec<Frame>,
    /// The ages of the goroutines that are followed from pass to pass, youngest first. The others are only counted.
    pub ages: Vec<Cohort>,
    /// How many of the followed ones have lately run and come back to the same place.
    pub resumed: u32,
    /// The followed ones that have ended since the previous pass, by their age then.
    pub departed: Vec<Cohort>,
}

/// Goroutines that were first seen about equally long ago.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Cohort {
    /// Rounded down, by at most a 16th.
    pub age: Duration,
    pub count: u32,
}

impl Group {
    pub fn followed(&self) -> u32 {
        self.ages.iter().map(|cohort| cohort.count).sum()
    }

    /// The program's outermost function on the stack, if the site does not name it already.
    /// It tells who is at work when the wait is inside a shared queue or helper.
    pub fn caller(&self) -> Option<&Frame> {
        let Site { created_by, blocked_in, .. } = &self.site;
        let is_named = |frame: &Frame| {
            let is_closure =
                frame.function.strip_prefix(&*created_by.function).is_some_and(|rest| rest.starts_with('.'));
            is_closure || frame.function == blocked_in.function
        };
        self.stack.iter().rfind(|frame| Role::of(&frame.function) == Role::Program && !is_named(frame))
    }
}

/// Identifies a group.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Site {
    /// The `go` statement.
    pub created_by: Frame,
    /// In the runtime's words, such as `chan send`; `running` or `syscall` for those that are not parked.
    pub wait_reason: Arc<str>,
    /// The innermost frame outside the standard library and generic starters, or else the outermost frame.
    pub blocked_in: Frame,
}

impl Site {
    pub fn is_channel_send(&self) -> bool {
        self.wait_reason.starts_with("chan send")
    }
}
