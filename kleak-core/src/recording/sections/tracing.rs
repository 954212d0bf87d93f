//! The origins of the sockets of armed processes.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{
    section::{Reading, Section, Writing},
    unsupported::StoredUnsupported,
};
use crate::{
    code::{Call, Frame},
    observation::{
        Observation, Trace,
        stacks::{self, Closed, Stack},
    },
    recording::limits::{List, Name},
};

/// Function, file and line, and whether it is the program's own.
type StoredCall = (Name, Name, u32, bool);

/// A capture is 0 for none, 1 if it was skipped, 2 if it failed, and else the id of a stack.
#[derive(Serialize, Deserialize)]
pub struct Tracing {
    has_stacks: bool,
    /// Inode, pid, opener and last user, the thread, and whether its use recurs.
    sockets: List<([u32; 4], Option<Name>, bool)>,
    /// Id and pid.
    stacks: List<([u32; 2], List<StoredCall>)>,
    /// Pid, opener, count, bytes sent and received; the port, and the thread.
    closed: List<([u32; 5], u16, Option<Name>)>,
    /// Pid, and why its stacks cannot be read.
    armed: List<(u32, Option<StoredUnsupported>)>,
}

impl Section for Tracing {
    const NAME: &str = "tracing";

    fn new(Observation { tracing, .. }: &Observation, _: &mut Writing) -> Result<Self> {
        let socket = |it: &Trace| {
            (
                [it.inode, it.pid, it.opener.into(), it.last_user.into()],
                it.thread.as_deref().map(Name::new),
                it.is_recurring,
            )
        };
        let call = |Call { frame, is_own }: &Call| {
            (Name::new(&frame.function), Name::new(&frame.file), frame.line, *is_own)
        };
        let closed = |it: &Closed| {
            (
                [it.pid, it.opener.into(), it.count, it.sent, it.received],
                it.port,
                it.thread.as_deref().map(Name::new),
            )
        };
        Ok(Self {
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
        })
    }

    fn restore(self, observation: &mut Observation, _: &Reading) -> Result<()> {
        let socket =
            |([inode, pid, opener, last_user], thread, is_recurring): ([u32; 4], Option<Name>, bool)| Trace {
                inode,
                pid,
                opener: opener.into(),
                last_user: last_user.into(),
                thread: thread.map(Name::shared),
                is_recurring,
            };
        let call = |(function, file, line, is_own): StoredCall| Call {
            frame: Frame { function: function.0.into(), file: file.0.into(), line },
            is_own,
        };
        let stack = |([id, pid], calls): ([u32; 2], List<_>)| Stack {
            id,
            pid,
            calls: calls.into_iter().map(call).collect(),
        };
        let closed =
            |([pid, opener, count, sent, received], port, thread): ([u32; 5], u16, Option<Name>)| Closed {
                pid,
                port,
                opener: opener.into(),
                thread: thread.map(Name::shared),
                count,
                sent,
                received,
            };
        observation.tracing = stacks::Tracing {
            has_stacks: self.has_stacks,
            sockets: self.sockets.into_iter().map(socket).collect(),
            stacks: self.stacks.into_iter().map(stack).collect(),
            closed: self.closed.into_iter().map(closed).collect(),
            armed: self
                .armed
                .into_iter()
                .map(|(pid, it)| Ok((pid, it.map(StoredUnsupported::restore).transpose()?)))
                .collect::<Result<_>>()?,
            tallies: Vec::new(),
        };
        Ok(())
    }
}
