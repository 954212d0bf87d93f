//! Version 5, whose records hold the first sections of version 6 in a fixed order, without names or lengths.

use anyhow::Result;
use serde::Deserialize;

use super::{
    census::{self, Time},
    limits::{List, Name},
    record,
    sections::{Connections, Descriptors, Goroutines, Processes, Reading, Sample, Section, Tracing},
    settings::Settings,
};
use crate::{
    findings,
    observation::{Event, Observation, Speaker},
};

#[derive(Deserialize)]
struct Census {
    time: Time,
    /// Namespace, pod, container and process.
    owners: List<[Name; 4]>,
    processes: Processes,
    connections: Connections,
    goroutines: Goroutines,
    descriptors: Descriptors,
    tracing: Tracing,
    /// The unit of each owner.
    units: List<Name>,
    sample: Sample,
}

pub fn settings(bytes: &[u8]) -> Result<findings::Settings> {
    record::parse::<Settings>(bytes)?.restore()
}

/// Gives the observation, and how many before it were left out.
pub fn census(bytes: &[u8], previous: &Observation) -> Result<(Observation, u64)> {
    let stored: Census = record::parse(bytes)?;
    let mut units = stored.units.into_iter();
    let owners = stored.owners.into_iter().map(|[namespace, pod, container, process]| {
        [namespace, pod, container, units.next().unwrap_or_else(|| Name::new("")), process]
    });
    let reading = Reading { previous, owners: census::owners(owners)? };
    let mut observation = stored.time.restore(previous)?;
    stored.processes.restore(&mut observation, &reading)?;
    stored.connections.restore(&mut observation, &reading)?;
    stored.goroutines.restore(&mut observation, &reading)?;
    stored.descriptors.restore(&mut observation, &reading)?;
    stored.tracing.restore(&mut observation, &reading)?;
    stored.sample.restore(&mut observation, &reading)?;
    // This version stored only the time since any payload, and since ours. If they are equal, either side may have sent last.
    for socket in observation.groups.iter_mut().flat_map(|group| &mut group.sockets) {
        let peer_sent_last = socket.idle_ms < socket.silent_ms && socket.received.segments > 0;
        socket.last_word = peer_sent_last.then_some(Speaker::Peer);
    }
    // It did not store what the closed sockets had received either. With zero, each would look as if a full server had
    // turned it away.
    for (_, events) in observation.groups.iter_mut().flat_map(|group| &mut group.events) {
        events[Event::BytesAtClose] = events[Event::Closed] * Event::MAX_BYTES_AT_CLOSE;
    }
    Ok((observation, stored.time.skipped))
}
