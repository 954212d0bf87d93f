//! What version 3 adds to each census, after all that version 2 has. The rules of [`super::records`] hold here too.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::records::{StoredUnsupported, plain};
use crate::{
    snapshot::Trace,
    stacks::{self, Closed, Stack},
    symbols::{Call, Frame},
};

/// Function, file and line, and whether it is the program's own.
type StoredCall = (String, String, u32, bool);

/// A capture is 0 for none, 1 if it was skipped, 2 if it failed, and else the id of a stack.
#[derive(Serialize, Deserialize)]
pub struct Tracing {
    has_stacks: bool,
    /// Inode, pid, opener and last user, the thread, and whether its use recurs.
    sockets: Vec<([u32; 4], Option<String>, bool)>,
    /// Id and pid.
    stacks: Vec<([u32; 2], Vec<StoredCall>)>,
    /// Pid, opener, count, bytes sent and received; the port, and the thread.
    closed: Vec<([u32; 5], u16, Option<String>)>,
    /// Pid, and why its stacks cannot be read.
    armed: Vec<(u32, Option<StoredUnsupported>)>,
}

impl Tracing {
    pub fn new(tracing: &stacks::Tracing) -> Self {
        let socket = |it: &Trace| {
            (
                [it.inode, it.pid, it.opener.into(), it.last_user.into()],
                it.thread.as_deref().map(String::from),
                it.is_recurring,
            )
        };
        let call = |Call { frame, is_own }: &Call| {
            (frame.function.to_string(), frame.file.to_string(), frame.line, *is_own)
        };
        let closed = |it: &Closed| {
            (
                [it.pid, it.opener.into(), it.count, it.sent, it.received],
                it.port,
                it.thread.as_deref().map(String::from),
            )
        };
        Self {
            has_stacks: tracing.has_stacks,
            sockets: tracing.sockets.iter().map(socket).collect(),
            stacks: tracing
                .stacks
                .iter()
                .map(|it| ([it.id, it.pid], it.calls.iter().map(call).collect()))
                .collect(),
            closed: tracing.closed.iter().map(closed).collect(),
            armed: tracing
                .armed
                .iter()
                .map(|(pid, it)| (*pid, it.as_ref().map(StoredUnsupported::new)))
                .collect(),
        }
    }

    pub fn restore(self) -> Result<stacks::Tracing> {
        let socket =
            |([inode, pid, opener, last_user], thread, is_recurring): ([u32; 4], Option<String>, bool)| {
                Trace {
                    inode,
                    pid,
                    opener: opener.into(),
                    last_user: last_user.into(),
                    thread: thread.as_deref().map(plain),
                    is_recurring,
                }
            };
        let call = |(function, file, line, is_own): StoredCall| Call {
            frame: Frame { function: plain(&function), file: plain(&file), line },
            is_own,
        };
        let stack = |([id, pid], calls): ([u32; 2], Vec<_>)| Stack {
            id,
            pid,
            calls: calls.into_iter().map(call).collect(),
        };
        let closed =
            |([pid, opener, count, sent, received], port, thread): ([u32; 5], u16, Option<String>)| Closed {
                pid,
                port,
                opener: opener.into(),
                thread: thread.as_deref().map(plain),
                count,
                sent,
                received,
            };
        Ok(stacks::Tracing {
            has_stacks: self.has_stacks,
            sockets: self.sockets.into_iter().map(socket).collect(),
            stacks: self.stacks.into_iter().map(stack).collect(),
            closed: self.closed.into_iter().map(closed).collect(),
            armed: self
                .armed
                .into_iter()
                .map(|(pid, it)| Ok((pid, it.map(StoredUnsupported::restore).transpose()?)))
                .collect::<Result<_>>()?,
        })
    }
}
