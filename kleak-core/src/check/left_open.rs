//! What each process of a run left open when it ended.
//!
//! The kernel counts the connections that were closed only because their process was ending. The last censuses before
//! that tell which of them were leaked.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc, time::Duration};

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use super::look::Look;
use crate::{
    findings::{FindingKind, Settings},
    observation::{
        Destination, Direction, Event, Events, Group, GroupKey, Observation, Owner, ProcessId, Socket,
        SocketState,
    },
    origins::{
        self,
        provenance::{MIN_TRACED, Provenance},
        traces::TraceHistory,
    },
    report,
    selectors::selector::Labels,
};

/// A process with this many leaked connections fails the run. A suite's few forgotten clients stay below it.
const LEAKED_FOR_A_LEAK: u32 = 10;
/// Without stacks, stranded connections count as leaked once there are this many to one place. A pool that fills
/// slowly strands a few too.
const STRANDED_FOR_A_LEAK: u32 = 20;
/// The idle connections to one server that a default HTTP client keeps, as Go's does.
const KEEPALIVES: u32 = 2;
/// Runtimes whose pools do not notice that a server has ended an idle connection. The number is for how many servers
/// that runtime's usual pool keeps such a connection. It applies where no stack names the pool.
const LAZY_RUNTIMES: [(&str, u32); 5] =
    [("java", u32::MAX), ("python", 10), ("ruby", 10), ("perl", 10), ("php", 10)];
/// A server that still holds a connection this long after its client closed it has forgotten it.
const SERVER_CLOSES_WITHIN_MS: u64 = 500;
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
    /// How many were left unused while new ones were opened.
    pub stranded: u32,
    /// How many of `sockets` are leaked.
    pub leaked_sockets: u32,
    /// Some are leaked, and their process has enough leaked connections in all to fail the run.
    pub is_leak: bool,
    /// They are the idle connections that a default client keeps.
    pub is_keepalive: bool,
    /// The finding that they would have become in a longer run.
    pub kind: FindingKind,
    /// Where they come from, in the keys of a finding's evidence.
    #[serde(flatten)]
    pub provenance: report::Evidence,
}

/// A process, and where its connections lead. The process's name is left out, because `exec` changes the name and
/// keeps the connections.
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
    latest: Look,
    /// The census before the latest, which may have caught a shutdown half done.
    before: Look,
    /// Set once the process seems to be ending.
    ending: Option<Ending>,
    /// What has happened to the connections since the process began to end.
    events: Events,
    /// The name of the process's executable.
    program: String,
    is_alive: bool,
    censuses_since_end: u32,
}

#[derive(Clone, Copy)]
struct Ending {
    /// When the process first seemed to be ending.
    since: Duration,
    /// How many of the connections its end has closed.
    closed: u32,
}

