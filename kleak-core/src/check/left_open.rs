//! What each process of a run left open when it ended.
//!
//! The kernel counts the connections that were closed only because their process was ending. The last censuses before
//! that tell which of them had been left unused while new ones were opened.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc, time::Duration};

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use crate::{
    findings::{FindingKind, Settings},
    kinds::connections::summary::most_common,
    observation::{
        Destination, Direction, Event, GroupKey, Observation, Owner, ProcessId, Socket, SocketState, Trace,
    },
    origins::{self, provenance::Provenance, traces::TraceHistory},
    report,
    selectors::selector::Labels,
};

/// So many stranded connections to one place are a leak. A suite's few shared clients stay below it.
pub const STRANDED_FOR_A_LEAK: u32 = 20;
/// A pool opens its connections within this long of their first use. One that is opened later has passed them over.
const BURST_MS: u64 = 100;
/// A server that has not closed its end this long after the client did will not.
const SERVER_CLOSES_WITHIN_MS: u64 = 500;
/// How many connections of a process to one place are kept, to tell where they come from.
const SAMPLE: usize = 500;
/// A process that lives on for this long after it seemed to shut down had only dropped its handler of SIGINT.
const SHUTDOWN: Duration = Duration::from_secs(5);
/// Runtimes that close what is left on their way out, with no sign that the kernel could see.
/// Python gives a sign, but only after `atexit`, where urllib3 closes its pools.
const CLOSE_SILENTLY: [&str; 5] = ["node", "python", "ruby", "perl", "php"];

/// The connections to one place that one process left open.
#[derive(Clone, Debug, Serialize)]
pub struct LeftOpen {
    #[serde(flatten)]
    pub owner: Owner,
    pub direction: Direction,
    pub destination: String,
    pub pids: [u32; 1],
    pub sockets: u32,
    /// How many were left unused while new ones were opened, and whether they are enough for a leak.
    pub stranded: u32,
    pub is_leak: bool,
    /// The finding that they would have become in a longer run.
    pub kind: FindingKind,
    /// Where they come from, in the keys of a finding's evidence, and in a sentence if the origin is known.
    #[serde(flatten)]
    pub provenance: report::Evidence,
    #[serde(skip)]
    pub origin: Option<String>,
}

/// A process, and where its connections lead. Its name is no part of this: `exec` changes that, but not the connections.
type Place = (ProcessId, Direction, Destination);

fn place(id: ProcessId, key: &GroupKey) -> Place {
    (id, key.direction, key.destination.clone())
}

/// Follows every process of a run.
#[derive(Default)]
pub struct Tracker {
    places: BTreeMap<Place, Connections>,
    traces: TraceHistory,
}

/// What is known of the connections of one process to one place.
#[derive(Default)]
struct Connections {
    /// The process as it was named when it last held any.
    owner: Arc<Owner>,
    /// The latest census, and the one before: a shutdown may have been under way in the latest.
    looks: [Look; 2],
    /// How many the process has closed since it first seemed to be ending, and when that was.
    closed_by_end: Option<(u32, Duration)>,
    closes_silently: bool,
    is_alive: bool,
    censuses_since_end: u32,
}

/// The connections that a process held to one place at one census.
#[derive(Clone, Default)]
struct Look {
    held: u32,
    /// Those that had been unused for longer than a burst, and those of them from before the latest one.
    unused: u32,
    passed_over: u32,
    /// The connections of the latest burst, which nothing has had the chance to pass over.
    newest: u32,
    state: Option<SocketState>,
    /// The last ones, which were most likely opened after the process was armed.
    sample: Vec<(Socket, Option<Trace>)>,
}

/// An answer is use, however late it comes. What goes on arriving unasked is none, as on a forgotten subscription.
fn unused_ms(socket: &Socket) -> u64 {
    let is_subscribed = socket.received.segments > socket.sent.segments.saturating_add(2);
    if is_subscribed { socket.silent_ms } else { socket.idle_ms }
}

