//! The JSON of the commands. Its keys are public, unlike those that cross the control socket.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{
    growth::Point,
    kinds::descriptors::words::named_types,
    observation::{Direction, Endpoint, Owner, Socket, SocketState},
    query::{Explained, Versions},
    report::{Finding, GoDetail, GroupSummary, Note, ProcessDetail, evidence::TypeName, timestamp},
};

#[derive(Serialize)]
pub struct Findings<'a> {
    pub findings: &'a [Finding],
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notes: Option<&'a [Note]>,
}

#[derive(Serialize)]
pub struct Check<'a, T> {
    pub findings: &'a [Finding],
    pub left_open: &'a [T],
    pub too_short: bool,
    pub starved: bool,
}

#[derive(Serialize)]
pub struct Scan<'a> {
    findings: &'a [Finding],
    groups: Vec<Group<'a>>,
    processes: Vec<Process<'a>>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    goroutines: &'a [GoDetail],
}

impl<'a> Scan<'a> {
    pub fn new(
        findings: &'a [Finding],
        groups: &'a [GroupSummary],
        processes: &'a [ProcessDetail],
        goroutines: &'a [GoDetail],
    ) -> Self {
        Self {
            findings,
            groups: groups.iter().map(Group::new).collect(),
            processes: processes.iter().map(Process::new).collect(),
            goroutines,
        }
    }
}

#[derive(Serialize)]
pub struct Explain<'a> {
    captured_at: String,
    versions: &'a Versions,
    findings: Vec<Detailed<'a, &'a Finding>>,
    notes: &'a [Note],
    groups: Vec<Detailed<'a, Group<'a>>>,
    processes: Vec<Process<'a>>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    goroutines: &'a [GoDetail],
}

impl<'a> Explain<'a> {
    pub fn new(explained: &'a Explained) -> Self {
        let known = &explained.explanation;
        let findings = known.findings.iter().map(|it| Detailed::new(&it.finding, &it.history, &it.samples));
        let groups =
            known.groups.iter().map(|it| Detailed::new(Group::new(&it.summary), &it.history, &it.samples));
        Self {
            captured_at: timestamp(explained.now),
            versions: &explained.versions,
            findings: findings.collect(),
            notes: &known.notes,
            groups: groups.collect(),
            processes: known.processes.iter().map(Process::new).collect(),
            goroutines: &known.goroutines,
        }
    }
}

#[derive(Serialize)]
struct Group<'a> {
    #[serde(flatten)]
    owner: &'a Owner,
    direction: Direction,
    destination: &'a str,
    pids: &'a [u32],
    #[serde(skip_serializing_if = "crate::report::is_zero")]
    more_pids: usize,
    sockets: &'a BTreeMap<SocketState, u32>,
    stale: &'a BTreeMap<SocketState, u32>,
}

impl<'a> Group<'a> {
    fn new(group: &'a GroupSummary) -> Self {
        let GroupSummary { owner, direction, destination, pids, more_pids, sockets, stale, .. } = group;
        Self { owner, direction: *direction, destination, pids, more_pids: *more_pids, sockets, stale }
    }
}

#[derive(Serialize)]
struct Detailed<'a, T> {
    #[serde(flatten)]
    subject: T,
    history: &'a [Point],
    samples: Vec<Sample>,
}

impl<'a, T> Detailed<'a, T> {
    fn new(subject: T, history: &'a [Point], samples: &[Socket]) -> Self {
        let sample = |socket: &Socket| Sample {
            pid: socket.pid,
            fd: socket.fd,
            state: socket.state,
            local: socket.local,
            peer: socket.peer,
            age_seconds: socket.age_ms as f64 / 1e3,
            age_is_exact: socket.age_is_exact,
            idle_seconds: socket.idle_ms as f64 / 1e3,
            unread_bytes: socket.unread,
            unacknowledged_bytes: socket.unacknowledged,
        };
        Self { subject, history, samples: samples.iter().map(sample).collect() }
    }
}

#[derive(Serialize)]
struct Sample {
    pid: u32,
    fd: u32,
    state: SocketState,
    local: Endpoint,
    peer: Endpoint,
    age_seconds: f64,
    age_is_exact: bool,
    idle_seconds: f64,
    unread_bytes: u32,
    unacknowledged_bytes: u32,
}

#[derive(Serialize)]
struct Process<'a> {
    #[serde(flatten)]
    owner: &'a Owner,
    pid: u32,
    descriptors: u32,
    descriptor_limit: u64,
    types: BTreeMap<TypeName, u32>,
}

impl<'a> Process<'a> {
    fn new(ProcessDetail { owner, process }: &'a ProcessDetail) -> Self {
        Self {
            owner,
            pid: process.id.pid,
            descriptors: process.descriptors,
            descriptor_limit: process.descriptor_limit,
            types: named_types(process.types),
        }
    }
}
