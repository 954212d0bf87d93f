//! What is remembered of each owner's descriptors that are no TCP connection: one population for each type.

use std::{collections::BTreeMap, net::SocketAddrV4, ops::Range, sync::Arc};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::workers::{Holder, Workers};
use crate::{
    growth::{Floor, Series, Windows},
    observation::{DescriptorType, Holding, Observation, Owner, Process},
    table,
};

/// A type gets a history once its owner holds this many. Nearly every process has a few of several types.
const NOTABLE: u32 = 8;
/// The growth of at most this many targets is followed in one population.
const MAX_TARGETS: usize = 16;

/// The owners that have a live process, and at some time had many descriptors of one type.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct DescriptorHistory(FxHashMap<Arc<Owner>, OwnerDescriptors>);

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct OwnerDescriptors {
    pub populations: BTreeMap<DescriptorType, DescriptorPopulation>,
    /// The threads of all its processes, less those that are idle for no known reason.
    pub threads: Demand,
    pub connections: Demand,
    /// The descriptors of any type that are no surplus, and so stand for live files and peers.
    pub distinct: Floor,
}

/// Something that descriptors may be opened for.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Demand {
    now: Floor,
    /// A pool keeps the size that the highest demand has called for.
    highest: Floor,
}

impl Demand {
    pub fn record(&mut self, step: Windows, count: u32) {
        self.now.follow(step, count);
        self.highest.follow(step, count.max(self.highest()));
    }

    pub fn highest(&self) -> u32 {
        self.highest.count()
    }

