//! What is remembered of each Go process, and of each of its groups of goroutines.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::streams::StreamTrack;
use crate::{
    goroutines::{Census, Group, Pass, Site},
    growth::{Clock, Population},
    naming::Owner,
    observation::Observation,
    snapshot::ProcessId,
    symbols::Unsupported,
};

/// Groups with a history on the whole node, at about a kilobyte each. Half of the room is kept for those of
/// [`NOTABLE`] size, so that a node full of programs with many lone goroutines cannot hide a leak.
const MAX_TRACKS: usize = 4096;
const NOTABLE: u32 = 10;
/// A group's count is its highest in this many passes. One broadcast can wake all its goroutines just as
/// they are read, and that must not erase a day of growth.
const SMOOTHING: usize = 3;

/// Tells whether a group of a process has a finding.
type IsLeaking<'a> = &'a dyn Fn(ProcessId, &Site) -> bool;

/// The Go processes in scope.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct GoHistory {
    processes: BTreeMap<ProcessId, GoProcess>,
    /// How often a pass found no room for a group of notable size,
    #[serde(skip)]
    pub refused: u64,
    /// and for following a goroutine.
    #[serde(skip)]
    pub unfollowed: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct GoProcess {
    pub owner: Arc<Owner>,
    /// The latest result. While that is an error, the groups stay as they last were.
    pub total: Result<u32, Unsupported>,
    /// When the latest pass was asked for.
    pub read_at: Duration,
    /// The same, of the latest pass that gave a count.
    pub counted_at: Option<Duration>,
    pub groups: FxHashMap<Site, GroupTrack>,
    #[serde(default)]
    pub streams: StreamTrack,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct GroupTrack {
    /// As it was last seen.
    pub latest: Group,
    pub population: Population,
    /// The latest counts, newest first.
    recent: [u32; SMOOTHING],
}

impl GoHistory {
    /// Forgets the processes that have ended, and takes in the observation's pass if it has one.
    pub fn record(&mut self, clock: &Clock, observation: &Observation, is_leaking: IsLeaking) {
        if let Some(pass) = &observation.goroutines {
            self.record_pass(clock, pass, is_leaking);
        }
        self.processes.retain(|id, _| observation.lives(*id));
    }

    fn record_pass(&mut self, clock: &Clock, pass: &Pass, is_leaking: IsLeaking) {
        let mut room =
            MAX_TRACKS.saturating_sub(self.processes.values().map(|known| known.groups.len()).sum());
        for reading in &pass.readings {
            let process = self.processes.entry(reading.process).or_insert_with(|| GoProcess {
                owner: Arc::clone(&reading.owner),
                total: Ok(0),
                read_at: pass.at,
                counted_at: None,
                groups: FxHashMap::default(),
                streams: StreamTrack::default(),
            });
            (process.owner, process.read_at) = (Arc::clone(&reading.owner), pass.at);
            process.total = reading.census.as_ref().map(|census| census.total).map_err(Clone::clone);
            if let Ok(census) = &reading.census {
                let elapsed = pass.at.saturating_sub(process.counted_at.replace(pass.at).unwrap_or(pass.at));
                self.refused += process.record(&Clock { elapsed, ..*clock }, census, &mut room, &|site| {
                    is_leaking(reading.process, site)
                });
                let unfollowed =
                    census.groups.iter().map(|group| group.count.saturating_sub(group.followed()));
                self.unfollowed += u64::from(unfollowed.sum::<u32>());
            }
        }
        // One that the pass lacks has executed a program that is not Go.
        self.processes.retain(|_, process| process.read_at == pass.at);
    }

    pub fn get(&self, id: ProcessId) -> Option<&GoProcess> {
        self.processes.get(&id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&ProcessId, &GoProcess)> {
        self.processes.iter()
    }
}

impl GoProcess {
    /// Gives the number of notable groups that found no room.
    fn record(
        &mut self,
        clock: &Clock,
        census: &Census,
        room: &mut usize,
        is_leaking: &dyn Fn(&Site) -> bool,
    ) -> u64 {
        self.streams.record(clock.step(), &census.streams);
        let mut refused = 0;
        for group in &census.groups {
            if self.groups.contains_key(&group.site) {
                continue;
            }
            if *room <= if group.count < NOTABLE { MAX_TRACKS / 2 } else { 0 } {
                refused += u64::from(group.count >= NOTABLE);
                continue;
            }
            *room -= 1;
            let track =
                GroupTrack { latest: group.clone(), population: Population::default(), recent: [0; _] };
            self.groups.insert(group.site.clone(), track);
        }
        let present: FxHashMap<_, _> = census.groups.iter().map(|group| (&group.site, group)).collect();
        self.groups.retain(|site, track| {
            track.record(clock, present.get(site).copied());
            track.count() > 0 || is_leaking(site)
        });
        refused
    }
}

impl GroupTrack {
    /// Its goroutines in the latest pass.
    pub fn now(&self) -> u32 {
        self.recent[0]
    }

    /// The same, but for those that have woken for a moment.
    pub fn count(&self) -> u32 {
        self.recent.into_iter().max().unwrap_or_default()
    }

    fn record(&mut self, clock: &Clock, group: Option<&Group>) {
        if let Some(group) = group {
            self.latest.clone_from(group);
            for cohort in &group.departed {
                self.population.depart(clock.windows(cohort.age), cohort.count);
            }
        }
        self.recent.rotate_right(1);
        self.recent[0] = group.map_or(0, |group| group.count);
        self.population.record(clock.step(), self.count());
    }
}
