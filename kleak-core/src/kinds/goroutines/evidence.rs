//! What a finding about goroutines rests on.

use serde::{Deserialize, Serialize};

use crate::{
    growth::Episode,
    observation::{Destination, ProcessId, goroutines::Group},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LeakingGroups {
    /// All the goroutines of the processes that have a leaking group.
    pub total: u32,
    /// Largest first.
    pub groups: Vec<LeakingGroup>,
    /// The open streams that the largest group may be waiting on, by destination, most first.
    pub streams: Vec<(Destination, u32)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LeakingGroup {
    pub process: ProcessId,
    pub group: Group,
    pub sign: GoroutineSign,
    pub per_second: Option<f32>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum GoroutineSign {
    /// The group has grown. Its leak lasts while it has at least this many members.
    Growth(Episode<u32>),
    /// Many are stuck in one channel send.
    Crowd,
    /// Many seem stuck in one channel send, as far as two looks can tell.
    StillCrowd,
}

impl GoroutineSign {
    pub fn episode(self) -> Option<Episode<u32>> {
        if let Self::Growth(episode) = self { Some(episode) } else { None }
    }
}
