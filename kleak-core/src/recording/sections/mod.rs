//! The sections of a census, a file for each kind or source. To add one, write its file and list it in [`SECTIONS`].
//!
//! The types in these files are the stored format, and are kept apart from the agent's own so that those can change.
//! Their fields and variants are known by position only, so a released section never changes: new data gets a new
//! section. A recording may come from anyone. So a section holds lists and names as [`super::limits`] has them, and
//! checks every number that later stages trust.

mod births;
mod columns;
mod connections;
mod descriptors;
mod exchanges;
mod goroutines;
mod orphans;
mod processes;
mod sample;
mod section;
mod streams;
mod threads;
mod tracing;
mod unsupported;

use anyhow::Result;

pub use self::{
    connections::Connections,
    descriptors::Descriptors,
    goroutines::Goroutines,
    processes::Processes,
    sample::Sample,
    section::{Reading, Section, Writing},
    tracing::Tracing,
};
use super::record::{self, Record};
use crate::observation::Observation;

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
    Entry::of::<births::Births>(),
];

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