    pub fn risen(&self, span: &Range<Windows>) -> u32 {
        self.now.risen(span).max(self.highest.risen(span))
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct DescriptorPopulation {
    pub count: Series,
    /// This floor and the next include the descriptors that recycled workers took with them. See [`Workers`].
    pub all: Floor,
    /// See [`Holding::unused`].
    pub unused: Floor,
    /// The count of the process that has the most.
    pub fullest: Floor,
    /// The number of processes that have any.
    pub processes: Floor,
    #[serde(default)]
    pub workers: Workers,
    /// How many are surplus now, used or not.
    pub surplus: u32,
    /// Each process that has any, with its count, most first.
    pub holders: Vec<(u32, u32)>,
    /// By name, and whether they are of the surplus.
    pub targets: BTreeMap<(Arc<str>, bool), TargetTrack>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct TargetTrack {
    pub floor: Floor,
    pub peer: Option<Arc<Owner>>,
}

impl DescriptorHistory {
    pub fn record(&mut self, step: Windows, observation: &Observation) {
        let mut owners: FxHashMap<&Arc<Owner>, (Vec<&Process>, Vec<&Holding>)> = FxHashMap::default();
        for (owner, process) in observation.processes.values() {
            owners.entry(owner).or_default().0.push(process);
        }
        for holding in &observation.holdings {
            if let Some((owner, _)) = observation.processes.get(&holding.pid) {
                owners.entry(owner).or_default().1.push(holding);
            }
        }
        self.0.retain(|owner, _| owners.contains_key(owner));
        table::shrink(&mut self.0);
        for (owner, (processes, holdings)) in owners {
            let is_notable =
                |kind: &DescriptorType| sum(processes.iter().map(|it| it.types[*kind])) >= NOTABLE;
            let mut notable = other_types().filter(is_notable).peekable();
            if notable.peek().is_some() || self.0.contains_key(owner) {
                let history = self.0.entry(owner.clone()).or_default();
                notable.for_each(|kind| _ = history.populations.entry(kind).or_default());
                history.record(step, observation, &processes, &holdings);
            }
        }
    }

    pub fn get(&self, owner: &Owner) -> Option<&OwnerDescriptors> {
        self.0.get(owner)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Arc<Owner>, &OwnerDescriptors)> {
        self.0.iter()
    }
}

fn other_types() -> impl Iterator<Item = DescriptorType> {
    DescriptorType::ALL.into_iter().filter(|kind| *kind != DescriptorType::Tcp)
}

fn sum(counts: impl Iterator<Item = u32>) -> u32 {
    counts.fold(0, u32::saturating_add)
}

impl OwnerDescriptors {
    fn record(
        &mut self,
        step: Windows,
        observation: &Observation,
        processes: &[&Process],
        holdings: &[&Holding],
    ) {
        let all = sum(processes.iter().flat_map(|it| other_types().map(|kind| it.types[kind])));
        self.distinct.follow(step, all.saturating_sub(sum(holdings.iter().map(|it| it.surplus))));
        self.threads.record(step, sum(processes.iter().map(|it| observation.needed_threads(it))));
        self.connections.record(step, sum(processes.iter().map(|it| it.types[DescriptorType::Tcp])));
        let holder = |it: &&Process| {
            (it.id.pid, Holder { unused: 0, served: it.threads.saturating_add(it.descriptors) })
        };
        let mut live: BTreeMap<_, _> = processes.iter().map(holder).collect();
        for holding in holdings {
            live.entry(holding.pid).and_modify(|it| it.served = it.served.saturating_sub(holding.surplus));
        }
        for (kind, population) in &mut self.populations {
            population.holders.clear();
            let counts = processes.iter().map(|it| (it.id.pid, it.types[*kind]));
            population.holders.extend(counts.filter(|(_, count)| *count > 0));
            population.holders.sort_unstable_by_key(|(pid, count)| (std::cmp::Reverse(*count), *pid));
            for holder in live.values_mut() {
                holder.unused = 0;
            }
            let holdings = holdings.iter().copied().filter(|it| it.kind == *kind);
            holdings
                .clone()
                .for_each(|it| _ = live.entry(it.pid).and_modify(|holder| holder.unused = it.unused));
            let written_off = population.workers.record(step, &live);
            population.record(step, observation, holdings, written_off);
        }
    }
}

impl DescriptorPopulation {
    /// The count of `all` or `unused`, less what was written off.
    pub fn held(&self, floor: &Floor) -> u32 {
        floor.count().saturating_sub(self.workers.written_off())
    }

    /// Whether most are sockets to an IPv4 address, which only UDP has here. Those show every send, so an unused one is
    /// truly idle. Any other descriptor may be in use unseen.
    pub fn shows_all_use(&self) -> bool {
        let shown = self.targets.iter().filter(|((name, _), _)| name.parse::<SocketAddrV4>().is_ok());
        sum(shown.map(|(_, track)| track.floor.count())) > self.held(&self.all) / 2
    }

    fn record<'a>(
        &mut self,
        step: Windows,
        observation: &Observation,
        holdings: impl Iterator<Item = &'a Holding> + Clone,
        written_off: u32,
    ) {
        let count = sum(self.holders.iter().map(|(_, count)| *count));
        // What a target has when its population is first seen is no rise. One that comes later had none before.
        let target_step = if self.all.has_begun() { step } else { 0.0 };
        self.count.record(step, count as f32);
        self.all.follow(step, count.saturating_add(written_off));
        self.fullest.follow(step, self.holders.first().map_or(0, |(_, count)| *count));
        self.processes.follow(step, self.holders.len().try_into().unwrap_or(u32::MAX));
        self.unused.follow(step, sum(holdings.clone().map(|it| it.unused).chain([written_off])));
        self.surplus = sum(holdings.clone().map(|it| it.surplus));

        let mut present = BTreeMap::<_, (u32, Option<u32>)>::new();
        for target in holdings.flat_map(|it| &it.targets) {
            let (count, peer) = present.entry((target.name.clone(), target.is_surplus)).or_default();
            (*count, *peer) = (count.saturating_add(target.count), peer.or(target.peer));
        }
        let mut largest: Vec<_> = present.into_iter().collect();
        largest.sort_by_key(|((_, is_surplus), (count, _))| std::cmp::Reverse((*is_surplus, *count)));
        let mut before = std::mem::take(&mut self.targets);
        for (key, (count, peer)) in largest.into_iter().take(MAX_TARGETS) {
            let mut track = before.remove(&key).unwrap_or_default();
            track.floor.record(target_step, count);
            track.peer = peer.and_then(|pid| Some(observation.processes.get(&pid)?.0.clone()));
            self.targets.insert(key, track);
        }
    }
}
