//! The JSON of the commands. Its keys are public, unlike those that cross the control socket.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    growth::Point,
    kinds::descriptors::words::named_types,
    observation::{self, Direction, Owner, ProcessId, SocketState, TypeCounts},
    query::{Explained, Versions},
    report::{
        Explanation, Finding, FindingDetail, GoDetail, GroupDetail, GroupSummary, Note, ProcessDetail,
        Sample, Target,
        clients::Client,
        evidence::{TargetEvidence, TypeName},
        timestamp,
    },
    text::parse_timestamp,
};

#[derive(Serialize)]
pub struct Findings<'a> {
    pub findings: &'a [Finding],
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notes: Option<&'a [Note]>,
}

#[derive(Serialize, Deserialize)]
pub struct Clients {
    pub clients: Vec<Client>,
}

#[derive(Serialize)]
pub struct Scan<'a> {
    findings: &'a [Finding],
    groups: Vec<Group>,
    processes: Vec<Process>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    goroutines: &'a [GoDetail],
}

impl<'a> Scan<'a> {
    pub fn new(
        findings: &'a [Finding],
        groups: &[GroupSummary],
        processes: &[ProcessDetail],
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

/// A `LeakReport` holds one too, from which the plugin makes the page.
#[derive(Serialize, Deserialize)]
pub struct Explain {
    captured_at: String,
    versions: Versions,
    findings: Vec<Detailed<Finding>>,
    notes: Vec<Note>,
    groups: Vec<Detailed<Group>>,
    processes: Vec<Process>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    goroutines: Vec<GoDetail>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    clients: Vec<Client>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    replicas: Vec<Finding>,
}

impl Explain {
    pub fn new(explained: &Explained) -> Self {
        let known = explained.explanation.clone();
        let finding = |it: FindingDetail| Detailed {
            subject: it.finding,
            history: it.history,
            samples: it.samples,
            rising_seconds_ago: it.rising_since,
        };
        let group = |it: GroupDetail| Detailed {
            subject: Group::new(&it.summary),
            history: it.history,
            samples: it.samples,
            rising_seconds_ago: None,
        };
        Self {
            captured_at: timestamp(explained.now),
            versions: explained.versions.clone(),
            findings: known.findings.into_iter().map(finding).collect(),
            notes: known.notes,
            groups: known.groups.into_iter().map(group).collect(),
            processes: known.processes.iter().map(Process::new).collect(),
            goroutines: known.goroutines,
            clients: known.clients,
            replicas: known.replicas,
        }
    }

    /// The reverse of [`Self::new`], for the views. The JSON lacks some things, such as the window and the counts of events.
    pub fn restore(self, target: Target, node: String) -> Explained {
        let processes: Vec<_> = self.processes.into_iter().map(Process::restore).collect();
        let finding = |it: Detailed<Finding>| FindingDetail {
            processes: processes
                .iter()
                .map(|it| it.process)
                .filter(|own| it.subject.pids.contains(&own.id.pid))
                .collect(),
            finding: it.subject,
            history: it.history,
            rising_since: it.rising_seconds_ago,
            samples: it.samples,
        };
        let findings = self.findings.into_iter().map(finding).collect();
        let group = |it: Detailed<Group>| GroupDetail {
            summary: it.subject.restore(),
            history: it.history,
            samples: it.samples,
        };
        Explained {
            target,
            node,
            window: None,
            is_one_look: false,
            now: parse_timestamp(&self.captured_at).unwrap_or(Duration::ZERO),
            versions: self.versions,
            explanation: Explanation {
                processes,
                groups: self.groups.into_iter().map(group).collect(),
                findings,
                notes: self.notes,
                goroutines: self.goroutines,
                clients: self.clients,
                replicas: self.replicas,
            },
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Group {
    #[serde(flatten)]
    owner: Owner,
    direction: Direction,
    destination: String,
    pids: Vec<u32>,
    #[serde(default, skip_serializing_if = "crate::report::is_zero")]
    more_pids: usize,
    sockets: BTreeMap<SocketState, u32>,
    stale: BTreeMap<SocketState, u32>,
}

impl Group {
    fn new(group: &GroupSummary) -> Self {
        let GroupSummary { owner, direction, destination, pids, more_pids, sockets, stale, .. } =
            group.clone();
        Self { owner, direction, destination, pids, more_pids, sockets, stale }
    }

    fn restore(self) -> GroupSummary {
        let Self { owner, direction, destination, pids, more_pids, sockets, stale } = self;
        GroupSummary { pids, more_pids, sockets, stale, ..GroupSummary::empty(owner, direction, destination) }
    }
}

#[derive(Serialize, Deserialize)]
struct Detailed<T> {
    #[serde(flatten)]
    subject: T,
    history: Vec<Point>,
    samples: Vec<Sample>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    rising_seconds_ago: Option<f32>,
}

#[derive(Serialize, Deserialize)]
struct Process {
    #[serde(flatten)]
    owner: Owner,
    pid: u32,
    descriptors: u32,
    descriptor_limit: u64,
    types: BTreeMap<TypeName, u32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    targets: Vec<TargetEvidence>,
}

impl Process {
    fn new(ProcessDetail { owner, process, targets }: &ProcessDetail) -> Self {
        Self {
            owner: owner.clone(),
            pid: process.id.pid,
            descriptors: process.descriptors,
            descriptor_limit: process.descriptor_limit,
            types: named_types(process.types),
            targets: targets.clone(),
        }
    }

    fn restore(self) -> ProcessDetail {
        let Self { owner, pid, descriptors, descriptor_limit, targets, .. } = self;
        let (id, mut types) = (ProcessId { pid, start: 0 }, TypeCounts::default());
        self.types.into_iter().for_each(|(name, count)| types[name.0] = count);
        let process = observation::Process { id, descriptors, descriptor_limit, types, ..Default::default() };
        ProcessDetail { owner, process, targets }
    }
}
