//! One snapshot, sorted into named groups.

use std::{sync::Arc, time::Duration};

use rustc_hash::FxHashMap;

use super::{GroupKey, Owner};
use crate::snapshot::{AcceptQueue, Events, Process, ProcessId, Socket};

/// Everything in scope at one moment. It holds every socket, so it lives for one pass only.
#[derive(Debug, Default)]
pub struct Observation {
    /// Monotonic time since boot.
    pub at: Duration,
    /// Each key once. A group with no socket, event or listener in this pass is absent.
    pub groups: Vec<Group>,
    /// Every live process in scope that has a descriptor open, TCP or not, by pid.
    pub processes: FxHashMap<u32, (Arc<Owner>, Process)>,
    /// With `--goroutines`, the reader's pass, if one has finished since the previous observation.
    pub goroutines: Option<crate::goroutines::Pass>,
}

impl Observation {
    /// Whether that very process still runs, and not another with its pid.
    pub fn lives(&self, id: ProcessId) -> bool {
        self.processes.get(&id.pid).is_some_and(|(_, live)| live.id == id)
    }
}

/// The sockets of one group now, and its events since the previous observation.
#[derive(Debug)]
pub struct Group {
    pub key: GroupKey,
    pub sockets: Vec<Socket>,
    /// By process, which may have exited since.
    pub events: Vec<(ProcessId, Events)>,
    /// The listener's pid and queue, for an inbound group that has one.
    pub listener: Option<(u32, AcceptQueue)>,
}

impl Group {
    pub fn new(key: GroupKey) -> Self {
        Self { key, sockets: Vec::new(), events: Vec::new(), listener: None }
    }
}
