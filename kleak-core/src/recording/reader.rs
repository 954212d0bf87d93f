//! Reads a recording, one observation after the other.

use std::io::BufRead;

use anyhow::{Context, Result};

use super::{census, container::Unpacker, limits::within_room, settings, version5};
use crate::{findings::Settings, observation::Observation, text::counted};

pub struct Reader<R> {
    records: Unpacker<R>,
    latest: Observation,
    /// How many censuses have been read.
    pub censuses: u64,
    /// How many censuses between those the recorder left out.
    pub skipped: u64,
}

impl<R: BufRead> Reader<R> {
    /// Also gives the settings that the recording was judged by when it was made.
    pub fn open(input: R) -> Result<(Self, Settings)> {
        const DAMAGED: &str = "the recording is damaged at its start";
        let mut records = Unpacker::new(input)?;
        let record = records.next_record().context(DAMAGED)?;
        let record = record.context("the recording is cut short before its first census")?;
        let read = if records.version == 5 { version5::settings } else { settings::read };
        let settings = within_room(|| read(&record)).context(DAMAGED)?;
        Ok((Self { records, latest: Observation::default(), censuses: 0, skipped: 0 }, settings))
    }

    /// `None` at the end, or at a cut.
    pub fn next_observation(&mut self) -> Result<Option<&Observation>> {
        let is_more = self.advance();
        let damaged = || format!("the recording is damaged after {}", counted(self.censuses, "census"));
        Ok(is_more.with_context(damaged)?.then_some(&self.latest))
    }

    /// Whether the file has ended in the middle of a census.
    pub fn was_cut(&self) -> bool {
        self.records.was_cut
    }

    fn advance(&mut self) -> Result<bool> {
        let Some(record) = self.records.next_record()? else { return Ok(false) };
        let read = if self.records.version == 5 { version5::census } else { census::read };
        let (observation, skipped) = within_room(|| read(&record, &self.latest))?;
        (self.latest, self.skipped) = (observation, self.skipped.saturating_add(skipped));
        self.censuses += 1;
        Ok(true)
    }
}
