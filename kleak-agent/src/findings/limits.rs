//! What findings say of descriptors and ports: which are held, and how long they will last.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    naming::Owner,
    snapshot::{DescriptorType, TypeCounts},
};

/// How many targets the evidence lists.
pub const MAX_TARGETS: usize = 5;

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
}

impl Forecast {
    pub fn iter(self) -> impl Iterator<Item = (Duration, Resource)> {
        [(self.fds, Resource::Fds), (self.ports, Resource::Ports)]
            .into_iter()
            .filter_map(|(left, of)| Some((left?, of)))
    }

    pub fn nearest(self) -> Option<(Duration, Resource)> {
        self.iter().min()
    }
}

/// An owner's descriptors of one type, which have grown.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grown {
    pub kind: DescriptorType,
    /// All that it holds, and how many of those it has gained.
    pub count: u32,
    pub gained: u32,
    /// Those that have gained the most.
    pub targets: Vec<Target>,
}

/// What several descriptors lead to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Target {
    pub kind: DescriptorType,
    pub name: Arc<str>,
    pub count: u32,
    /// Who is at the other end, if that is a process on this node.
    pub peer: Option<Arc<Owner>>,
}

/// A process at or near its descriptor limit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FullProcess {
    pub used: u32,
    pub limit: u64,
    pub types: TypeCounts,
    pub targets: Vec<Target>,
    /// How many of its owner's processes have ended there, and whether this one has.
    pub exits: u32,
    pub has_exited: bool,
}

/// The ports to one destination, all or nearly all in use.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct FullRange {
    /// By sockets that have a descriptor, which those in `TIME_WAIT` have not.
    pub held: u32,
    /// Unknown once every process of the pod has gone.
    pub limit: Option<u32>,
    /// Since the finding opened, and whether any was of late.
    pub failed_connects: u64,
    pub is_failing: bool,
}
