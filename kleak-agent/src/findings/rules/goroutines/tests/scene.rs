//! A simulated Go process, judged at the default window.

use std::{
    net::SocketAddr,
    sync::Arc,
    time::{Duration, SystemTime},
};

use crate::{
    findings::{Change, Finding, FindingKind, Judge, Settings, goroutines::LONG_LIVED},
    goroutines::{Census, Frame, Group, Pass, Reading, Site, Unsupported},
    naming::{self, Destination, GroupKey, Owner},
 observation::Observation,
    snapshot::{Direction, Process, ProcessId, Socket, SocketState},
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

    fn count(&self, wanted: impl Fn(f32, f32) -> bool) -> u32 {
        self.0.iter().filter(|(begin, end)| wanted(*begin, *end)).count().try_into().unwrap()
    }

    pub fn live(&self, now: f32) -> u32 {
        self.count(|begin, end| (begin..end).contains(&now))
    }

    /// These as goroutines that wait in `function`.
    pub fn group(&self, now: f32, function: &str, wait_reason: &str) -> Group {
        let frame = |function: &str| Frame { function: function.into(), file: "/src/a.go".into(), line: 9 };
        Group {
            site: Site {
                created_by: frame("k8s.io/wait.(*Group).Start"),
                wait_reason: wait_reason.into(),
                blocked_in: frame(function),
            },
            count: self.live(now),
            stack: vec![frame(function), frame("example.com/shop.serve")],
            resumed: 0,
            departed: self.count(|begin, end| end <= now && end > now - STEP && end - begin > LONG_LIVED),
        }
    }
}

/// The process at one moment.
#[derive(Default)]
pub struct Moment {
    pub groups: Vec<Group>,
    pub inbound: u32,
    pub outbound: u32,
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
    pub judge: Judge,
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
    let judge = Judge::new(Settings {
        window: WINDOW,
        interval: WINDOW / PASSES_PER_WINDOW,
        stale_after: WINDOW / 2,
        watch_timeout: WINDOW * 7,
        ignore: Vec::new(),
        node: String::new(),
    });
    let mut outcome = Outcome { opened: Vec::new(), cleared: Vec::new(), judge };
    let owner = Arc::new(Owner { process: "app".into(), ..Owner::default() });
    for pass in 0..=windows * PASSES_PER_WINDOW {
        let now = pass as f32 * STEP;
        let observation = observe(WINDOW * pass / PASSES_PER_WINDOW, &owner, moment_at(now));
        for change in outcome.judge.observe(&observation, SystemTime::UNIX_EPOCH) {
            let (list, finding) = match change {
                Change::Opened(finding) => (&mut outcome.opened, finding),
                Change::Cleared(finding) => (&mut outcome.cleared, finding),
            };
            list.extend((finding.kind == FindingKind::Goroutines).then_some((now, finding)));
        }
    }
    outcome
}

fn observe(at: Duration, owner: &Arc<Owner>, mut moment: Moment) -> Observation {
    let mut observation = Observation { at, ..Observation::default() };
    if moment.has_exited {
        return observation;
    }
    let process = Process { id: PROCESS, descriptors: 3, descriptor_limit: 1 << 20 };
    observation.processes.insert(PROCESS.pid, (Arc::clone(owner), process));
    for (direction, count) in [(Direction::Inbound, moment.inbound), (Direction::Outbound, moment.outbound)] {
        let key = GroupKey { owner: Arc::clone(owner), direction, destination: Destination::Other };
        observation
            .groups
            .push(naming::Group { sockets: (0..count).map(socket).collect(), ..naming::Group::new(key) });
    }
    moment.groups.retain(|group| group.count > 0);
    let census = Census { total: moment.groups.iter().map(|group| group.count).sum(), groups: moment.groups };
    let reading = Reading {
        process: PROCESS,
        owner: Arc::clone(owner),
        census: moment.unsupported.map_or(Ok(census), Err),
    };
    observation.goroutines = Some(Pass { at, readings: vec![reading], is_only_look: moment.is_only_look });
    observation
}

fn socket(inode: u32) -> Socket {
    let address = SocketAddr::from(([10, 0, 0, 1], 80)).into();
    Socket {
        inode,
        pid: PROCESS.pid,
        fd: inode,
        state: SocketState::Established,
        local: address,
        peer: address,
        age_ms: 0,
        age_is_exact: true,
        idle_ms: 0,
        unread: 0,
        unacknowledged: 0,
        unanswered_ms: 0,
        eof_read: false,
    }
}