impl Look {
    fn of(sockets: &[&Socket], traces: &TraceHistory) -> Self {
        let count = |wanted: &dyn Fn(&Socket) -> bool| {
            sockets.iter().filter(|it| wanted(it)).count().try_into().unwrap_or(u32::MAX)
        };
        let burst = sockets.iter().map(|socket| socket.age_ms).min().unwrap_or(0) + BURST_MS;
        // A pool's live connections would only blur the picture.
        let is_mixed = sockets.iter().any(|socket| unused_ms(socket) >= burst);
        let typical = sockets.iter().filter(|socket| !is_mixed || unused_ms(socket) >= burst);
        Self {
            sample: typical.rev().take(SAMPLE).map(|it| (**it, traces.trace(it).cloned())).collect(),
            held: count(&|_| true),
            unused: count(&|socket| unused_ms(socket) >= BURST_MS),
            passed_over: count(&|socket| unused_ms(socket) >= burst),
            newest: count(&|socket| socket.age_ms < burst),
            state: most_common(sockets.iter().map(|socket| socket.state), 1)
                .1
                .first()
                .map(|(state, _)| *state),
        }
    }

    /// Of `left` connections. The newest go with the ones before them, unless they outnumber those, as a pool would.
    fn stranded(&self, left: u32) -> u32 {
        // More than were held means that it dialled again after this census.
        let (passed_over, newest) = if left > self.held {
            (self.unused, left - self.unused)
        } else {
            (self.passed_over, self.newest)
        };
        left.min(passed_over + newest.min(passed_over))
    }
}

impl Tracker {
    /// `program` gives the name of a process's executable. The process itself may go by that of its script.
    pub fn record(&mut self, observation: &Observation, program: impl Fn(u32) -> Option<String>) {
        let known: FxHashSet<u32> = self.places.keys().map(|(id, ..)| id.pid).collect();
        self.traces
            .record(observation, |pid| known.contains(&pid) || observation.processes.contains_key(&pid));
        let mut looks = FxHashMap::default();
        for group in &observation.groups {
            for (id, events) in group.events.iter().filter(|(_, events)| events[Event::LeftOpen] > 0) {
                let new = || Connections { owner: group.key.owner.clone(), ..Connections::default() };
                let connections = self.places.entry(place(*id, &group.key)).or_insert_with(new);
                connections.closed_by_end.get_or_insert((0, observation.at)).0 +=
                    u32::try_from(events[Event::LeftOpen]).unwrap_or(0);
            }
            // While its client is there, a connection is not the server's to close.
            let is_its_own = |socket: &&Socket| {
                group.key.direction == Direction::Outbound
                    || matches!(socket.state, SocketState::CloseWait | SocketState::Dead)
                        && socket.idle_ms >= SERVER_CLOSES_WITHIN_MS
            };
            let mut sockets: Vec<_> = group.sockets.iter().filter(is_its_own).collect();
            sockets.sort_by_key(|socket| socket.pid);
            for own in sockets.chunk_by(|a, b| a.pid == b.pid) {
                if let Some((_, process)) = observation.processes.get(&own[0].pid) {
                    let connections = self.places.entry(place(process.id, &group.key)).or_default();
                    if connections.owner != group.key.owner {
                        let program =
                            program(process.id.pid).unwrap_or_else(|| group.key.owner.process.clone());
                        connections.closes_silently =
                            CLOSE_SILENTLY.iter().any(|name| program.starts_with(name));
                        connections.owner = group.key.owner.clone();
                    }
                    looks.insert(place(process.id, &group.key), Look::of(own, &self.traces));
                }
            }
        }
        self.places.retain(|place @ (id, ..), connections| {
            connections.is_alive = observation.lives(*id);
            if !connections.is_alive {
                // The count of its last closes may come with the next census.
                connections.censuses_since_end += 1;
                return connections.censuses_since_end < 2 || connections.left(place).0 > 0;
            }
            // The looks from before a shutdown are kept, while it may still be one.
            let is_ending = observation.processes[&id.pid].1.is_ending;
            let (closed, since) = connections.closed_by_end.unwrap_or((0, observation.at));
            let is_shutting_down = is_ending && observation.at.saturating_sub(since) <= SHUTDOWN;
            connections.closed_by_end =
                is_ending.then_some((if is_shutting_down { closed } else { 0 }, since));
            if !is_shutting_down {
                connections.looks.swap(0, 1);
                connections.looks[0] = looks.remove(place).unwrap_or_default();
            }
            connections.closed_by_end.is_some() || connections.looks.iter().any(|look| look.held > 0)
        });
    }

