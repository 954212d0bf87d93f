//! The threads of the processes whose number of threads has risen.

use anyhow::{Result, ensure};
use kleak_common::thread::MAX_WATCHED;
use serde::{Deserialize, Serialize};

use super::section::{Reading, Section, Writing};
use crate::{
    observation::{
        Observation,
        threads::{PidsLimit, ProcessThreads, ThreadGroup},
    },
    recording::limits::{List, Name},
};

/// Linux has no more thread ids than this.
const MAX_THREADS: u64 = 1 << 22;

#[derive(Serialize, Deserialize)]
pub struct Threads(List<Process>);

#[derive(Serialize, Deserialize)]
struct Process {
    pid: u32,
    groups: List<Group>,
    /// `pids.current` and `pids.max`.
    limit: Option<[u32; 2]>,
}

#[derive(Serialize, Deserialize)]
struct Group {
    name: Name,
    count: u32,
    idle: u32,
    is_one_pool: bool,
}

impl Section for Threads {
    const NAME: &str = "threads";

    fn new(observation: &Observation, _: &mut Writing) -> Result<Self> {
        let group = |ThreadGroup { name, count, idle, is_one_pool }: &ThreadGroup| Group {
            name: Name::new(name),
            count: *count,
            idle: *idle,
            is_one_pool: *is_one_pool,
        };
        let process = |threads: &ProcessThreads| Process {
            pid: threads.pid,
            groups: threads.groups.iter().map(group).collect(),
            limit: threads.limit.map(|limit| [limit.current, limit.max]),
        };
        Ok(Self(observation.threads.iter().map(process).collect()))
    }

    fn restore(self, observation: &mut Observation, _: &Reading) -> Result<()> {
        let Self(List(processes)) = self;
        let groups = || processes.iter().flat_map(|process| &process.groups.0);
        ensure!(
            processes.len() <= MAX_WATCHED as usize,
            "it has the threads of over {MAX_WATCHED} processes"
        );
        ensure!(groups().map(|group| u64::from(group.count)).sum::<u64>() <= MAX_THREADS, "too many threads");
        ensure!(groups().all(|group| group.idle <= group.count), "more threads are idle than there are");
        let group = |Group { name, count, idle, is_one_pool }| ThreadGroup {
            name: name.shared(),
            count,
            idle,
            is_one_pool,
        };
        let process = |Process { pid, groups, limit }| ProcessThreads {
            pid,
            groups: groups.into_iter().map(group).collect(),
            limit: limit.map(|[current, max]| PidsLimit { current, max }),
        };
        observation.threads = processes.into_iter().map(process).collect();
        Ok(())
    }
}
