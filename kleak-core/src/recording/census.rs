//! The record of one census: its time, its owners, and a section for each kind or source.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::{
    limits::{self, List, Name},
    record::{self, Record},
    sections::{Reading, SECTIONS, Writing},
};
use crate::observation::{Observation, Owner};

/// No clock reads more than this, since boot or since 1970.
pub const LATEST: Duration = Duration::from_hours(24 * 365 * 1000);

const TIME: &str = "time";
/// A list of namespace, pod, container, unit and process. Other sections give an owner as an index into it.
const OWNERS: &str = "owners";

#[derive(Serialize, Deserialize)]
pub struct Time {
    /// How many censuses before this one the recorder had to leave out.
    pub skipped: u64,
    at: Duration,
    wall: Duration,
}

impl Time {
    /// An observation of this time, with nothing in it yet.
    pub fn restore(&self, previous: &Observation) -> Result<Observation> {
        let is_possible = (previous.at..LATEST).contains(&self.at) && self.wall < LATEST;
        ensure!(is_possible, "a census has an impossible time");
        Ok(Observation { at: self.at, wall: self.wall, ..Observation::default() })
    }
}

/// `previous` is the observation that was recorded last.
pub fn write(observation: &Observation, previous: &Observation, skipped: u64) -> Result<Vec<u8>> {
    let (mut bytes, mut writing) = (Vec::new(), Writing::new(previous));
    record::append(&mut bytes, TIME, &Time { skipped, at: observation.at, wall: observation.wall })?;
    for section in SECTIONS {
        (section.write)(&mut bytes, observation, &mut writing)?;
    }
    limits::OWNERS.check(writing.owners.len())?;
    let owners =
        writing.owners.iter().map(|it| [&it.namespace, &it.pod, &it.container, &it.unit, &it.process]);
    record::append(&mut bytes, OWNERS, &owners.collect::<Vec<_>>())?;
    Ok(bytes)
}

/// Gives the observation, and how many before it were left out.
pub fn read(bytes: &[u8], previous: &Observation) -> Result<(Observation, u64)> {
    let record = Record::split(bytes)?;
    let time: Time = record.require(TIME)?;
    let mut observation = time.restore(previous)?;
    let reading = Reading { previous, owners: owners(record.require::<List<_>>(OWNERS)?.into_iter())? };
    for section in SECTIONS {
        (section.read)(&record, &mut observation, &reading)?;
    }
    Ok((observation, time.skipped))
}

pub fn owners(stored: impl ExactSizeIterator<Item = [Name; 5]>) -> Result<Vec<Arc<Owner>>> {
    limits::OWNERS.check(stored.len())?;
    let owner = |names: [Name; 5]| {
        let [namespace, pod, container, unit, process] = names.map(|name| name.0);
        Arc::new(Owner { namespace, pod, container, unit, process })
    };
    Ok(stored.map(owner).collect())
}
