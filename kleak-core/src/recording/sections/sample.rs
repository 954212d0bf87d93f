//! How the sockets were sampled. On most nodes both lists are empty.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::section::{Reading, Section, Writing};
use crate::{observation::Observation, recording::limits::List};

/// No machine has the memory for more, and sums of counts stay far from overflowing.
const MAX_SOCKETS: u64 = 1 << 26;

#[derive(Serialize, Deserialize)]
pub struct Sample {
    /// For each socket in turn, how many others it stands for. The zeros at the end are left out.
    others: List<u32>,
    unfollowed: List<u32>,
}

impl Section for Sample {
    const NAME: &str = "sample";

    fn new(observation: &Observation, _: &mut Writing) -> Result<Self> {
        let sockets = observation.groups.iter().flat_map(|group| &group.sockets);
        let mut others: Vec<_> = sockets.map(|socket| socket.weight - 1).collect();
        while others.pop_if(|count| *count == 0).is_some() {}
        Ok(Self { others: List(others), unfollowed: List(observation.unfollowed.clone()) })
    }

    fn restore(self, observation: &mut Observation, _: &Reading) -> Result<()> {
        ensure!(self.others.0.iter().copied().map(u64::from).sum::<u64>() < MAX_SOCKETS, "too many sockets");
        let sockets = observation.groups.iter_mut().flat_map(|group| &mut group.sockets);
        sockets.zip(self.others).for_each(|(socket, others)| socket.weight = 1 + others);
        observation.unfollowed = self.unfollowed.0;
        Ok(())
    }
}
