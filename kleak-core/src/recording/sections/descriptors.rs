//! The descriptors of each process by type, what those lead to, and the local ports that it can use.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::section::{Reading, Section, Writing};
use crate::{
    observation::{DescriptorTarget, DescriptorType, Event, Holding, Observation},
    recording::limits::{List, Name},
};

/// The order of the types in a recording. It is part of the format, so it does not follow [`DescriptorType::ALL`].
/// The length does, so that a new type does not compile until the format has a place for it.
pub const TYPES: [DescriptorType; DescriptorType::ALL.len()] = [
    DescriptorType::Tcp,
    DescriptorType::Listener,
    DescriptorType::Udp,
    DescriptorType::Unix,
    DescriptorType::Netlink,
    DescriptorType::Socket,
    DescriptorType::Pipe,
    DescriptorType::Eventfd,
    DescriptorType::Epoll,
    DescriptorType::Inotify,
    DescriptorType::Timerfd,
    DescriptorType::File,
    DescriptorType::Deleted,
    DescriptorType::Other,
];
/// The events that `connections` lacks.
const EVENTS: [Event; 2] = [Event::NoPort, Event::LeftOpen];

#[derive(Serialize, Deserialize)]
pub struct Descriptors {
    processes: List<Process>,
    holdings: List<StoredHolding>,
    /// For each entry in the events of each group, in their order.
    events: List<[u32; EVENTS.len()]>,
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
    targets: List<(Name, u32, bool, Option<u32>)>,
}

impl Section for Descriptors {
    const NAME: &str = "descriptors";

    fn new(observation: &Observation, _: &mut Writing) -> Result<Self> {
        let process = |(_, it): &(_, crate::observation::Process)| Process {
            pid: it.id.pid,
            threads: it.threads,
            network: it.network,
            ports: it.ports,
            types: TYPES.map(|kind| it.types[kind]),
        };
        let mut processes: Vec<_> = observation.processes.values().map(process).collect();
        processes.sort_unstable_by_key(|process| process.pid);
        let target = |it: &DescriptorTarget| (Name::new(&it.name), it.count, it.is_surplus, it.peer);
        let holding = |it: &Holding| StoredHolding {
            pid: it.pid,
            kind: TYPES.iter().take_while(|kind| **kind != it.kind).count(),
            surplus: it.surplus,
            unused: it.unused,
            targets: it.targets.iter().map(target).collect(),
        };
        let events = observation.groups.iter().flat_map(|group| &group.events);
        Ok(Self {
            processes: List(processes),
            holdings: observation.holdings.iter().map(holding).collect(),
            events: events
                .map(|(_, counts)| EVENTS.map(|event| counts[event].try_into().unwrap_or(u32::MAX)))
                .collect(),
        })
    }

    fn restore(self, observation: &mut Observation, _: &Reading) -> Result<()> {
        for stored in self.processes {
            let (_, process) = observation.processes.get_mut(&stored.pid).context("a process is missing")?;
            let sum: u64 = stored.types.into_iter().map(u64::from).sum();
            ensure!(sum <= process.descriptors.into(), "a process has more descriptors by type than in all");
            (process.threads, process.network, process.ports) =
                (stored.threads, stored.network, stored.ports);
            TYPES.into_iter().zip(stored.types).for_each(|(kind, count)| process.types[kind] = count);
        }
        for StoredHolding { pid, kind, surplus, unused, targets } in self.holdings {
            let target = |(name, count, is_surplus, peer): (Name, _, _, _)| DescriptorTarget {
                name: name.shared(),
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
