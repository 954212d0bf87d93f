//! What is remembered of each Go process, and of each of its groups of goroutines.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc, time::Duration};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::streams::StreamTrack;
use crate::{
    code::{Frame, Unsupported},
    fair,
    growth::{Clock, Population},
    observation::{
        Observation, Owner, ProcessId,
        goroutines::{Group, Pass, Reading, Site},
    },
};

/// At most this many groups on the node have a history, of about a kilobyte each. Pods share them out.
const MAX_TRACKS: u32 = 4096;
/// A smaller group cannot be a leak, so it does not count as a loss if it gets no history.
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
    /// How often a pass found no room for a group of notable size.
    #[serde(skip)]
    pub refused: u64,
    /// How often a pass found no room to follow a goroutine.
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
    /// When the latest pass that gave a count was asked for.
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
    /// How many goroutines of a leaking group wait in another frame for now, as they do while their peer stalls.
    #[serde(default)]
    elsewhere: u32,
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
        let refused = refused(pass, is_leaking);
        self.refused += refused.iter().filter(|(_, group)| **group >= NOTABLE).count() as u64;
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
                process.streams.record(clock.windows(elapsed), &census.streams);
                let groups =
                    census.groups.iter().filter(|it| !refused.contains_key(&(reading.process, &it.site)));
                process
                    .record(&Clock { elapsed, ..*clock }, groups, &|site| is_leaking(reading.process, site));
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

/// The groups of a pass for which there is no room, with their sizes. A pod that wants more than its share loses its smallest.
fn refused<'a>(pass: &'a Pass, is_leaking: IsLeaking) -> FxHashMap<(ProcessId, &'a Site), u32> {
    let mut pods = FxHashMap::<_, Vec<(ProcessId, &Group)>>::default();
    for Reading { process, owner, census } in &pass.readings {
        let groups = census.iter().flat_map(|census| &census.groups).map(|group| (*process, group));
        pods.entry(owner.tenant()).or_default().extend(groups);
    }
    let mut wanted: Vec<_> =
        pods.values().map(|groups| groups.len().try_into().unwrap_or(u32::MAX)).collect();
    let share = fair::share(&mut wanted, MAX_TRACKS) as usize;
    let losers = pods.into_values().filter(|groups| groups.len() > share).flat_map(|mut groups| {
        groups
            .sort_by_cached_key(|(process, group)| Reverse((is_leaking(*process, &group.site), group.count)));
        groups.split_off(share)
    });
    losers.map(|(process, group)| ((process, &group.site), group.count)).collect()
}

impl GoProcess {
    fn record<'a>(
        &mut self,
        clock: &Clock,
        groups: impl Iterator<Item = &'a Group>,
        is_leaking: &dyn Fn(&Site) -> bool,
    ) {
        let present: FxHashMap<_, _> = groups.map(|group| (&group.site, group)).collect();
        // How many goroutines of each `go` statement have gone since the last pass, wherever they waited.
        let mut gone = FxHashMap::<Frame, i64>::default();
        gone.extend(
            self.groups.keys().filter(|site| is_leaking(site)).map(|site| (site.created_by.clone(), 0)),
        );
        let before = self.groups.iter().map(|(site, track)| (site, i64::from(track.now())));
        for (site, change) in
            before.chain(present.iter().map(|(site, group)| (*site, -i64::from(group.count))))
        {
            gone.get_mut(&site.created_by).into_iter().for_each(|gone| *gone += change);
        }
        for (site, group) in &present {
            if !self.groups.contains_key(site) {
                let (latest, population) = ((*group).clone(), Population::default());
                self.groups
                    .insert((*site).clone(), GroupTrack { latest, population, recent: [0; _], elsewhere: 0 });
            }
        }
        self.groups.retain(|site, track| {
            let gone = is_leaking(site).then(|| u32::try_from(gone[&site.created_by]).unwrap_or(0));
            track.record(clock, present.get(site).copied(), gone);
            track.count() > 0 || gone.is_some()
        });
    }
}

impl GroupTrack {
    /// Its goroutines in the latest pass.
    pub fn now(&self) -> u32 {
        self.recent[0]
    }

    /// Its goroutines in the latest pass, plus those that have woken for a moment or wait elsewhere for now.
    pub fn count(&self) -> u32 {
        self.recent.into_iter().fold(self.now() + self.elsewhere, u32::max)
    }

    /// For a leaking group, `gone` is how many goroutines with its creator have ended. The others have only moved.
    fn record(&mut self, clock: &Clock, group: Option<&Group>, gone: Option<u32>) {
        let missing = (self.now() + self.elsewhere).saturating_sub(group.map_or(0, |group| group.count));
        self.elsewhere = gone.map_or(0, |gone| missing.saturating_sub(gone));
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
