//! What has been learned of armed processes. It outlasts their arming, for as long as their sockets are held.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use crate::{
    code::{Call, Unsupported},
    observation::{
        Capture, Observation, Socket, Trace,
        stacks::{Births, Closed, Stack, Tracing},
    },
};

/// Past this many stacks, those that nothing refers to are forgotten.
const MAX_STACKS: usize = 8192;
/// Alike closed connections are counted together, and one process has at most this many such counts.
const MAX_CLOSED: usize = 256;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct TraceHistory {
    pub has_stacks: bool,
    /// By inode, with the segments that the socket had sent when it was last traced.
    /// Only sockets of the sample are kept, so its bounds hold here too.
    sockets: FxHashMap<u32, (Trace, u32)>,
    stacks: FxHashMap<u32, Stack>,
    /// By pid, as is the next.
    closed: BTreeMap<u32, Vec<Closed>>,
    unsupported: BTreeMap<u32, Unsupported>,
    /// The latest tally, by pid and by whether it is of goroutines.
    #[serde(default)]
    births: BTreeMap<(u32, bool), Result<Vec<Births>, Unsupported>>,
}

impl TraceHistory {
    /// Adds one census, and forgets the processes that are not to be kept.
    pub fn record(&mut self, observation: &Observation, is_kept: impl Fn(u32) -> bool) {
        let Tracing { has_stacks, sockets, stacks, closed, armed, tallies } = &observation.tracing;
        self.has_stacks = *has_stacks;
        self.stacks.extend(stacks.iter().map(|stack| (stack.id, stack.clone())));
        for alike in closed {
            self.add_closed(alike);
        }
        for (pid, obstacle) in armed {
            self.unsupported.remove(pid);
            self.unsupported.extend(obstacle.clone().map(|obstacle| (*pid, obstacle)));
        }
        // A watch that begins anew has nothing to say for a while, and what the last one saw still holds.
        let news = tallies.iter().filter(|it| !it.births.as_ref().is_ok_and(Vec::is_empty));
        self.births.extend(news.map(|it| ((it.pid, it.of_goroutines), it.births.clone())));
        if !sockets.is_empty() || !self.sockets.is_empty() {
            self.follow(observation);
        }
        self.closed.retain(|pid, _| is_kept(*pid));
        self.unsupported.retain(|pid, _| is_kept(*pid));
        self.stacks.retain(|_, stack| is_kept(stack.pid));
        if self.stacks.len() > MAX_STACKS {
            let births = self.births.values().flatten().flatten().map(|it| it.stack);
            let used: FxHashSet<_> =
                self.sockets.values().flat_map(|(it, _)| [it.opener, it.last_user]).chain(births).collect();
            self.stacks.retain(|id, _| used.contains(&Capture::Stack(*id)));
        }
    }

    fn follow(&mut self, observation: &Observation) {
        let fresh: FxHashMap<_, _> =
            observation.tracing.sockets.iter().map(|trace| (trace.inode, trace)).collect();
        let mut before = std::mem::take(&mut self.sockets);
        for socket in observation.groups.iter().flat_map(|group| &group.sockets) {
            let trace = match (fresh.get(&socket.inode), before.remove(&socket.inode)) {
                (Some(trace), _) => Trace::clone(trace),
                // Since its process was disarmed, somebody has used it unseen.
                (None, Some((trace, sent))) if sent != socket.sent.segments && !trace.is_recurring => {
                    Trace { last_user: Capture::Skipped, ..trace }
                }
                (None, Some((trace, _))) => trace,
                (None, None) => continue,
            };
            self.sockets.insert(socket.inode, (trace, socket.sent.segments));
        }
    }

    fn add_closed(&mut self, new: &Closed) {
        let kind = |it: &Closed| {
            (it.port, it.opener, it.thread.clone(), [it.sent, it.received].map(u32::leading_zeros))
        };
        let known = self.closed.entry(new.pid).or_default();
        if let Some(same) = known.iter_mut().find(|it| kind(it) == kind(new)) {
            *same = Closed { count: same.count.saturating_add(new.count), ..new.clone() };
        } else if known.len() < MAX_CLOSED {
            known.push(new.clone());
        }
    }

    pub fn trace(&self, socket: &Socket) -> Option<&Trace> {
        self.sockets.get(&socket.inode).map(|(trace, _)| trace)
    }

    /// `None` until it has been named.
    pub fn calls(&self, id: u32) -> Option<&[Call]> {
        self.stacks.get(&id).map(|stack| &*stack.calls)
    }

    pub fn closed(&self, pid: u32) -> &[Closed] {
        self.closed.get(&pid).map_or(&[], Vec::as_slice)
    }

    /// A tally ends with its finding, or the same line would be blamed for the process's next leak.
    pub fn keep_births(&mut self, has_finding: impl Fn(u32, bool) -> bool) {
        self.births.retain(|(pid, of_goroutines), _| has_finding(*pid, *of_goroutines));
    }

    pub fn births(&self, pid: u32, of_goroutines: bool) -> Option<&Result<Vec<Births>, Unsupported>> {
        self.births.get(&(pid, of_goroutines))
    }

    /// Why the stacks of a process cannot be read.
    pub fn obstacle(&self, pid: u32) -> Option<&Unsupported> {
        self.unsupported.get(&pid)
    }
}
