//! What a command can ask about, and the answers, as the control socket and the JSON outputs carry them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::finding::{Finding, Note};
use crate::{
    code::{Frame, Unsupported},
    findings::FindingKind,
    growth::Point,
    observation::{AcceptQueue, Direction, Events, Owner, Process, Socket, SocketState},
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
    /// Only the states that have any socket, as for `stale`.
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

/// One group, in full.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GroupDetail {
    pub summary: GroupSummary,
    /// Oldest first, at uneven steps, and ending at the latest census.
    pub history: Vec<Point>,
    pub samples: Vec<Socket>,
}

/// A finding and what is behind it; for a cleared one, as it was at its height.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FindingDetail {
    pub finding: Finding,
    /// The count of its population, as in [`GroupDetail`]. That of a cleared finding ends when it cleared.
    pub history: Vec<Point>,
    /// How many seconds ago its growth began, if it was seen to grow.
    pub rising_since: Option<f32>,
    pub samples: Vec<Socket>,
    pub processes: Vec<Process>,
}

/// A live process and its descriptor headroom.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProcessDetail {
    pub owner: Owner,
    pub process: Process,
}

/// What to explain.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Target {
    Pod { namespace: String, pod: String },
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
