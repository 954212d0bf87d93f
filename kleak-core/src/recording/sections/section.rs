//! What every section implements, and what the sections of one census share.

use std::sync::Arc;

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;
use serde::{Serialize, de::DeserializeOwned};

use crate::observation::{Observation, Owner};

/// The stored form of one part of an observation.
pub trait Section: Serialize + DeserializeOwned {
    const NAME: &str;

    fn new(observation: &Observation, writing: &mut Writing) -> Result<Self>;

    /// Adds itself to `observation`. A recording that lacks the section leaves that part at its default.
    fn restore(self, observation: &mut Observation, reading: &Reading) -> Result<()>;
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
