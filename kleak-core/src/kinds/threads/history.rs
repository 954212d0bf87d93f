//! What is remembered of each process whose threads have risen: one population for each name.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    growth::{Clock, Episode, Floor, HORIZON, Series, UNUSED_AFTER},
    kinds::descriptors::history::Demand,
    observation::{
        Observation, Owner, Process, ProcessId,
        threads::{PidsLimit, ProcessThreads, ThreadGroup},
    },
};

/// A name gets a history once this many threads have it. Most runtimes have a dozen helpers with a name each.
const NOTABLE: u32 = 4;
/// A process is watched from its twelfth thread or so. A group that is no larger than this at first sight has therefore
/// probably just grown. Of a larger one the past is unknown.
const JUST_GROWN: u32 = 16;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ThreadHistory(pub BTreeMap<ProcessId, ThreadedProcess>);

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ThreadedProcess {
    pub owner: Arc<Owner>,
    pub total: u32,
    /// Its connections, and its other descriptors that each lead to a live peer or file. A thread may serve each.
    pub clients: Demand,
    pub limit: Option<PidsLimit>,
    pub groups: BTreeMap<Arc<str>, NameTrack>,
    /// Its number of threads when they were last visited, and since when every census has visited them.
    visited_total: u32,
    watched_since: Option<Duration>,
}

/// The threads that have one name.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct NameTrack {
    pub count: Series,
    pub all: Floor,
    pub idle: Floor,
    pub is_one_pool: bool,
    /// Its leak, which lasts while at least this many are idle.
    pub episode: Option<Episode<u32>>,
    /// The count and the idle ones, when the threads were last visited.
    visited: [u32; 2],
}

impl ThreadHistory {
    pub fn record(&mut self, clock: &Clock, observation: &Observation) {
        let mut visits = BTreeMap::new();
        for threads in &observation.threads {
            if let Some((_, process)) = observation.processes.get(&threads.pid) {
                self.0.entry(process.id).or_default();
                visits.insert(process.id, threads);
            }
        }
        self.0.retain(|id, known| {
            let Some((owner, process)) = observation.processes.get(&id.pid).filter(|(_, it)| it.id == *id)
            else {
                return false;
            };
            (known.owner, known.total) = (owner.clone(), process.threads);
            known.clients.record(clock.step(), clients(observation, process));
            match visits.get(id) {
                Some(threads) => known.record_visit(clock, threads),
                None => known.record_absence(clock),
            }
            known.groups.retain(|_, track| track.episode.is_some() || track.all.count() >= NOTABLE);
            let has_grown =
                |track: &NameTrack| track.episode.is_some() || track.all.risen(&(0.0..HORIZON)) > 0;
            known.watched_since.is_some() || known.groups.values().any(has_grown)
        });
    }
}

fn clients(observation: &Observation, process: &Process) -> u32 {
    let from_here =
        &observation.holdings[observation.holdings.partition_point(|it| it.pid < process.id.pid)..];
    let own = from_here.iter().take_while(|holding| holding.pid == process.id.pid);
    own.fold(process.descriptors, |rest, holding| rest.saturating_sub(holding.surplus))
}

impl ThreadedProcess {
    fn record_visit(&mut self, clock: &Clock, threads: &ProcessThreads) {
        (self.limit, self.visited_total) = (threads.limit, self.total);
        // No thread counts as idle until it has been watched for a while. After a restart, the last figure stands in.
        let knows_idle =
            clock.since(*self.watched_since.get_or_insert(clock.now)) > UNUSED_AFTER + clock.step();
        for group in threads.groups.iter().filter(|group| group.count >= NOTABLE) {
            self.groups.entry(group.name.clone()).or_default();
        }
        for (name, track) in &mut self.groups {
            track.visited = match threads.groups.iter().find(|group| group.name == *name) {
                Some(&ThreadGroup { count, idle, is_one_pool, .. }) => {
                    track.is_one_pool = is_one_pool;
                    [count, if knows_idle { idle } else { track.visited[1].min(count).max(idle) }]
                }
                None => [0, 0],
            };
            track.record(clock, track.visited);
        }
    }

    /// Its threads were not visited: they have gone back to their old number, or have not risen since the agent restarted.
    /// Any thread that it has lost since the last visit may have been one of any group.
    fn record_absence(&mut self, clock: &Clock) {
        self.watched_since = None;
        let lost = self.visited_total.saturating_sub(self.total);
        for track in self.groups.values_mut() {
            track.record(clock, track.visited.map(|count| count.saturating_sub(lost)));
        }
    }
}

impl NameTrack {
    fn record(&mut self, clock: &Clock, [count, idle]: [u32; 2]) {
        self.count.record(clock.step(), count as f32);
        if count <= JUST_GROWN {
            self.all.record(clock.step(), count);
        } else {
            self.all.follow(clock.step(), count);
        }
        self.idle.follow(clock.step(), idle);
    }
}
