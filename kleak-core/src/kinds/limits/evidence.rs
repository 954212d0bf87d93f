//! What findings say of descriptors and ports: which are held, and how long they will last.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    kinds::descriptors::evidence::DescriptorsTo,
    observation::{ProcessId, TypeCounts},
};

/// What a process can run out of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resource {
    Fds,
    /// The local ports to one destination.
    Ports,
    /// The connections that a server admits.
    Server,
    /// The tasks that a container's `pids.max` allows.
    Threads,
}

impl Resource {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Fds => "fds",
            Self::Ports => "ports",
            Self::Server => "server",
            Self::Threads => "threads",
        }
    }
}

/// The time until each resource runs out, where that can be told.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Forecast {
    pub fds: Option<Duration>,
    pub ports: Option<Duration>,
    pub threads: Option<Duration>,
    /// Nobody can read how many connections a server admits, so this is known only once it is zero.
    pub server: Option<Duration>,
}

impl Forecast {
    pub fn iter(self) -> impl Iterator<Item = (Duration, Resource)> {
        [
            (self.fds, Resource::Fds),
            (self.ports, Resource::Ports),
            (self.threads, Resource::Threads),
            (self.server, Resource::Server),
        ]
        .into_iter()
        .filter_map(|(left, of)| Some((left?, of)))
    }

    pub fn nearest(self) -> Option<(Duration, Resource)> {
        self.iter().min()
    }
}

/// A process at or near its descriptor limit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FullProcess {
    pub used: u32,
    pub limit: u64,
    pub types: TypeCounts,
    pub targets: Vec<DescriptorsTo>,
    /// How many of its owner's processes have ended there, and whether this one has.
    pub exits: u32,
    pub has_exited: bool,
    pub process: ProcessId,
    /// If the process dies at its limit, the finding lasts until then, since boot.
    pub until: Option<Duration>,
}

/// The ports to one destination, all or nearly all in use.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct FullRange {
    /// By sockets that have a descriptor, which those in `TIME_WAIT` have not.
    pub held: u32,
    /// Unknown once every process of the pod has gone.
    pub limit: Option<u32>,
    /// The connects that have found no port since the finding opened, when the last did, and whether that was lately.
    pub failed_connects: u64,
    pub failed_at: Option<Duration>,
    pub is_failing: bool,
}
