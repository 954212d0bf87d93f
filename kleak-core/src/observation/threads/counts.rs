//! What an observation says of threads.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// The threads of one process.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessThreads {
    pub pid: u32,
    /// The largest groups, largest first.
    pub groups: Vec<ThreadGroup>,
    /// Absent if no cgroup limits the process's threads.
    pub limit: Option<PidsLimit>,
}

/// The threads of a process that have one name, digits aside.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ThreadGroup {
    /// As [`crate::observation::thread_name`] gives it, such as `pool-#-thread-#`.
    pub name: Arc<str>,
    pub count: u32,
    /// How many have done no work lately. A thread is not idle until it has been watched for a while.
    pub idle: u32,
    /// Whether most have the same pool's number in their name, as `pool-3-thread-1` and `pool-3-thread-2` do.
    pub is_one_pool: bool,
}

/// The `pids.current` and `pids.max` of the cgroup with the least room left, among a process's own and those above it.
/// Both count every thread of every process in that cgroup.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PidsLimit {
    pub current: u32,
    pub max: u32,
}