impl Tracker {
    /// `program` gives the name of a process's executable. The process itself may be named after its script.
    pub fn record(&mut self, observation: &Observation, program: impl Fn(u32) -> Option<String>) {
        let known: FxHashSet<u32> = self.places.keys().map(|(id, ..)| id.pid).collect();
        self.traces
            .record(observation, |pid| known.contains(&pid) || observation.processes.contains_key(&pid));
        let mut looks = FxHashMap::default();
        for group in &observation.groups {
            self.record_events(group, observation.at);
            // A server need not close a connection until its client has closed the other end.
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
                        connections.program =
                            program(process.id.pid).unwrap_or_else(|| group.key.owner.process.clone());
                        connections.owner = group.key.owner.clone();
                    }
                    looks.insert(place(process.id, &group.key), Look::of(own, &self.traces));
                }
            }
        }
        self.places.retain(|place, connections| connections.advance(place, observation, looks.remove(place)));
    }

    /// Counts what the end of a process has closed. No census need have seen those connections.
    fn record_events(&mut self, group: &Group, now: Duration) {
        for (id, events) in &group.events {
            let place = place(*id, &group.key);
            if events[Event::LeftOpen] > 0 {
                let owner = &group.key.owner;
                let sibling = self.places.iter().find(|((other, ..), _)| other == id);
                let program = sibling.map_or(&owner.process, |(_, it)| &it.program).clone();
                let new = || Connections { owner: owner.clone(), program, ..Connections::default() };
                let connections = self.places.entry(place.clone()).or_insert_with(new);
                connections.ending.get_or_insert(Ending { since: now, closed: 0 }).closed +=
                    u32::try_from(events[Event::LeftOpen]).unwrap_or(0);
            }
            if let Some(connections) = self.places.get_mut(&place).filter(|it| it.ending.is_some()) {
                connections.events += events;
            }
        }
    }

    /// Leaks first, and then the largest. A process that still runs is about to be killed, so all that it holds counts.
    pub fn finish(&self, settings: &Settings) -> Vec<LeftOpen> {
        let places: Vec<_> = self.places.iter().collect();
        let processes = places.chunk_by(|a, b| a.0.0 == b.0.0);
        let mut entries: Vec<_> = processes.flat_map(|places| self.judge(places, settings)).collect();
        entries.sort_by_key(|it| Reverse((it.is_leak, it.leaked_sockets, it.sockets)));
        entries
    }

    /// The places of one process are judged together, since a suite may start a server for each of its cases.
    fn judge(&self, places: &[(&Place, &Connections)], settings: &Settings) -> Vec<LeftOpen> {
        // If a process is its own server, its exit closes both ends. A server that closed first is then no sign of a leak.
        let own_ports: FxHashSet<_> = places
            .iter()
            .filter(|((_, direction, _), it)| *direction == Direction::Inbound && it.ending.is_some())
            .map(|(place, _)| port(place))
            .collect();
        let mut entries = Vec::new();
        // The indexes of the entries whose ended connections a pool may be keeping, by that pool's limit of servers.
        let mut lazily_kept = BTreeMap::<u32, Vec<usize>>::new();
        for (place @ (id, direction, destination), connections) in places {
            let (sockets, look) = connections.left(place);
            let kind = FindingKind::of_pile(look.state.unwrap_or(SocketState::Established));
            let labels = Labels::new(&connections.owner, kind, Some((*direction, destination)));
            if sockets == 0 || settings.mutes(&labels) {
                continue;
            }
            let is_outbound = *direction == Direction::Outbound;
            // `None` among the own ports stands for those that were folded into `Other`. Connections to them may have
            // been folded too, but no other destination without a port, such as the API server, is one of them.
            let is_own_server = own_ports.contains(&port(place))
                && (port(place).is_some() || *destination == Destination::Other);
            let at_exit = if is_outbound && !is_own_server { connections.ended_at_exit() } else { 0 };
            let mut ended = look.ended.max(at_exit);
            if let Some((_, usual)) =
                LAZY_RUNTIMES.iter().find(|(name, _)| is_outbound && connections.program.starts_with(name))
            {
                // When a server stops, all of the pool's connections to it end together. They count as one.
                ended = ended.min(1);
                if ended > 0 && look.left_behind == 0 {
                    lazily_kept.entry(look.lazily_kept.unwrap_or(*usual)).or_default().push(entries.len());
                }
            }
            let stranded = look.stranded(sockets);
            let unexplained = if stranded >= STRANDED_FOR_A_LEAK { stranded } else { 0 };
            let leaked_sockets = sockets.min((ended + look.unread).max(look.left_behind).max(unexplained));
            // A short process ends before any census, and then only the count of bytes at its close tells.
            let has_answers =
                if look.held > 0 { look.are_keepalives } else { connections.events[Event::BytesAtClose] > 0 };
            let entry = LeftOpen {
                owner: Owner::clone(&connections.owner),
                direction: *direction,
                destination: destination.to_string(),
                pids: [id.pid],
                sockets,
                stranded,
                leaked_sockets,
                is_leak: false,
                // Python closes its clients' pools itself, so what is left after that was nobody's keep-alive.
                is_keepalive: is_outbound
                    && has_answers
                    && sockets <= KEEPALIVES
                    && stranded == 0
                    && !connections.program.starts_with("python"),
                kind,
                provenance: report::Evidence::default(),
            };
            entries.push((entry, look));
        }
        for (most_servers, kept) in lazily_kept {
            if kept.len() as u64 <= u64::from(most_servers) {
                // A healthy pool keeps this many ended connections, so only the unread ones are leaked.
                for index in kept {
                    let (entry, look) = &mut entries[index];
                    entry.leaked_sockets = look.unread.min(entry.sockets);
                }
            }
        }
        let leaked: u32 = entries.iter().map(|(it, _)| it.leaked_sockets).sum();
        let of_leaks: Vec<_> =
            entries.iter().filter(|(it, _)| it.leaked_sockets > 0).map(|(_, look)| *look).collect();
        let closes_silently = places.iter().any(|(_, it)| it.closes_silently());
        let of_leaks = self.provenance(&of_leaks, closes_silently);
        let complete = |(entry, look): (LeftOpen, &Look)| {
            let is_leak = entry.leaked_sockets > 0 && leaked >= LEAKED_FOR_A_LEAK;
            let provenance = match entry.direction {
                Direction::Inbound => report::Evidence::default(),
                // This place has too few to show an origin, so all of the process's leaks are taken together.
                Direction::Outbound if is_leak && look.held < MIN_TRACED => of_leaks.clone(),
                Direction::Outbound => self.provenance(&[look], closes_silently),
            };
            LeftOpen {
                is_leak,
                is_keepalive: entry.is_keepalive && entry.leaked_sockets == 0,
                provenance,
                ..entry
            }
        };
        entries.into_iter().map(complete).collect()
    }

    fn provenance(&self, looks: &[&Look], closes_silently: bool) -> report::Evidence {
        let sample: Vec<_> =
            looks.iter().flat_map(|it| &it.sample).map(|(socket, trace)| (socket, trace.as_ref())).collect();
        if sample.is_empty() {
            return report::Evidence::default();
        }
        let provenance = origins::attribution::provenance(&self.traces, &sample, MIN_TRACED);
        // A runtime that closes silently closes its leaked connections too, so the closed ones are no comparison.
        origins::words::evidence(&Provenance {
            closed: provenance.closed.filter(|_| !closes_silently),
            ..provenance
        })
    }
}

