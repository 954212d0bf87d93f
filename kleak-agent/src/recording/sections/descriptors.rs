//! What version 2 adds to each census, after all that version 1 has. The rules of [`super::records`] hold here too.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::{
    observation::Observation,
    snapshot::{DescriptorTarget, DescriptorType, Event, Holding, TypeCounts},
    text::plain,
};

/// The order of the types in a recording.
const TYPES: [DescriptorType; 14] = DescriptorType::ALL;
/// The events that version 1 lacks.
const EVENTS: [Event; 2] = [Event::NoPort, Event::LeftOpen];

#[derive(Serialize, Deserialize)]
pub struct Descriptors {
    processes: Vec<Process>,
    holdings: Vec<StoredHolding>,
    /// For each entry in the events of each group, in their order.
    events: Vec<[u32; EVENTS.len()]>,
}

#[derive(Serialize, Deserialize)]
struct Process {
    pid: u32,
    threads: u32,
    network: u32,
    ports: [u16; 2],
    types: [u32; TYPES.len()],
}

#[derive(Serialize, Deserialize)]
struct StoredHolding {
    pid: u32,
    /// An index into [`TYPES`].
    kind: usize,
    surplus: u32,
    unused: u32,
    /// Name, count, whether it is of the surplus, and the pid at its other end.
    targets: Vec<(String, u32, bool, Option<u32>)>,
}

impl Descriptors {
    pub fn new(observation: &Observation) -> Self {
        let process = |(_, it): &(_, crate::snapshot::Process)| Process {
            pid: it.id.pid,
            threads: it.threads,
            network: it.network,
            ports: it.ports,
            types: TYPES.map(|kind| it.types[kind]),
        };
        let mut processes: Vec<_> = observation.processes.values().map(process).collect();
        processes.sort_unstable_by_key(|process| process.pid);
        let target = |it: &DescriptorTarget| (it.name.to_string(), it.count, it.is_surplus, it.peer);
        let holding = |it: &Holding| StoredHolding {
            pid: it.pid,
            kind: TYPES.iter().take_while(|kind| **kind != it.kind).count(),
            surplus: it.surplus,
            unused: it.unused,
            targets: it.targets.iter().map(target).collect(),
        };
        let events = observation.groups.iter().flat_map(|group| &group.events);
        Self {
            processes,
            holdings: observation.holdings.iter().map(holding).collect(),
            events: events
                .map(|(_, counts)| EVENTS.map(|event| counts[event].try_into().unwrap_or(u32::MAX)))
                .collect(),
        }
    }

    /// Adds itself to what version 1 has of the same census.
    pub fn restore(self, observation: &mut Observation) -> Result<()> {
        for stored in self.processes {
            let (_, process) = observation.processes.get_mut(&stored.pid).context("a process is missing")?;
            let sum: u64 = stored.types.into_iter().map(u64::from).sum();
            ensure!(sum <= process.descriptors.into(), "a process has more descriptors by type than in all");
            (process.threads, process.network, process.ports) =
                (stored.threads, stored.network, stored.ports);
            process.types = TypeCounts::default();
            TYPES.into_iter().zip(stored.types).for_each(|(kind, count)| process.types[kind] = count);
        }
        for StoredHolding { pid, kind, surplus, unused, targets } in self.holdings {
            let target = |(name, count, is_surplus, peer): (String, _, _, _)| DescriptorTarget {
                name: plain(name.as_bytes()).into(),
                count,
                is_surplus,
                peer,
            };
            let kind = *TYPES.get(kind).context("a type of descriptor is unknown")?;
            let targets = targets.into_iter().map(target).collect();
            observation.holdings.push(Holding { pid, kind, surplus, unused, targets });
        }
        let events = observation.groups.iter_mut().flat_map(|group| &mut group.events);
        for ((_, counts), stored) in events.zip(self.events) {
            EVENTS.into_iter().zip(stored).for_each(|(event, count)| counts[event] = count.into());
        }
        Ok(())
    }
}
