//! The open HTTP/2 and gRPC streams of each Go process.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::section::{Reading, Section, Writing};
use crate::{
    observation::{
        Observation,
        goroutines::{self, StreamConnection},
    },
    recording::limits::List,
};

/// More than all the numbers that the reader can give for one process, added up.
const MAX_STREAMS: u64 = 1 << 30;

/// For each process in the section of goroutines that has a count, in that order.
#[derive(Serialize, Deserialize)]
pub struct Streams(List<Process>);

#[derive(Serialize, Deserialize)]
struct Process {
    served: u32,
    opened: u32,
    /// The descriptor, whether the process is the server, and the number of streams.
    connections: List<(Option<u32>, bool, u32)>,
}

impl Section for Streams {
    const NAME: &str = "streams";

    fn new(observation: &Observation, _: &mut Writing) -> Result<Self> {
        let readings = observation.goroutines.iter().flat_map(|pass| &pass.readings);
        let processes = readings.flat_map(|reading| &reading.census).map(|census| Process {
            served: census.streams.served,
            opened: census.streams.opened,
            connections: census
                .streams
                .connections
                .iter()
                .map(|it| (it.fd, it.is_served, it.streams))
                .collect(),
        });
        Ok(Self(processes.collect()))
    }

    fn restore(self, observation: &mut Observation, _: &Reading) -> Result<()> {
        let readings = observation.goroutines.iter_mut().flat_map(|pass| &mut pass.readings);
        for (census, process) in readings.flat_map(|reading| &mut reading.census).zip(self.0) {
            let Process { served, opened, connections } = process;
            let counts = connections.0.iter().map(|(.., streams)| *streams).chain([served, opened]);
            ensure!(counts.map(u64::from).sum::<u64>() <= MAX_STREAMS, "too many streams");
            let connection = |(fd, is_served, streams)| StreamConnection { fd, is_served, streams };
            census.streams = goroutines::Streams {
                served,
                opened,
                connections: connections.into_iter().map(connection).collect(),
            };
        }
        Ok(())
    }
}