    /// Leaks first, and then the largest. A process that still runs is about to be killed, with all that it holds.
    pub fn finish(&self, settings: &Settings) -> Vec<LeftOpen> {
        let entry = |(place, connections): (&Place, &Connections)| {
            let (id, direction, destination) = place;
            let (sockets, look) = connections.left(place);
            let (stranded, kind) = (
                look.stranded(sockets),
                FindingKind::of_pile(look.state.unwrap_or(SocketState::Established)),
            );
            let labels = Labels::new(&connections.owner, kind, Some((*direction, destination)));
            let sample: Vec<_> = look.sample.iter().map(|(socket, trace)| (socket, trace.as_ref())).collect();
            let provenance = (*direction == Direction::Outbound && !sample.is_empty()).then(|| {
                let provenance =
                    origins::attribution::provenance(&self.traces, &sample, origins::provenance::MIN_TRACED);
                // What a runtime closes on its way out is among those that were closed.
                Provenance {
                    closed: provenance.closed.filter(|_| !connections.closes_silently),
                    ..provenance
                }
            });
            (sockets > 0 && !settings.mutes(&labels)).then(|| LeftOpen {
                owner: Owner::clone(&connections.owner),
                direction: *direction,
                destination: destination.to_string(),
                pids: [id.pid],
                sockets,
                stranded,
                is_leak: stranded >= STRANDED_FOR_A_LEAK,
                kind,
                provenance: provenance.as_ref().map(origins::words::evidence).unwrap_or_default(),
                origin: provenance.as_ref().and_then(origins::words::headline),
            })
        };
        let mut entries: Vec<_> = self.places.iter().filter_map(entry).collect();
        entries.sort_by_key(|it| Reverse((it.is_leak, it.sockets)));
        entries
    }
}

impl Connections {
    /// How many connections were left open, and the census that shows them best.
    fn left(&self, (_, direction, destination): &Place) -> (u32, &Look) {
        let [latest, before] = &self.looks;
        let fuller = if before.held > latest.held { before } else { latest };
        // A teardown looks the same as such a runtime's end, so only what had been passed over counts. No event tells
        // of a socket that never connected either.
        let is_unseen = *destination == Destination::Unknown || self.closes_silently;
        let unseen = if is_unseen { fuller.stranded(fuller.held) } else { 0 };
        match self.closed_by_end {
            Some((closed, _)) if *direction == Direction::Inbound => {
                (closed.min(fuller.held).max(unseen), fuller)
            }
            Some((closed, _)) => (closed.max(unseen), fuller),
            None if self.is_alive => (latest.held, latest),
            None => (unseen, fuller),
        }
    }
}

/// The process that left the most open, with their number.
pub fn worst_process(entries: &[LeftOpen]) -> Option<(&LeftOpen, u32)> {
    let mut processes = BTreeMap::new();
    for entry in entries {
        processes.entry(entry.pids).or_insert((entry, 0)).1 += entry.sockets;
    }
    processes.into_values().max_by_key(|(_, sockets)| *sockets)
}

#[cfg(test)]
mod tests;
