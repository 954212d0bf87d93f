//! Which code is behind some leaked sockets, and how they differ from those that were closed.
//!
//! A leaking call takes a connection from a pool and keeps it, and the next caller dials the replacement. So the stack
//! at a connect names whoever calls most, and it is the stack at a socket's last use that is blamed.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    provenance::{self, Caller, MIN_TRACED, Profile, Provenance, Role, Unknown},
    traces::TraceHistory,
};
use crate::{
    code::Frame,
    observation::{Capture, Socket, SocketState, Trace, stacks::Closed},
    ranking::heaviest,
};

/// A caller is a keepalive if it has come back to at least one in this many of its sockets. It cannot be all of them,
/// since a young socket has had only one ping.
const RECURRING: i64 = 5;
const MAX_THREADS: usize = 3;

impl Profile {
    /// Each item stands for so many connections, with their bytes sent and received, and their thread.
    fn of<'a>(items: impl Iterator<Item = (u32, [u32; 2], Option<&'a Arc<str>>)> + Clone) -> Self {
        let sockets = items.clone().map(|(count, ..)| count).fold(0, u32::saturating_add);
        let median = |direction: usize| {
            let mut values: Vec<_> =
                items.clone().map(|(count, bytes, _)| (bytes[direction], count)).collect();
            values.sort_unstable();
            let mut below = 0_u64;
            let middle = values.into_iter().find(|(_, count)| {
                below += u64::from(*count);
                below * 2 >= sockets.into()
            });
            middle.map_or(0, |(bytes, _)| bytes)
        };
        let (sent, received) = (median(0), median(1));
        let mut threads = BTreeMap::<_, u32>::new();
        for (count, _, thread) in items {
            if let Some(total) = thread.map(|thread| threads.entry(thread.clone()).or_default()) {
                *total = total.saturating_add(count);
            }
        }
        let mut threads: Vec<_> = threads.into_iter().collect();
        threads.sort_by_key(|(_, count)| Reverse(*count));
        threads.truncate(MAX_THREADS);
        Self { sockets, sent, received, threads }
    }
}

/// Where these leaked outbound sockets come from. Each comes with its trace, if it has one. With fewer than `least`
/// traces, no origin is named.
pub fn provenance(history: &TraceHistory, leaked: &[(&Socket, Option<&Trace>)], least: u32) -> Provenance {
    let pids = heaviest(leaked.iter().map(|(socket, _)| (socket.pid, 1)));
    let ports: FxHashSet<u16> = leaked.iter().map(|(socket, _)| socket.peer.port).collect();
    let closed = pids.iter().flat_map(|(pid, _)| history.closed(*pid)).filter(|it| ports.contains(&it.port));
    let known: Vec<_> = leaked.iter().filter_map(|(_, trace)| *trace).collect();
    let followed = known.len().try_into().unwrap_or(u32::MAX);
    let (traced, origins) = match pids.first().and_then(|(pid, _)| history.obstacle(*pid)) {
        _ if !history.has_stacks => (followed, Err(Unknown::NotAsked)),
        Some(obstacle) => (followed, Err(Unknown::Unsupported(obstacle.clone()))),
        None => {
            let attribution = Attribution::new(history, &known, closed.clone());
            let blamed = known.iter().map(|trace| attribution.blame(trace));
            provenance::origins(history, blamed.map(|(role, caller)| (role, caller, 1)), least)
        }
    };
    let payload = |(socket, trace): &(&Socket, Option<&'_ Trace>)| {
        // The kernel counts a FIN as a byte.
        let has_fin = socket.fin_consumed || socket.state == SocketState::CloseWait;
        (
            [socket.sent.bytes, socket.received.bytes.saturating_sub(has_fin.into())],
            trace.and_then(|it| it.thread.clone()),
        )
    };
    let payloads: Vec<_> = leaked.iter().map(payload).collect();
    Provenance {
        traced,
        origins,
        leaked: Profile::of(
            payloads
                .iter()
                .zip(leaked)
                .map(|((bytes, thread), (socket, _))| (socket.weight, *bytes, thread.as_ref())),
        ),
        closed: Some(Profile::of(closed.map(|it| (it.count, [it.sent, it.received], it.thread.as_ref()))))
            .filter(|it| it.sockets > 0),
    }
}