fn port((.., destination): &Place) -> Option<u16> {
    match destination {
        Destination::Service(_, port) | Destination::Port(port) => Some(*port),
        Destination::Address(address) => Some(address.port),
        _ => None,
    }
}

impl Connections {
    /// Takes in one census, whose `look` is absent if it found none of these connections. Returns whether there is
    /// still a reason to follow them.
    fn advance(&mut self, place @ (id, ..): &Place, observation: &Observation, look: Option<Look>) -> bool {
        self.is_alive = observation.lives(*id);
        if !self.is_alive {
            // The count of its last closes may come with the next census.
            self.censuses_since_end += 1;
            return self.censuses_since_end < 2 || self.left(place).0 > 0;
        }
        let is_ending = observation.processes[&id.pid].1.is_ending;
        let Ending { since, closed } = self.ending.unwrap_or(Ending { since: observation.at, closed: 0 });
        let is_shutting_down = is_ending && observation.at.saturating_sub(since) <= SHUTDOWN;
        self.ending =
            is_ending.then_some(Ending { since, closed: if is_shutting_down { closed } else { 0 } });
        // During a shutdown, the two looks from before it are kept.
        if !is_shutting_down {
            self.before = std::mem::replace(&mut self.latest, look.unwrap_or_default());
        }
        self.ending.is_some() || self.latest.held > 0 || self.before.held > 0
    }

    fn closes_silently(&self) -> bool {
        CLOSE_SILENTLY.iter().any(|name| self.program.starts_with(name))
    }

    /// How many of the connections that the exit closed had already been ended by their server. A census may have missed
    /// that. If we neither sent the first FIN nor reset the connection, the server closed first.
    fn ended_at_exit(&self) -> u32 {
        let count = |event| self.events[event];
        let closed = count(Event::LeftOpen).min(count(Event::Closed));
        let ended_by_us =
            [Event::ClosedFirst, Event::SentGoodbye, Event::SentAbort, Event::SentUnreadData].map(count);
        closed.saturating_sub(ended_by_us.iter().sum()).try_into().unwrap_or(u32::MAX)
    }

    /// How many connections were left open, and the census that shows them best.
    fn left(&self, (_, direction, destination): &Place) -> (u32, &Look) {
        let Self { latest, before, .. } = self;
        let fuller = if before.held > latest.held { before } else { latest };
        // The kernel counts nothing as left open by a runtime that closes silently, nor for a socket that never connected.
        // Their end looks like a proper teardown, so only what had gone wrong before it counts.
        let is_unseen = *destination == Destination::Unknown || self.closes_silently();
        // An ended or unread connection may have been about to be closed at one census, but not at two in a row.
        let lasting = (latest.ended + latest.unread).min(before.ended + before.unread);
        let unseen =
            if is_unseen { fuller.stranded(fuller.held).max(fuller.left_behind).max(lasting) } else { 0 };
        match self.ending {
            Some(Ending { closed, .. }) if *direction == Direction::Inbound => {
                (closed.min(fuller.held).max(unseen), fuller)
            }
            Some(Ending { closed, .. }) => (closed.max(unseen), fuller),
            None if self.is_alive => (latest.held, latest),
            None => (unseen, fuller),
        }
    }
}

/// The process that left the most open, with their number. Idle keep-alives do not count.
pub fn worst_process(entries: &[LeftOpen]) -> Option<(&LeftOpen, u32)> {
    let mut processes = BTreeMap::new();
    for entry in entries.iter().filter(|it| !it.is_keepalive) {
        processes.entry(entry.pids).or_insert((entry, 0)).1 += entry.sockets;
    }
    processes.into_values().max_by_key(|(_, sockets)| *sockets)
}

#[cfg(test)]
mod tests;
