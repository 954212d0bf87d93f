//! A simulated node. All times are in windows from the start of the scene.

use std::{net::Ipv4Addr, ops::Range, sync::Arc, time::Duration};

use fastrand::Rng;

use super::outcome::Outcome;
use crate::{
    findings::{Detector, Settings},
    observation::{
        AcceptQueue, Destination, Direction, Endpoint, Event, Events, Group, GroupKey, Observation, Owner,
        Payload, Process, ProcessId, Socket, SocketState, Speaker,
    },
};

pub const NEVER: f64 = f64::INFINITY;
pub const PID: u32 = 4711;
pub const DESCRIPTOR_LIMIT: u32 = 1024;
/// The node has been up this long when the scene starts.
const UPTIME: Duration = Duration::from_hours(24 * 30);

/// The other end of a connection, as a number: a destination or, inbound, a client.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Peer {
    ApiServer,
    Kubelet,
    Address(u32),
    /// One address, on this port.
    Port(u16),
    Client(u32),
}

/// The life of one descriptor.
#[derive(Clone, Copy, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub struct Connection {
    pub born: f64,
    /// How long it is held.
    pub stay: f64,
    /// From which age it is in which state. It begins established.
    pub states: &'static [(f64, SocketState)],
    /// Whether pings keep flowing while it is established.
    pub pinged: bool,
    /// Until which age it carries requests, after the one that it was opened for.
    pub used_until: f64,
    /// The time between those requests, if it is longer than a census's.
    pub used_every: Option<f64>,
    /// Whether it was opened for a request, and got an answer.
    pub asked: bool,
    pub peer: Peer,
    pub pid: u32,
    /// The process that the probes saw open it, if they did.
    pub opener: Option<u32>,
    pub unread: u32,
    /// How many of those bytes are read in each window.
    pub reads: f64,
    /// From which age a read has stepped over its FIN.
    pub fin_consumed_from: f64,
    /// From which age its data goes unanswered.
    pub unanswered_from: f64,
    /// Its last request gets no answer.
    pub waits: bool,
    /// The kernel had no room for its record.
    pub ageless: bool,
}

/// Outbound, established, silent and never closed.
pub const HELD: Connection = Connection {
    born: 0.0,
    stay: NEVER,
    states: &[],
    pinged: false,
    used_until: 0.0,
    used_every: None,
    asked: true,
    peer: Peer::Address(0),
    pid: PID,
    opener: None,
    unread: 0,
    reads: 0.0,
    fin_consumed_from: NEVER,
    unanswered_from: NEVER,
    waits: false,
    ageless: false,
};
pub const PINGED: Connection = Connection { pinged: true, ..HELD };
pub const WORKING: Connection = Connection { used_until: NEVER, ..HELD };
pub const SERVED: Connection = Connection { peer: Peer::Client(0), ..HELD };
pub const SESSION: Connection = Connection { pinged: true, ..SERVED };

/// Something that happens to short connections, which no census sees.
#[derive(Clone, Copy, Debug)]
pub struct Happening {
    pub at: f64,
    pub events: &'static [Event],
    pub peer: Peer,
    pub pid: u32,
}

/// One process. A pid that is not listed has already exited.
#[derive(Clone, Debug)]
pub struct Life {
    pub pid: u32,
    pub name: &'static str,
    pub span: Range<f64>,
}

pub struct Scene {
    pub settings: Settings,
    pub connections: Vec<Connection>,
    pub happenings: Vec<Happening>,
    pub processes: Vec<Life>,
    pub queue_full: Vec<Range<f64>>,
    pub descriptor_limit: u64,
    /// Every process has outlived its parent.
    pub are_orphans: bool,
    pub agent_starts: f64,
    /// From then on every connection carries requests.
    pub all_used_from: f64,
    /// Meanwhile the API server is a bare address.
    pub unnamed: Range<f64>,
    /// The share of censuses that do not take place.
    pub missed: f64,
    pub rng: Rng,
}

pub fn settings(window: Duration) -> Settings {
    Settings {
        window,
        interval: window / 60,
        stale_after: window / 2,
        watch_timeout: Duration::from_mins(70),
        ignore: Vec::new(),
        node: "worker-1".into(),
        kernel: Some("6.12.9".into()),
        one_look: false,
    }
}

pub fn owner(pod: &str, process: &str) -> Arc<Owner> {
    Arc::new(Owner {
        namespace: "shop".into(),
        pod: pod.into(),
        container: "app".into(),
        unit: String::new(),
        process: process.into(),
    })
}

impl Peer {
    pub fn endpoint(self) -> Endpoint {
        let number = if let Self::Address(number) | Self::Client(number) = self { number } else { 0 };
        Endpoint {
            ip: Ipv4Addr::from_bits(0x0a00_0001 + number).into(),
            port: if let Self::Port(port) = self { port } else { 443 },
        }
    }

