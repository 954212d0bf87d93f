//! How the exchanges on connections ended: who sent last on each socket, and what the closed ones had received.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::section::{Reading, Section, Writing};
use crate::{
    observation::{Event, Observation, Speaker},
    recording::limits::List,
};

/// The order of the last words in a recording.
const LAST_WORDS: [Option<Speaker>; 3] = [None, Some(Speaker::Us), Some(Speaker::Peer)];
/// The most that an entry of `bytes_at_close` can be, since a recording counts the closes in 32 bits.
const MAX_BYTES: u64 = Event::MAX_BYTES_AT_CLOSE << u32::BITS;

#[derive(Serialize, Deserialize)]
pub struct Exchanges {
    /// For each socket in turn, an index into [`LAST_WORDS`].
    last_words: List<u8>,
    /// For each entry in the events of each group, in their order.
    bytes_at_close: List<u64>,
}

impl Section for Exchanges {
    const NAME: &str = "exchanges";

    fn new(observation: &Observation, _: &mut Writing) -> Result<Self> {
        let index =
            |word| (0..).zip(LAST_WORDS).find(|(_, known)| *known == word).map_or(0, |(index, _)| index);
        let sockets = observation.groups.iter().flat_map(|group| &group.sockets);
        let events = observation.groups.iter().flat_map(|group| &group.events);
        Ok(Self {
            last_words: sockets.map(|socket| index(socket.last_word)).collect(),
            bytes_at_close: events.map(|(_, counts)| counts[Event::BytesAtClose]).collect(),
        })
    }

    fn restore(self, observation: &mut Observation, _: &Reading) -> Result<()> {
        let sockets = observation.groups.iter_mut().flat_map(|group| &mut group.sockets);
        for (socket, index) in sockets.zip(self.last_words) {
            socket.last_word = *LAST_WORDS.get(usize::from(index)).context("a last word is unknown")?;
        }
        let events = observation.groups.iter_mut().flat_map(|group| &mut group.events);
        for ((_, counts), bytes) in events.zip(self.bytes_at_close) {
            ensure!(bytes <= MAX_BYTES, "closed sockets have received impossibly much");
            counts[Event::BytesAtClose] = bytes;
        }
        Ok(())
    }
}
