//! What a command can ask about, and the answers, as the control socket and the JSON outputs carry them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    clients::Client,
    evidence::TargetEvidence,
    finding::{Finding, Note},
};
use crate::{
    code::{Frame, Unsupported},
    findings::FindingKind,
    growth::Point,
    observation::{AcceptQueue, Direction, Endpoint, Events, Owner, Process, Socket, SocketState, Speaker},
};

/// One group, in brief.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GroupSummary {
    #[serde(flatten)]
    pub owner: Owner,
    pub direction: Direction,
    pub destination: String,
    pub pids: Vec<u32>,
    /// How many more processes there are than `pids` lists.
    pub more_pids: usize,
    /// `sockets` and `stale` list only the states that have any socket.
    pub sockets: BTreeMap<SocketState, u32>,
    pub stale: BTreeMap<SocketState, u32>,
    /// Since the group's history began.
    pub events: Events,
    pub accept_queue: Option<AcceptQueue>,
    /// The count at even steps over the last four windows at most, oldest first.
    pub sparkline: Vec<u32>,
    /// The open findings about it that are not muted.
    pub findings: Vec<FindingKind>,
}

impl GroupSummary {
    /// A group with no processes, sockets or history.
    pub fn empty(owner: Owner, direction: Direction, destination: String) -> Self {
        Self {
            owner,
            direction,
            destination,
            pids: Vec::new(),
            more_pids: 0,
            sockets: BTreeMap::new(),
            stale: BTreeMap::new(),
            events: Events::default(),
            accept_queue: None,
            sparkline: Vec::new(),
            findings: Vec::new(),
        }
    }
}

/// One socket, as an example. The names of the fields are the public JSON keys.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub pid: u32,
    pub fd: u32,
    pub state: SocketState,
    pub local: Endpoint,
    pub peer: Endpoint,
    pub age_seconds: f64,
    pub age_is_exact: bool,
    pub idle_seconds: f64,
    pub unread_bytes: u32,
    pub unacknowledged_bytes: u32,
    /// Who sent the latest payload, where that is known.
    pub last_word: Option<Speaker>,
}

impl From<&Socket> for Sample {
    fn from(socket: &Socket) -> Self {
        Self {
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
            last_word: socket.last_word,
        }
    }
}

/// One group, in full.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GroupDetail {
    pub summary: GroupSummary,
    /// Oldest first, at uneven steps, and ending at the latest census.
    pub history: Vec<Point>,
    pub samples: Vec<Sample>,
}

/// A finding and what is behind it; for a cleared one, as it was at its peak.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FindingDetail {
    pub finding: Finding,
    /// The count over time, as in [`GroupDetail`]. For a cleared finding it ends when the finding cleared.
    pub history: Vec<Point>,
    /// How many seconds ago its growth began, if it was seen to grow.
    pub rising_since: Option<f32>,
    pub samples: Vec<Sample>,
    pub processes: Vec<Process>,
}

/// A live process and its descriptor headroom.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProcessDetail {
    pub owner: Owner,
    pub process: Process,
    /// What most of its descriptors lead to. A list of a whole node has these only for a process past half of its limit.
    pub targets: Vec<TargetEvidence>,
}

/// What to explain.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Target {
    Pod {
        namespace: String,
        pod: String,
    },
    /// The processes of a systemd unit, or of a Docker or Podman container.
    Unit(String),
    Pid(u32),
}

/// All that is known of a pod or a process.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Explanation {
    pub processes: Vec<ProcessDetail>,
    /// Those with a finding first, then the largest.
    pub groups: Vec<GroupDetail>,
    /// The open ones, worst first and muted last, then the cleared ones, newest first.
    pub findings: Vec<FindingDetail>,
    pub notes: Vec<Note>,
    /// With `--goroutines`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub goroutines: Vec<GoDetail>,
    /// Who is connected to it, largest first.
    pub clients: Vec<Client>,
    /// If it stands for a workload: the findings of that workload's other pods.
    pub replicas: Vec<Finding>,
}

/// One Go process.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GoDetail {
    #[serde(flatten)]
    pub owner: Owner,
    pub pid: u32,
    /// Absent, as are the groups, when `unsupported` is there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub count: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unsupported: Option<Unsupported>,
    /// Those in a finding first, then those that have grown most, then the largest.
    pub groups: Vec<GoGroupDetail>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GoGroupDetail {
    pub count: u32,
    /// How far the count is above its lowest of the last twelve windows.
    pub grown: u32,
    pub leaking: bool,
    pub wait_reason: String,
    pub blocked_in: Frame,
    pub created_by: Frame,
    pub stack: Vec<Frame>,
}