    pub fn key(self, owner: &Arc<Owner>) -> GroupKey {
        let (direction, destination) = match self {
            Self::ApiServer => (Direction::Outbound, Destination::ApiServer),
            Self::Kubelet => (Direction::Outbound, Destination::Kubelet),
            Self::Address(_) | Self::Port(_) => (Direction::Outbound, Destination::Address(self.endpoint())),
            Self::Client(_) => (Direction::Inbound, Destination::Port(8080)),
        };
        GroupKey { owner: Arc::clone(owner), direction, destination }
    }
}

impl Connection {
    /// As a census at `now` finds it, for an agent that runs since `since`.
    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "times of a scene are small")]
    pub fn socket(&self, inode: u32, now: f64, since: f64, window_ms: f64) -> Socket {
        let age = now - self.born;
        let state = self.states.iter().rfind(|(from, _)| age >= *from);
        let open_for = state.map_or(age, |(from, _)| *from);
        let (pinging, working) = (if self.pinged { open_for } else { 0.0 }, open_for.min(self.used_until));
        let working = working - self.used_every.map_or(0.0, |every| working % every);
        let used = self.born + pinging.max(working);
        // Sixty pings of 30 bytes in a window, or as many requests of 300.
        let (pings, requests) =
            ((pinging * 60.0) as u32, (working * 60.0).ceil() as u32 + u32::from(self.asked));
        let payload = Payload { bytes: pings * 30 + requests * 300, segments: pings + requests };
        let known = if self.ageless { used } else { self.born.max(used.min(since)) };
        let ago = |time: f64| ((now - time) * window_ms) as u64;
        Socket {
            inode,
            pid: self.pid,
            fd: inode + 3,
            state: state.map_or(SocketState::Established, |(_, state)| *state),
            local: Peer::Address(1 << 20).endpoint(),
            peer: self.peer.endpoint(),
            age_ms: ago(known),
            age_is_exact: self.born >= since && !self.ageless,
            idle_ms: ago(used),
            unread: self.unread - (self.reads * age) as u32,
            unacknowledged: u32::from(age >= self.unanswered_from),
            unanswered_ms: ago(self.born + self.unanswered_from) as u32,
            fin_consumed: age >= self.fin_consumed_from,
            silent_ms: ago(used),
            last_word: self.asked.then_some(if matches!(self.peer, Peer::Client(_)) == self.waits {
                Speaker::Peer
            } else {
                Speaker::Us
            }),
            sent: payload,
            received: payload,
            network: 1,
            weight: 1,
        }
    }
}

impl Scene {
    pub fn new() -> Self {
        Self::seeded(1)
    }

    pub fn seeded(seed: u64) -> Self {
        Self {
            settings: settings(Duration::from_mins(10)),
            connections: Vec::new(),
            happenings: Vec::new(),
            processes: vec![Life { pid: PID, name: "app", span: -100.0..NEVER }],
            queue_full: Vec::new(),
            descriptor_limit: DESCRIPTOR_LIMIT.into(),
            are_orphans: false,
            agent_starts: -0.1,
            all_used_from: NEVER,
            unnamed: NEVER..NEVER,
            missed: 0.0,
            rng: Rng::with_seed(seed),
        }
    }

    /// Takes `censuses` in each window.
    pub fn sampled(mut self, censuses: u32) -> Self {
        self.settings.interval = self.settings.window / censuses;
        self
    }

    /// Uses a window of `seconds`, with 32 censuses in each.
    pub fn short(mut self, seconds: u64) -> Self {
        self.settings = settings(Duration::from_secs(seconds));
        self.sampled(32)
    }

    /// Keeps a server far from its descriptor limit, near which any growth is a symptom.
    pub fn roomy(self) -> Self {
        Self { descriptor_limit: 1 << 20, ..self }
    }

    pub fn agent_starting(mut self, at: f64) -> Self {
        self.agent_starts = at;
        self
    }

    /// What `scan` would say at that time.
    pub fn scanned(mut self, at: f64) -> Outcome {
        self.settings.one_look = true;
        self.agent_starting(at).run(at)
    }

    fn time(&self, windows: f64) -> Duration {
        Duration::from_secs_f64(UPTIME.as_secs_f64() + windows * self.settings.window.as_secs_f64())
    }

    fn id(&self, pid: u32) -> ProcessId {
        let start = self.processes.iter().find(|life| life.pid == pid).map_or(0.0, |life| life.span.start);
        ProcessId { pid, start: u32::try_from(self.time(start).as_millis() / 10).unwrap() }
    }

    /// Runs an agent until `end`.
    pub fn run(self, end: f64) -> Outcome {
        self.run_altered(end, |_, _| {})
    }

