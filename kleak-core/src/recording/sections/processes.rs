//! The live processes.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::section::{Reading, Section, Writing};
use crate::{
    observation::{Observation, Process, ProcessId},
    recording::limits::{self, List},
};

/// Owner, pid and start, descriptors, and their limit.
#[derive(Serialize, Deserialize)]
pub struct Processes(List<(usize, [u32; 2], u32, u64)>);

impl Section for Processes {
    const NAME: &str = "processes";

    fn new(observation: &Observation, writing: &mut Writing) -> Result<Self> {
        limits::PROCESSES.check(observation.processes.len())?;
        let mut processes: Vec<_> = observation.processes.values().collect();
        processes.sort_unstable_by_key(|(_, process)| process.id);
        let stored = processes.into_iter().map(|(owner, it)| {
            (writing.index(owner), [it.id.pid, it.id.start], it.descriptors, it.descriptor_limit)
        });
        Ok(Self(stored.collect()))
    }

    fn restore(self, observation: &mut Observation, reading: &Reading) -> Result<()> {
        let Self(List(processes)) = self;
        limits::PROCESSES.check(processes.len())?;
        for (owner, [pid, start], descriptors, descriptor_limit) in processes {
            let id = ProcessId { pid, start };
            let process = Process { id, descriptors, descriptor_limit, ..Process::default() };
            observation.processes.insert(pid, (reading.owner(owner)?, process));
        }
        Ok(())
    }
}
