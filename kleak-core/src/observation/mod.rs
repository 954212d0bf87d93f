//! All that one pass saw, as a value. The later stages read no clock, file or API, so a run can be recorded and replayed.

mod descriptors;
mod events;
pub mod goroutines;
mod group;
mod inodes;
pub mod sample;
mod socket;
pub mod stacks;
pub mod threads;
mod trace;

use std::time::Duration;

pub use descriptors::{DescriptorTarget, DescriptorType, Holding, TypeCounts};
pub use events::{Event, Events};
pub use group::{Destination, Group, GroupKey, Owner, PodKey, Processes};
pub use inodes::Inodes;
pub use socket::{
    AcceptQueue, Direction, Endpoint, Payload, Process, ProcessId, Socket, SocketState, Speaker,
};
use stacks::Tracing;
use threads::ProcessThreads;
pub use trace::{Capture, Trace, thread_name};

/// Everything in scope at one moment. It holds tens of thousands of sockets, so it is not kept for long.
#[derive(Debug, Default, PartialEq)]
pub struct Observation {
    /// When the census began, since boot.
    pub at: Duration,
    /// The same moment since the Unix epoch, for people to read.
    pub wall: Duration,
    /// Each key once. A group with no socket, event or listener in this pass is absent.
    pub groups: Vec<Group>,
    /// The sorted inodes of sockets that the previous observation had, and that are still open but no longer in the sample.
    pub unfollowed: Vec<u32>,
    pub processes: Processes,
    /// What each process holds besides TCP connections, by pid.
    pub holdings: Vec<Holding>,
    /// The threads of each process whose number of them has risen, by pid.
    pub threads: Vec<ProcessThreads>,
    pub tracing: Tracing,
    /// With `--goroutines`, the reader's pass, if one has finished since the previous observation.
    pub goroutines: Option<goroutines::Pass>,
}

impl Observation {
    /// Whether this socket of the previous observation is missing only because it has left the sample. It is still open.
    pub fn has_unfollowed(&self, inode: u32) -> bool {
        self.unfollowed.binary_search(&inode).is_ok()
    }

    /// A process's threads, less those that are known to be idle. The idle threads of a single pool still count, since
    /// they wait for their turn.
    pub fn needed_threads(&self, process: &Process) -> u32 {
        let visited = self.threads.binary_search_by_key(&process.id.pid, |it| it.pid).ok();
        let groups = visited.into_iter().flat_map(|index| &self.threads[index].groups);
        groups.filter(|it| !it.is_one_pool).fold(process.threads, |rest, it| rest.saturating_sub(it.idle))
    }

    /// Whether that very process still runs, and not another with its pid.
    pub fn lives(&self, id: ProcessId) -> bool {
        self.processes.get(&id.pid).is_some_and(|(_, live)| live.id == id)
    }
}