    /// Like [`Self::run`], for what a [`Connection`] cannot describe. `alter` gets the time and each group of each census.
    pub fn run_altered(self, end: f64, alter: impl Fn(f64, &mut Group)) -> Outcome {
        let mut outcome = Outcome::new(Detector::new(self.settings.clone()));
        for (now, mut observation) in self.censuses(end) {
            observation.groups.iter_mut().for_each(|group| alter(now, group));
            outcome.evaluate(now, &observation);
        }
        outcome
    }

    /// What an agent observes until `end`, and when.
    pub fn censuses(mut self, end: f64) -> impl Iterator<Item = (f64, Observation)> {
        self.connections.sort_by(|a, b| b.born.total_cmp(&a.born));
        self.happenings.sort_by(|a, b| b.at.total_cmp(&a.at));
        self.happenings.retain(|happening| happening.at > self.agent_starts);
        let step = self.settings.interval.div_duration_f64(self.settings.window);
        let (mut held, mut inode, mut next) = (Vec::new(), 0, self.agent_starts);
        std::iter::from_fn(move || {
            let now = Some(next).filter(|now| *now <= end)?;
            while let Some(connection) = self.connections.pop_if(|connection| connection.born <= now) {
                inode += 1;
                held.push((inode, connection));
            }
            held.retain(|(_, connection)| connection.born + connection.stay > now);
            let observation = self.observe(now, &held);
            next += step;
            while self.rng.f64() < self.missed {
                next += step;
            }
            Some((now, observation))
        })
    }

    fn observe(&mut self, now: f64, held: &[(u32, Connection)]) -> Observation {
        let mut observation =
            Observation { at: self.time(now), wall: self.time(now), ..Observation::default() };
        for life in self.processes.iter().filter(|life| life.span.contains(&now)) {
            let descriptors = held.iter().filter(|(_, connection)| connection.pid == life.pid).count();
            let process = Process {
                id: self.id(life.pid),
                descriptors: u32::try_from(descriptors).unwrap(),
                descriptor_limit: self.descriptor_limit,
                is_orphan: self.are_orphans,
                ..Process::default()
            };
            observation.processes.insert(life.pid, (owner("web-0", life.name), process));
        }
        let Observation { groups, processes, .. } = &mut observation;
        let (gone, mut last) = (owner("web-0", "app"), None);
        let is_unnamed = self.unnamed.contains(&now);
        let mut place = |groups: &mut Vec<Group>, peer: Peer, pid: u32| {
            let peer = match peer {
                Peer::Client(_) => Peer::Client(0),
                Peer::ApiServer if is_unnamed => Peer::Address(0),
                _ => peer,
            };
            if let Some((_, index)) = last.filter(|(of, _)| *of == (peer, pid)) {
                return index;
            }
            let key = peer.key(processes.get(&pid).map_or(&gone, |(owner, _)| owner));
            let index =
                groups.iter().position(|group| group.key.destination == key.destination && group.key == key);
            let index = index.unwrap_or(groups.len());
            if index == groups.len() {
                groups.push(Group::new(key));
            }
            last = Some(((peer, pid), index));
            index
        };

        let window_ms = self.settings.window.as_secs_f64() * 1000.0;
        for (inode, connection) in held {
            let index = place(groups, connection.peer, connection.pid);
            let connection = if now < self.all_used_from {
                *connection
            } else {
                Connection { used_until: NEVER, ..*connection }
            };
            groups[index].sockets.push(connection.socket(*inode, now, self.agent_starts, window_ms));
            if now - connection.born < self.settings.interval.div_duration_f64(self.settings.window)
                && connection.opener.is_some()
            {
                let mut opened = Events::default();
                opened[Event::Opened] = 1;
                groups[index].events.extend(connection.opener.map(|pid| (self.id(pid), opened)));
            }
        }
        while let Some(happening) = self.happenings.pop_if(|happening| happening.at <= now) {
            let index = place(groups, happening.peer, happening.pid);
            let events = &mut groups[index].events;
            if events.last().is_none_or(|(id, _)| id.pid != happening.pid) {
                events.push((self.id(happening.pid), Events::default()));
            }
            happening.events.iter().for_each(|event| events.last_mut().unwrap().1[*event] += 1);
        }
        if !self.queue_full.is_empty() {
            let since = self.queue_full.iter().find(|span| span.contains(&now)).map(|span| span.start);
            let full = since.is_some();
            let waiting = self.settings.window.mul_f64(since.map_or(0.0, |since| now - since));
            let waiting_ms = waiting.as_millis().try_into().unwrap();
            let index = place(groups, Peer::Client(0), PID);
            let queue = AcceptQueue { length: if full { 129 } else { 0 }, backlog: 128, full, waiting_ms };
            groups[index].listener = Some((PID, queue));
        }
        observation
    }
}
