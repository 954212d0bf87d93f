//! Turns observations into the bytes of a recording.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::{census, container::Packer, settings};
use crate::{findings::Settings, observation::Observation};

/// Writes one census after another, and refuses the one that would take the file past `limit` bytes.
pub struct Encoder {
    packer: Packer,
    limit: usize,
    written: usize,
    previous: Arc<Observation>,
    lost: u64,
}

impl Encoder {
    /// Also gives the bytes that the file begins with.
    pub fn new(settings: &Settings, limit: usize) -> Result<(Self, Vec<u8>)> {
        let (mut packer, mut start) = (Packer::new()?, Packer::first_line().into_bytes());
        start.extend(packer.pack(&settings::write(settings)?)?);
        Ok((Self { packer, limit, written: start.len(), previous: Arc::default(), lost: 0 }, start))
    }

    /// `lost` is the number of observations that have been left out since the start.
    pub fn census(&mut self, observation: Arc<Observation>, lost: u64) -> Result<Vec<u8>> {
        let bytes = self.packer.pack(&census::write(&observation, &self.previous, lost - self.lost)?)?;
        (self.previous, self.lost) = (observation, lost);
        self.written += bytes.len();
        ensure!(self.written <= self.limit, "it has reached its bound of {} MiB", self.limit >> 20);
        Ok(bytes)
    }
}
