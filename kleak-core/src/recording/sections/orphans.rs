//! The processes that have outlived the program that started them.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::section::{Reading, Section, Writing};
use crate::{observation::Observation, recording::limits::List};

/// Their pids.
#[derive(Serialize, Deserialize)]
pub struct Orphans(List<u32>);

impl Section for Orphans {
    const NAME: &str = "orphans";

    fn new(observation: &Observation, _: &mut Writing) -> Result<Self> {
        let orphans = observation.processes.iter().filter(|(_, (_, process))| process.is_orphan);
        let mut pids: Vec<_> = orphans.map(|(pid, _)| *pid).collect();
        pids.sort_unstable();
        Ok(Self(List(pids)))
    }

    fn restore(self, observation: &mut Observation, _: &Reading) -> Result<()> {
        for pid in self.0 {
            observation.processes.get_mut(&pid).context("a process is missing")?.1.is_orphan = true;
        }
        Ok(())
    }
}
