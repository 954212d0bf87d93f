//! What is remembered of each Go process, and of each of its groups of goroutines.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use rustc_hash::FxHashMap;

use super::{Clock, Floor, Series, Windows};
use crate::{
    goroutines::{Census, Group, Pass, Site, Unsupported},
    naming::{Owner},
 observation::Observation,
    snapshot::{Direction, ProcessId, SocketState},
};

/// Groups with a history on the whole node, at about a kilobyte each. Half of the room is kept for those of
/// [`NOTABLE`] size, so that a node full of programs with many lone goroutines cannot hide a leak.
const MAX_TRACKS: usize = 4096;
const NOTABLE: u32 = 10;
/// A group's count is its highest in this many passes. One broadcast can wake all its goroutines just as
/// they are read, and that must not erase a day of growth.
const SMOOTHING: usize = 3;

/// The Go processes in scope.
#[derive(Debug, Default)]
pub struct GoHistory {
    processes: BTreeMap<ProcessId, GoProcess>,
    refused: u64,
}

#[derive(Debug)]
pub struct GoProcess {
    pub owner: Arc<Owner>,
    /// The latest result. While that is an error, the groups stay as they last were.
    pub total: Result<u32, Unsupported>,
    /// When the latest pass was asked for.
    pub read_at: Duration,
    pub groups: FxHashMap<Site, GroupTrack>,
    /// Its established connections.
    pub inbound: Floor,
    pub outbound: Floor,
    /// The same, of the latest pass that gave a count.
    pub counted_at: Option<Duration>,
}

#[derive(Debug)]
pub struct GroupTrack {
    /// As it was last seen.
    pub latest: Group,
    pub floor: Floor,
    pub count: Series,
    /// Long-lived goroutines that ended, per window.
    pub departures: Series,
    /// The count's record, and when it was set. A fall by a quarter starts a new contest.
    pub record: (u32, Duration),
    /// The latest counts, newest first.
    recent: [u32; SMOOTHING],
}

impl GoHistory {
    /// Forgets the processes that have ended, and takes in the observation's pass if it has one.
    pub fn record(&mut self, clock: &Clock, observation: &Observation) {
        if let Some(pass) = &observation.goroutines {
            self.record_pass(clock, observation, pass);
        }
        self.processes.retain(|id, _| observation.lives(*id));
    }

    fn record_pass(&mut self, clock: &Clock, observation: &Observation, pass: &Pass) {
        let mut room =
            MAX_TRACKS.saturating_sub(self.processes.values().map(|known| known.groups.len()).sum());
        let connections = connections(observation, pass);
        let mut earlier = std::mem::take(&mut self.processes);
        for reading in &pass.readings {
            let mut process = earlier.remove(&reading.process).unwrap_or_else(|| GoProcess {
                owner: Arc::clone(&reading.owner),
                total: Ok(0),
                read_at: pass.at,
                groups: FxHashMap::default(),
                inbound: Floor::default(),
                outbound: Floor::default(),
                counted_at: None,
            });
            (process.owner, process.read_at) = (Arc::clone(&reading.owner), pass.at);
            process.total = reading.census.as_ref().map(|census| census.total).map_err(Clone::clone);
            if let Ok(census) = &reading.census {
                let since =
                    process.counted_at.replace(pass.at).map(|earlier| pass.at.saturating_sub(earlier));
                let elapsed = clock.windows(since.unwrap_or_default());
                self.refused += process.record(pass.at, elapsed, census, &mut room);
                let [inbound, outbound] = connections.get(&reading.process.pid).copied().unwrap_or_default();
                process.inbound.record(elapsed, inbound);
                process.outbound.record(elapsed, outbound);
            }
            self.processes.insert(reading.process, process);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&ProcessId, &GoProcess)> {
        self.processes.iter()
    }

    /// How often a pass found no room for a group of notable size.
    pub fn refused(&self) -> u64 {
        self.refused
    }
}

/// The inbound and outbound established connections of each Go process.
fn connections(observation: &Observation, pass: &Pass) -> FxHashMap<u32, [u32; 2]> {
    let mut counts: FxHashMap<_, _> =
        pass.readings.iter().map(|reading| (reading.process.pid, [0, 0])).collect();
    for group in &observation.groups {
        for socket in group.sockets.iter().filter(|socket| socket.state == SocketState::Established) {
            if let Some(counts) = counts.get_mut(&socket.pid) {
                counts[usize::from(group.key.direction == Direction::Outbound)] += 1;
            }
        }
    }
    counts
}

impl GoProcess {
    /// Gives the number of notable groups that found no room.
    fn record(&mut self, now: Duration, elapsed: Windows, census: &Census, room: &mut usize) -> u64 {
        let mut present: FxHashMap<_, _> = census.groups.iter().map(|group| (&group.site, group)).collect();
        self.groups.retain(|site, track| {
            track.record(now, elapsed, present.remove(site));
            track.floor.count() > 0
        });
        let mut refused = 0;
        for group in census.groups.iter().filter(|group| present.contains_key(&group.site)) {
            if *room <= if group.count < NOTABLE { MAX_TRACKS / 2 } else { 0 } {
                refused += u64::from(group.count >= NOTABLE);
                continue;
            }
            *room -= 1;
            let mut track = GroupTrack::new(group.clone());
            // It was empty for as long as the process has been watched.
            if elapsed > 0.0 {
                track.record(now, 0.0, None);
                track.floor.record(self.inbound.known(), 0);
            }
            track.record(now, elapsed, Some(group));
            self.groups.insert(group.site.clone(), track);
        }
        refused
    }
}

impl GroupTrack {
    fn new(latest: Group) -> Self {
        Self {
            latest,
            floor: Floor::default(),
            count: Series::new(super::HORIZON, 64),
            departures: Series::new(super::HORIZON, 32),
            record: (0, Duration::ZERO),
            recent: [0; SMOOTHING],
        }
    }

    /// Its goroutines in the latest pass.
    pub fn now(&self) -> u32 {
        self.recent[0]
    }

    fn record(&mut self, now: Duration, elapsed: Windows, group: Option<&Group>) {
        if let Some(group) = group {
            self.latest.clone_from(group);
        }
        self.recent.rotate_right(1);
        self.recent[0] = group.map_or(0, |group| group.count);
        let count = self.recent.into_iter().max().unwrap_or_default();
        self.floor.record(elapsed, count);
        self.count.record(elapsed, count as f32);
        if elapsed > 0.0 {
            self.departures.record(elapsed, group.map_or(0, |group| group.departed.iter().filter(|it| !it.age.is_zero()).map(|it| it.count).sum()) as f32 / elapsed);
        }
        if count > self.record.0 || count < self.record.0 - self.record.0 / 4 {
            self.record = (count, now);
        }
    }
}
