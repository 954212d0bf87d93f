//! The sections of a census, a file for each kind or source. To add one, write its file and list it in [`SECTIONS`].
//!
//! The types in these files are the stored format, and are kept apart from the agent's own so that those can change.
//! Their fields and variants are known by position only, so a released section never changes: new data gets a new
//! section. A recording may come from anyone. So a section holds lists and names as [`super::limits`] has them, and
//! checks every number that later stages trust.

mod columns;
mod connections;
mod descriptors;
mod exchanges;
mod goroutines;
mod orphans;
mod processes;
mod sample;
mod streams;
mod threads;
mod tracing;
mod unsupported;

use std::sync::Arc;

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;
use serde::{Serialize, de::DeserializeOwned};

pub use self::{
    connections::Connections, descriptors::Descriptors, goroutines::Goroutines, processes::Processes,
    sample::Sample, tracing::Tracing,
};
use super::record::{self, Record};
use crate::{naming::Owner, observation::Observation};

/// In the order in which they are restored. A section may add to what an earlier one has made.
pub const SECTIONS: &[Entry] = &[
    Entry::of::<Processes>(),
    Entry::of::<orphans::Orphans>(),
    Entry::of::<Connections>(),
    Entry::of::<exchanges::Exchanges>(),
    Entry::of::<Sample>(),
    Entry::of::<Descriptors>(),
    Entry::of::<Goroutines>(),
    Entry::of::<streams::Streams>(),
    Entry::of::<threads::Threads>(),
    Entry::of::<Tracing>(),
];

/// The stored form of one part of an observation.
pub trait Section: Serialize + DeserializeOwned {
    const NAME: &str;

    fn new(observation: &Observation, writing: &mut Writing) -> Result<Self>;

    /// Adds itself to `observation`. A recording that lacks the section leaves that part at its default.
    fn restore(self, observation: &mut Observation, reading: &Reading) -> Result<()>;
}

/// How to write and read one [`Section`].
pub struct Entry {
    pub write: fn(&mut Vec<u8>, &Observation, &mut Writing) -> Result<()>,
    pub read: fn(&Record, &mut Observation, &Reading) -> Result<()>,
}

impl Entry {
    const fn of<S: Section>() -> Self {
        Self {
            write: |bytes, observation, writing| {
                record::append(bytes, S::NAME, &S::new(observation, writing)?)
            },
            read: |record, observation, reading| {
                record.get::<S>(S::NAME)?.map_or(Ok(()), |section| section.restore(observation, reading))
            },
        }
    }
}

/// What the sections of one census share while they are written.
pub struct Writing<'a> {
    /// The observation that was recorded last.
    pub previous: &'a Observation,
    /// Every owner that a section has named so far.
    pub owners: Vec<Arc<Owner>>,
    indexes: FxHashMap<Arc<Owner>, usize>,
}

impl<'a> Writing<'a> {
    pub fn new(previous: &'a Observation) -> Self {
        Self { previous, owners: Vec::new(), indexes: FxHashMap::default() }
    }

    /// The number that stands for `owner` in this census.
    pub fn index(&mut self, owner: &Arc<Owner>) -> usize {
        *self.indexes.entry(owner.clone()).or_insert_with(|| {
            self.owners.push(owner.clone());
            self.owners.len() - 1
        })
    }
}

/// What the sections of one census share while they are read.
pub struct Reading<'a> {
    /// The observation that was read last.
    pub previous: &'a Observation,
    pub owners: Vec<Arc<Owner>>,
}

impl Reading<'_> {
    /// The reverse of [`Writing::index`].
    pub fn owner(&self, index: usize) -> Result<Arc<Owner>> {
        self.owners.get(index).cloned().context("an owner is missing")
    }
}
