//! What the symptoms of one destination rest on.

use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WriteAfterFin {
    pub per_second: f32,
    pub broken_pipes: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ResetStorm {
    pub per_second: f32,
    /// The counts of the last half window, in the order of [`super::track::RESETS`].
    pub by_cause: [u32; 3],
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Churn {
    pub per_second: f32,
    pub closes_first: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stalled {
    pub wait: Duration,
    /// Absent for a watch that is only silent.
    pub unacknowledged_bytes: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AcceptBacklog {
    pub queued: u32,
    pub backlog: u32,
    /// For a queue that is not full: how long the first in it has waited.
    pub stuck_for: Option<Duration>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unanswered;
