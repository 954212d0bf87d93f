//! Which code is behind some leaked sockets, and how they differ from those that were closed.
//!
//! A leaking call takes a connection from a pool and keeps it, and the next caller dials the replacement. So the stack
//! at a connect names whoever calls most, and it is the stack at a socket's last use that is blamed.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::{library, traces::TraceHistory};
use crate::{
    kinds::connections::summary::most_common,
    snapshot::{Capture, Socket, Trace},
    stacks::Closed,
    symbols::{Call, Frame, Unsupported},
};

/// Fewer traced sockets than this may all be a pool's idle ones.
pub const MIN_TRACED: u32 = 5;
/// A place is an origin if at least one traced socket in this many leads there, and more than one.
const SHARE: u32 = 10;
/// The stack of an origin has this many frames, of which a few are the library's that it called.
const STACK_FRAMES: usize = 8;
const FRAMES_INSIDE: usize = 2;
/// A caller is a keepalive if it has come back to one of its sockets in this many. The young ones have had only one ping.
const RECURRING: i64 = 5;
const MAX_THREADS: usize = 3;

/// What is known of where some sockets come from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Provenance {
    /// How many of them were followed.
    pub traced: u32,
    /// Largest first, and never empty.
    pub origins: Result<Vec<Origin>, Unknown>,
    pub leaked: Profile,
    /// Of those to the same ports that their processes opened and closed while they were armed.
    pub closed: Option<Profile>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// The innermost frame of the program's own code.
    #[serde(flatten)]
    pub frame: Frame,
    pub sockets: u32,
    pub role: Role,
    /// The commonest one around it, innermost first.
    pub stack: Vec<Frame>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    LastUsed,
    Opened,
}

/// Why there is no origin.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unknown {
    NotAsked,
    Unsupported(Unsupported),
    TooFew,
    /// Most were last used by a library on its own, or by nobody who could be found.
    NoCaller,
    /// No place has many of them.
    Spread,
    /// Most were last used by this library, with none of the program's code on the stack.
    Library(String),
}

/// What is typical of some connections.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Profile {
    pub sockets: u32,
    /// The medians, in bytes.
    pub sent: u32,
    pub received: u32,
    /// The threads that opened the most.
    pub threads: Vec<(Arc<str>, u32)>,
}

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

/// Where these leaked outbound sockets come from. Each comes with its trace if it has one, and at `least` so many must.
pub fn provenance(history: &TraceHistory, leaked: &[(&Socket, Option<&Trace>)], least: u32) -> Provenance {
    let (_, pids) = most_common(leaked.iter().map(|(socket, _)| socket.pid), usize::MAX);
    let ports: FxHashSet<u16> = leaked.iter().map(|(socket, _)| socket.peer.port).collect();
    let closed = pids.iter().flat_map(|(pid, _)| history.closed(*pid)).filter(|it| ports.contains(&it.port));
    let known: Vec<_> = leaked.iter().filter_map(|(_, trace)| *trace).collect();
    let followed = known.len().try_into().unwrap_or(u32::MAX);
    let (traced, origins) = match pids.first().and_then(|(pid, _)| history.obstacle(*pid)) {
        _ if !history.has_stacks => (followed, Err(Unknown::NotAsked)),
        Some(obstacle) => (followed, Err(Unknown::Unsupported(obstacle.clone()))),
        None => Attribution::new(history, &known, closed.clone()).origins(least),
    };
    let payload = |(socket, trace): &(&Socket, Option<&'_ Trace>)| {
        // The kernel counts a FIN as a byte.
        let has_fin = socket.fin_consumed || socket.state == crate::snapshot::SocketState::CloseWait;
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

/// Who made a call, as far as one capture says.
#[derive(Clone, Copy)]
enum Caller<'a> {
    /// Nothing: it was not made, or has no names yet.
    Missing,
    /// It failed, or has no frame of the program's own.
    NotOwn,
    /// The stack's id, and the innermost frame of the program's own.
    Own(u32, &'a Frame),
}

/// Decides for each leaked socket whether its last user or its opener is to blame.
struct Attribution<'a> {
    history: &'a TraceHistory,
    leaked: &'a [&'a Trace],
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
            leaked,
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
        match capture {
            Capture::None | Capture::Skipped => Caller::Missing,
            Capture::Failed => Caller::NotOwn,
            Capture::Stack(id) => self.history.calls(id).map_or(Caller::Missing, |calls| {
                calls
                    .iter()
                    .find(|call| call.is_own)
                    .map_or(Caller::NotOwn, |call| Caller::Own(id, &call.frame))
            }),
        }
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

    /// Whom one socket points to.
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
            _ => (Role::Opened, Caller::NotOwn),
        }
    }

    /// How many sockets say anything, and what.
    fn origins(&self, least: u32) -> (u32, Result<Vec<Origin>, Unknown>) {
        let (mut traced, mut places) = (0, BTreeMap::<(&Frame, Role), Vec<u32>>::new());
        for (role, caller) in self.leaked.iter().map(|trace| self.blame(trace)) {
            traced += u32::from(!matches!(caller, Caller::Missing));
            if let Caller::Own(id, frame) = caller {
                places.entry((frame, role)).or_default().push(id);
            }
        }
        let origin = |((frame, role), ids): ((&Frame, Role), Vec<u32>)| {
            let commonest =
                most_common(ids.iter().copied(), 1).1.first().and_then(|(id, _)| self.history.calls(*id));
            let sockets = ids.len().try_into().unwrap_or(u32::MAX);
            Origin { frame: frame.clone(), sockets, role, stack: excerpt(commonest.unwrap_or_default()) }
        };
        let mut origins: Vec<_> = places.into_iter().map(origin).collect();
        let named: u32 = origins.iter().map(|origin| origin.sockets).sum();
        origins.retain(|origin| origin.sockets > 1 && origin.sockets * SHARE >= traced);
        origins.sort_by_key(|origin| Reverse(origin.sockets));
        let verdict = match () {
            () if traced < least => Err(Unknown::TooFew),
            () if named * 2 <= traced => {
                Err(self.library(traced).map_or(Unknown::NoCaller, Unknown::Library))
            }
            () if origins.iter().map(|origin| origin.sockets).sum::<u32>() * 2 <= traced => {
                Err(Unknown::Spread)
            }
            () => Ok(origins),
        };
        (traced, verdict)
    }

    /// The library that was alone on the last stack of most of the `traced` sockets.
    fn library(&self, traced: u32) -> Option<String> {
        let libraries = self.leaked.iter().filter_map(|trace| match trace.last_user {
            Capture::Stack(id) => {
                self.history.calls(id).filter(|calls| calls.iter().all(|call| !call.is_own))
            }
            _ => None,
        });
        let (library, sockets) = most_common(libraries.filter_map(library::of), 1).1.pop()?;
        (sockets * 2 > traced).then(|| library.to_owned())
    }
}

fn excerpt(calls: &[Call]) -> Vec<Frame> {
    let start = calls.iter().position(|call| call.is_own).unwrap_or(0).saturating_sub(FRAMES_INSIDE);
    calls[start..].iter().take(STACK_FRAMES).map(|call| call.frame.clone()).collect()
}
