//! What the kernel has seen of one socket of an armed process.

use std::sync::Arc;

use kleak_common::trace::{FAILED, NO_STACK, SKIPPED, TraceEntry};
use serde::{Deserialize, Serialize};

use crate::text::plain;

/// What came of capturing a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Capture {
    /// There was nothing to capture while the process was armed.
    None,
    /// It was left out, to bound the cost.
    Skipped,
    Failed,
    /// The id of the stack. Its frames are named later, in [`super::stacks::Tracing::stacks`].
    Stack(u32),
}

impl From<u32> for Capture {
    fn from(id: u32) -> Self {
        match id {
            NO_STACK => Self::None,
            SKIPPED => Self::Skipped,
            FAILED => Self::Failed,
            id => Self::Stack(id),
        }
    }
}

impl From<Capture> for u32 {
    fn from(capture: Capture) -> Self {
        match capture {
            Capture::None => NO_STACK,
            Capture::Skipped => SKIPPED,
            Capture::Failed => FAILED,
            Capture::Stack(id) => id,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trace {
    pub inode: u32,
    pub pid: u32,
    pub opener: Capture,
    pub last_user: Capture,
    /// The name of the thread that opened it, if the opening was seen.
    pub thread: Option<Arc<str>>,
    /// One caller goes on using it at a steady pace, as a keepalive does.
    pub is_recurring: bool,
}

impl From<&TraceEntry> for Trace {
    fn from(TraceEntry { inode, is_recurring, trace, .. }: &TraceEntry) -> Self {
        Self {
            inode: *inode,
            pid: trace.pid,
            opener: trace.opener.into(),
            last_user: trace.last_user.into(),
            thread: thread_name(trace.thread),
            is_recurring: *is_recurring != 0,
        }
    }
}

/// A thread's name with `#` for each run of digits, so that the threads of one pool have one name.
pub fn thread_name(comm: [u64; 2]) -> Option<Arc<str>> {
    let bytes: [u8; 16] = bytemuck::cast(comm);
    let name = bytes.split(|byte| *byte == 0).next().filter(|name| !name.is_empty())?;
    let runs = name.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let folded: Vec<_> = runs.map(|run| if run[0].is_ascii_digit() { b"#" } else { run }).collect();
    Some(plain(&folded.concat()).into())
}
