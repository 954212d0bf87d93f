//! Reads a recording, one observation after the other.

use std::io::BufRead;

use anyhow::{Context, Result, ensure};

use super::{container::Unpacker, descriptors::Descriptors, records, sample::Sample, tracing::Tracing};
use crate::{findings::Settings, observation::Observation, text::counted};

pub struct Reader<R> {
    records: Unpacker<R>,
    latest: Observation,
    /// How many censuses have been read,
    pub censuses: u64,
    /// and how many between them the recorder left out.
    pub skipped: u64,
}

impl<R: BufRead> Reader<R> {
    /// Also gives the settings that the recording was judged by when it was made.
    pub fn open(input: R) -> Result<(Self, Settings)> {
        const DAMAGED: &str = "the recording is damaged at its start";
        let mut records = Unpacker::new(input)?;
        let record = records.next_record().context(DAMAGED)?;
        let record = record.context("the recording is cut short before its first census")?;
        let settings = postcard::from_bytes::<records::Settings>(&record).context(DAMAGED)?;
        let settings = settings.restore().context(DAMAGED)?;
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
        let mut rest = &record[..];
        let (mut census, version): (records::Census, _) = (take(&mut rest)?, self.records.version);
        let descriptors = (version >= 2).then(|| take::<Descriptors>(&mut rest)).transpose()?;
        let tracing = (version >= 3).then(|| take::<Tracing>(&mut rest)).transpose()?;
        if version >= 4 {
            census.units = take(&mut rest)?;
        }
        self.skipped = self.skipped.saturating_add(census.skipped);
        self.latest = census.restore(&self.latest)?;
        if let Some(descriptors) = descriptors {
            descriptors.restore(&mut self.latest)?;
        }
        if let Some(tracing) = tracing {
            self.latest.tracing = tracing.restore()?;
        }
        if version >= 5 {
            take::<Sample>(&mut rest)?.restore(&mut self.latest)?;
        }
        // No checksum covers the first line, so a version that was damaged into a lower one shows only here.
        ensure!(rest.is_empty(), "a census has more than its version holds");
        self.censuses += 1;
        Ok(true)
    }
}

fn take<T: serde::de::DeserializeOwned>(bytes: &mut &[u8]) -> Result<T> {
    let value;
    (value, *bytes) = postcard::take_from_bytes(bytes)?;
    Ok(value)
}