/// Decides for each leaked socket whether its last user or its opener is to blame.
struct Attribution<'a> {
    history: &'a TraceHistory,
    /// For each place that opens connections: how many of them have leaked, and how many it has opened.
    openers: FxHashMap<&'a Frame, (u32, u32)>,
    /// The last users that keep coming back to their sockets. They are keepalives, and did not leave them behind.
    pingers: FxHashSet<Capture>,
    /// One line opens all connections, and no other function but the keepalives has been seen to use them.
    is_unshared: bool,
}

impl<'a> Attribution<'a> {
    fn new(
        history: &'a TraceHistory,
        leaked: &'a [&'a Trace],
        closed: impl Iterator<Item = &'a Closed>,
    ) -> Self {
        let mut attribution = Self {
            history,
            openers: FxHashMap::default(),
            pingers: FxHashSet::default(),
            is_unshared: false,
        };
        let all =
            leaked.iter().map(|trace| (trace.opener, 1, 1)).chain(closed.map(|it| (it.opener, 0, it.count)));
        for (opener, stayed, opened) in all {
            if let Caller::Own(_, frame) = attribution.caller(opener) {
                let counts = attribution.openers.entry(frame).or_default();
                *counts = (counts.0 + stayed, counts.1.saturating_add(opened));
            }
        }
        let mut balance = FxHashMap::<Capture, i64>::default();
        for trace in leaked.iter().filter(|trace| matches!(trace.last_user, Capture::Stack(_))) {
            *balance.entry(trace.last_user).or_default() +=
                if trace.is_recurring { RECURRING - 1 } else { -1 };
        }
        attribution.pingers =
            balance.into_iter().filter(|(_, balance)| *balance >= 0).map(|(user, _)| user).collect();
        let users =
            leaked.iter().map(|trace| trace.last_user).filter(|user| !attribution.pingers.contains(user));
        let is_opener =
            |frame: &Frame| attribution.openers.keys().all(|opener| opener.function == frame.function);
        let is_shared = users
            .into_iter()
            .any(|user| matches!(attribution.caller(user), Caller::Own(_, frame) if !is_opener(frame)));
        attribution.is_unshared = attribution.openers.len() == 1 && !is_shared;
        attribution
    }

    fn caller(&self, capture: Capture) -> Caller<'a> {
        Caller::of(self.history, capture)
    }

    /// Whether what this place opens leaks at least twice as often as what the others do. In a shared pool it does not.
    fn stands_out(&self, opener: &Frame) -> bool {
        let (stayed, dialled) = self.openers[opener];
        let others = self.openers.iter().filter(|(frame, _)| **frame != opener);
        let (others_stayed, others_opened) =
            others.fold((0, 0), |sum, (_, it)| (sum.0 + u64::from(it.0), sum.1 + u64::from(it.1)));
        others_opened >= MIN_TRACED.into()
            && u64::from(stayed) * others_opened >= 2 * others_stayed * u64::from(dialled)
    }

    /// The caller that is to blame for one socket, and what it did.
    fn blame(&self, trace: &Trace) -> (Role, Caller<'a>) {
        let (last, is_pinged) = (self.caller(trace.last_user), self.pingers.contains(&trace.last_user));
        match (last, self.caller(trace.opener)) {
            // Nobody has used it since it was opened, so nobody else has had it.
            (_, opener) if trace.last_user == Capture::None => (Role::Opened, opener),
            (Caller::Own(..) | Caller::Missing, _) if !is_pinged => (Role::LastUsed, last),
            // A capture that failed may have been anybody's.
            _ if trace.last_user == Capture::Failed => (Role::LastUsed, last),
            (_, opener @ Caller::Own(_, frame))
                if self.stands_out(frame) || is_pinged && self.is_unshared =>
            {
                (Role::Opened, opener)
            }
            (_, Caller::Missing) if is_pinged => (Role::Opened, Caller::Missing),
            (Caller::NotOwn(_), _) => (Role::LastUsed, last),
            _ => (Role::Opened, Caller::NotOwn(None)),
        }
    }
}
