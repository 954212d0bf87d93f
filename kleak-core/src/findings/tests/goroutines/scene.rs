//! A simulated Go process, judged at the default window.

use std::{sync::Arc, time::Duration};

use crate::{
    code::{Frame, Unsupported},
    findings::{Detector, FindingKind},
    observation::{
        self, Observation, Owner, Process, ProcessId,
        goroutines::{Census, Cohort, Group, Pass, Reading, Site, Streams},
    },
    report::{self, Change, Finding},
    simulation::scene::{Connection, HELD, settings},
};

const WINDOW: Duration = Duration::from_mins(10);
const PASSES_PER_WINDOW: u32 = 60;
pub const STEP: f32 = 1.0 / PASSES_PER_WINDOW as f32;
pub const FOR_EVER: f32 = f32::INFINITY;
const PROCESS: ProcessId = ProcessId { pid: 7, start: 0 };

/// When each goroutine or connection begins and ends, in windows.
#[derive(Clone, Default)]
pub struct Lives(pub Vec<(f32, f32)>);

impl Lives {
    /// Random arrivals during `span`, each for a stay drawn by `stay` from a number between 0 and 1.
    pub fn arriving(
        seed: u64,
        per_window: f32,
        span: std::ops::Range<f32>,
        stay: impl Fn(f32) -> f32,
    ) -> Self {
        let (mut random, mut now) = (fastrand::Rng::with_seed(seed), span.start);
        let arrivals = std::iter::from_fn(|| {
            now -= (1.0 - random.f32()).ln() / per_window;
            (now < span.end).then(|| (now, now + stay(random.f32())))
        });
        Self(arrivals.collect())
    }

    pub fn all_at_once(count: usize, begin: f32, end: f32) -> Self {
        Self(vec![(begin, end); count])
    }

    pub fn and(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    /// By the time since the reader first saw them.
    fn cohorts(&self, now: f32, wanted: impl Fn(f32, f32) -> bool) -> Vec<Cohort> {
        let lives = self.0.iter().filter(|(begin, end)| wanted(*begin, *end));
        lives.map(|(begin, _)| Cohort { age: WINDOW.mul_f32(now - begin.max(0.0)), count: 1 }).collect()
    }

    /// These as sockets.
    pub fn sockets(&self, now: f32, like: Connection) -> Vec<(u32, Connection)> {
        let held = (0..).zip(&self.0).filter(|(_, (begin, end))| (*begin..*end).contains(&now));
        held.map(|(inode, (begin, _))| {
            (inode, Connection { born: (*begin).into(), pid: PROCESS.pid, ..like })
        })
        .collect()
    }

    /// These as goroutines that wait in `function`.
    pub fn group(&self, now: f32, function: &str, wait_reason: &str) -> Group {
        let frame = |function: &str| Frame { function: function.into(), file: "/src/a.go".into(), line: 9 };
        Group {
            creator_pc: 0,
            site: Site {
                created_by: frame("k8s.io/wait.(*Group).Start"),
                wait_reason: wait_reason.into(),
                blocked_in: frame(function),
            },
            count: self.sockets(now, HELD).len().try_into().unwrap(),
            stack: vec![frame(function), frame("example.com/shop.serve")],
            ages: self.cohorts(now, |begin, end| (begin..end).contains(&now)),
            resumed: 0,
            departed: self.cohorts(now, |_, end| end <= now && end > now - STEP),
        }
    }
}

/// The process at one moment.
#[derive(Default)]
pub struct Moment {
    pub groups: Vec<Group>,
    pub connections: Vec<Vec<(u32, Connection)>>,
    /// The outbound connections are the other ends of the inbound ones.
    pub talks_to_itself: bool,
    pub streams: Streams,
    pub unsupported: Option<Unsupported>,
    pub has_exited: bool,
    pub is_only_look: bool,
}

impl From<Group> for Moment {
    fn from(group: Group) -> Self {
        Self { groups: vec![group], ..Self::default() }
    }
}

/// The `goroutines` findings that opened and cleared, each with its time in windows.
pub struct Outcome {
    pub opened: Vec<(f32, Finding)>,
    pub cleared: Vec<(f32, Finding)>,
    pub detector: Detector,
}

impl Outcome {
    /// When the one finding opened.
    #[track_caller]
    pub fn opened_once(&self) -> f32 {
        assert_eq!(self.opened.len(), 1, "{:?}", self.opened);
        self.opened[0].0
    }
}

pub fn play(windows: u32, moment_at: impl Fn(f32) -> Moment) -> Outcome {
    let detector = Detector::new(settings(WINDOW));
    let mut outcome = Outcome { opened: Vec::new(), cleared: Vec::new(), detector };
    let owner = Arc::new(Owner { process: "app".into(), ..Owner::default() });
    for pass in 0..=windows * PASSES_PER_WINDOW {
        let now = pass as f32 * STEP;
        let observation = observe(now, &owner, moment_at(now));
        let changed = outcome.detector.evaluate(&observation);
        for change in report::changes(&outcome.detector, &changed) {
            let (list, finding) = match change {
                Change::Opened(finding) => (&mut outcome.opened, finding),
                Change::Cleared(finding) => (&mut outcome.cleared, finding),
            };
            list.extend((finding.kind == FindingKind::Goroutines).then_some((now, finding)));
        }
    }
    outcome
}

fn observe(now: f32, owner: &Arc<Owner>, mut moment: Moment) -> Observation {
    let at = WINDOW.mul_f32(now);
    let mut observation = Observation { at, ..Observation::default() };
    if moment.has_exited {
        return observation;
    }
    let process = Process { id: PROCESS, descriptors: 3, descriptor_limit: 1 << 20, ..Process::default() };
    observation.processes.insert(PROCESS.pid, (Arc::clone(owner), process));
    for connections in moment.connections.iter().filter(|connections| !connections.is_empty()) {
        let mut group = observation::Group::new(connections[0].1.peer.key(owner));
        for (inode, connection) in connections {
            let mut socket = connection.socket(*inode, now.into(), 0.0, WINDOW.as_secs_f64() * 1000.0);
            if moment.talks_to_itself {
                socket.local = socket.peer;
            }
            group.sockets.push(socket);
        }
        observation.groups.push(group);
    }
    moment.groups.retain(|group| group.count > 0);
    let census = Census {
        total: moment.groups.iter().map(|group| group.count).sum(),
        groups: moment.groups,
        streams: moment.streams,
    };
    let reading = Reading {
        process: PROCESS,
        owner: Arc::clone(owner),
        census: moment.unsupported.map_or(Ok(census), Err),
    };
    observation.goroutines = Some(Pass { at, readings: vec![reading], is_only_look: moment.is_only_look });
    observation
}
