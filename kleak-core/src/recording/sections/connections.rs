//! The groups of TCP sockets, with their events and listeners.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{
    columns::{self, Columns},
    section::{Reading, Section, Writing},
};
use crate::{
    observation::{self, AcceptQueue, Direction, Endpoint, Events, GroupKey, Observation, ProcessId},
    recording::limits::{self, List, Name},
};

/// How many kinds of event this section stores. The later ones are in `descriptors` and `exchanges`.
const EVENTS: usize = 18;

#[derive(Serialize, Deserialize)]
pub struct Connections {
    groups: List<Group>,
    /// The sockets of all groups, in their order.
    sockets: Columns,
}

#[derive(Serialize, Deserialize)]
struct Group {
    owner: usize,
    inbound: bool,
    destination: Destination,
    sockets: usize,
    /// Pid and start, and a count for each of the first [`EVENTS`] kinds of event.
    events: List<([u32; 2], [u32; EVENTS])>,
    /// Pid, length and backlog, whether it is full, and the longest wait in milliseconds.
    listener: Option<([u32; 3], bool, u64)>,
}

#[derive(Serialize, Deserialize)]
enum Destination {
    ApiServer,
    Kubelet,
    Service(Name, u16),
    Address([u64; 2], u16),
    Port(u16),
    Other,
    Unknown,
}

impl Section for Connections {
    const NAME: &str = "connections";

    fn new(observation: &Observation, writing: &mut Writing) -> Result<Self> {
        let stored = Self {
            groups: observation.groups.iter().map(|group| Group::new(group, writing)).collect(),
            sockets: columns::encode(&observation.groups, &writing.previous.groups)?,
        };
        stored.check_limits()?;
        Ok(stored)
    }

    fn restore(self, observation: &mut Observation, reading: &Reading) -> Result<()> {
        self.check_limits()?;
        let mut sockets = columns::Decoder::new(&self.sockets, &reading.previous.groups);
        for group in self.groups {
            observation.groups.push(group.restore(reading, &mut sockets)?);
        }
        Ok(())
    }
}

impl Connections {
    fn check_limits(&self) -> Result<()> {
        let groups = &self.groups.0;
        limits::GROUPS.check(groups.len())?;
        limits::SOCKETS.check(groups.iter().map(|group| group.sockets).fold(0, usize::saturating_add))?;
        limits::EVENT_COUNTS.check(groups.iter().map(|group| group.events.0.len()).sum())
    }
}

impl Group {
    fn new(group: &observation::Group, writing: &mut Writing) -> Self {
        let counts =
            |events: &Events| std::array::from_fn(|index| events.0[index].try_into().unwrap_or(u32::MAX));
        Self {
            owner: writing.index(&group.key.owner),
            inbound: group.key.direction == Direction::Inbound,
            destination: match &group.key.destination {
                observation::Destination::ApiServer => Destination::ApiServer,
                observation::Destination::Kubelet => Destination::Kubelet,
                observation::Destination::Service(name, port) => Destination::Service(Name::new(name), *port),
                observation::Destination::Address(peer) => {
                    Destination::Address(columns::halves(peer.ip), peer.port)
                }
                observation::Destination::Port(port) => Destination::Port(*port),
                observation::Destination::Unknown => Destination::Unknown,
                // The sums of several destinations are made later, and are in no observation.
                observation::Destination::Other
                | observation::Destination::All
                | observation::Destination::AllOn(_) => Destination::Other,
            },
            sockets: group.sockets.len(),
            events: group.events.iter().map(|(id, events)| ([id.pid, id.start], counts(events))).collect(),
            listener: (group.listener)
                .map(|(pid, queue)| ([pid, queue.length, queue.backlog], queue.full, queue.waiting_ms)),
        }
    }

    fn restore(self, reading: &Reading, decoder: &mut columns::Decoder) -> Result<observation::Group> {
        let direction = if self.inbound { Direction::Inbound } else { Direction::Outbound };
        let destination = match self.destination {
            Destination::ApiServer => observation::Destination::ApiServer,
            Destination::Kubelet => observation::Destination::Kubelet,
            Destination::Service(name, port) => observation::Destination::Service(name.shared(), port),
            Destination::Address(ip, port) => {
                observation::Destination::Address(Endpoint { ip: columns::address(ip), port })
            }
            Destination::Port(port) => observation::Destination::Port(port),
            Destination::Other => observation::Destination::Other,
            Destination::Unknown => observation::Destination::Unknown,
        };
        let events = |([pid, start], counts): ([u32; 2], [u32; EVENTS])| {
            (
                ProcessId { pid, start },
                Events(std::array::from_fn(|index| counts.get(index).map_or(0, |count| (*count).into()))),
            )
        };
        let mut sockets = Vec::with_capacity(self.sockets);
        for _ in 0..self.sockets {
            sockets.push(decoder.socket()?);
        }
        Ok(observation::Group {
            key: GroupKey { owner: reading.owner(self.owner)?, direction, destination },
            sockets,
            events: self.events.into_iter().map(events).collect(),
            listener: self.listener.map(|([pid, length, backlog], full, waiting_ms)| {
                (pid, AcceptQueue { length, backlog, full, waiting_ms })
            }),
        })
    }
}
