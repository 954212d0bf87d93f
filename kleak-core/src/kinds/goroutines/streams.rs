//! The HTTP/2 and gRPC streams of a Go process, as an excuse for its goroutines and as evidence.

use std::{cmp::Reverse, collections::BTreeMap};

use serde::{Deserialize, Serialize};

use crate::{
    growth::{Floor, SLOW_GAIN, Stretch, Windows},
    observation::{Destination, Observation, goroutines::Streams},
};

/// No library starts more goroutines than this for one stream.
const MOST_PER_STREAM: u32 = 8;
/// A group counts as a whole multiple of the streams if it is off by no more than one in this many.
const TOLERANCE: u32 = 20;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct StreamTrack {
    /// The floor of the streams that the process's clients hold open.
    served: Floor,
    /// The latest counts of those, newest first. They are smoothed as a group's are, so that both floors rise together.
    recent: [u32; 3],
    #[serde(skip)]
    latest: Streams,
}

impl StreamTrack {
    pub fn record(&mut self, step: Windows, streams: &Streams) {
        self.recent.rotate_right(1);
        self.recent[0] = streams.served;
        self.served.follow(step, self.recent.into_iter().max().unwrap_or_default());
        self.latest.clone_from(streams);
    }

    /// Whether the streams that clients still hold account for a group of `count` that has gained `grown` in `stretch`.
    ///
    /// Each stream accounts for one goroutine of a group, since handlers that have outlived their stream wait in the
    /// same place as the others. It accounts for several only if the group is an exact multiple of the streams.
    pub fn explains(&self, stretch: &Stretch, grown: u32, count: u32) -> bool {
        let is_multiple = |each: &u32| {
            count.abs_diff(self.served.count().saturating_mul(*each)) <= each + count / TOLERANCE
        };
        let each = (1..=MOST_PER_STREAM).find(is_multiple).unwrap_or(1);
        let surplus = grown.saturating_sub(self.served.risen(stretch).saturating_mul(each));
        // Old history is coarse, so two floors that rise in step can differ by a share of their gain.
        surplus < SLOW_GAIN.min(grown / 2).max(grown / 8)
    }

    /// Where the streams of the process `pid` lead, most first, if they are enough to account for `count` goroutines.
    pub fn behind(&self, count: u32, pid: u32, observation: &Observation) -> Vec<(Destination, u32)> {
        let Streams { served, opened, connections } = &self.latest;
        let is_enough =
            |is_served| if is_served { served } else { opened }.saturating_mul(MOST_PER_STREAM) >= count;
        let owner = observation.processes.get(&pid).map(|(owner, _)| owner);
        let groups = observation.groups.iter().filter(|group| Some(&group.key.owner) == owner);
        let sockets = groups.flat_map(|group| {
            group.sockets.iter().filter(|it| it.pid == pid).map(|it| (it.fd, &group.key.destination))
        });
        let by_descriptor: BTreeMap<_, _> = sockets.collect();
        let mut sums = BTreeMap::<&Destination, u32>::new();
        for connection in connections.iter().filter(|it| is_enough(it.is_served)) {
            let destination = connection.fd.and_then(|fd| by_descriptor.get(&fd).copied());
            *sums.entry(destination.unwrap_or(&Destination::Unknown)).or_default() += connection.streams;
        }
        let mut sums: Vec<_> =
            sums.into_iter().map(|(destination, sum)| (destination.clone(), sum)).collect();
        sums.sort_by_key(|(_, sum)| Reverse(*sum));
        sums
    }
}
