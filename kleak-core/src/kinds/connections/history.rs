//! Sorts each owner's sockets into populations, and follows them from census to census.

use std::{collections::BTreeMap, sync::Arc};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{
    departures::Departures,
    held::Held,
    neighbours::Neighbours,
    place::{Place, Side},
    relaying::Flows,
    stranding,
    usage::Usage,
};
use crate::{
    growth::{Clock, Floor, Population, Series, UNUSED_AFTER, Windows, nearest},
    observation::{Destination, Direction, Group, GroupKey, Observation, Owner, SocketState},
    table,
};

/// A place that has had no socket for this long is forgotten. All watches can be gone for a moment between two rounds.
const FORGET_AFTER: Windows = 1.0;
/// An owner has at most this many places. Further ones share a population, which still shows their growth.
const MAX_PLACES: usize = 64;
/// A group whose name changes stays in its place once that has this much history. A list of Services that is a few
/// seconds late leaves none worth keeping, and then each Service is better off in a place of its own.
const WORTH_KEEPING: Windows = 0.125;

/// The sockets of every owner.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct SocketHistory(pub FxHashMap<Arc<Owner>, OwnerHistory>);

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct OwnerHistory {
    /// The sockets of each place, sorted by inode.
    pub usage: BTreeMap<(Direction, Place), Vec<Usage>>,
    pub populations: BTreeMap<(Side, Place), (Population, Departures)>,
    /// The outbound groups that were renamed and keep their old place. After a restart it is worked out anew.
    #[serde(skip)]
    pub renamed: BTreeMap<Destination, Place>,
    /// All the populations of a side together, indexed by [`Side`].
    pub totals: [Population; Side::ALL.len()],
    /// Inbound sockets with a live client. One still counts for a while after it has closed, since its outbound
    /// twin may take a moment to follow.
    pub clients: Population,
    pub recent_clients: Series,
    /// Outbound sockets that are not stranded.
    pub unstranded: Floor,
    pub flows: Flows,
}

/// One owner at one census.
pub struct OwnerView<'a> {
    pub owner: &'a Arc<Owner>,
    pub history: &'a OwnerHistory,
    pub groups: &'a [&'a Group],
    pub populations: Vec<PopulationView<'a>>,
}

pub struct PopulationView<'a> {
    pub side: Side,
    pub place: &'a Place,
    pub history: &'a Population,
    pub sockets: Vec<Held<'a>>,
}

impl SocketHistory {
    /// Adds one census, and shows `visit` each owner that has sockets, lately had, or is `pinned`.
    pub fn record(
        &mut self,
        clock: &Clock,
        observation: &Observation,
        pinned: impl Fn(&Owner) -> bool,
        mut visit: impl FnMut(&OwnerView),
    ) {
        let mut present: FxHashMap<&Owner, Vec<&Group>> = FxHashMap::default();
        for group in &observation.groups {
            present.entry(&group.key.owner).or_default().push(group);
            if !group.sockets.is_empty() {
                self.0.entry(group.key.owner.clone()).or_default();
            }
        }
        let neighbours = Neighbours::new(observation);
        self.0.retain(|owner, history| {
            let groups = present.get(&**owner).map_or(&[][..], Vec::as_slice);
            let mut sockets = history.record(clock, &neighbours, groups);
            let populations = history.populations.iter().map(|(key, (population, _))| PopulationView {
                side: key.0,
                place: &key.1,
                history: population,
                sockets: sockets.remove(key).unwrap_or_default(),
            });
            visit(&OwnerView { owner, history, groups, populations: populations.collect() });
            !history.populations.is_empty() || pinned(owner)
        });
        table::shrink(&mut self.0);
    }

    pub fn get(&self, owner: &Owner) -> Option<&OwnerHistory> {
        self.0.get(owner)
    }
}

type Sorted<'a> = BTreeMap<(Side, Place), Vec<Held<'a>>>;

impl OwnerHistory {
    pub fn total(&self, side: Side) -> &Population {
        &self.totals[side as usize]
    }

    /// The connections in the other direction, whose growth can explain that of `side`.
    pub fn counterpart(&self, side: Side) -> &Population {
        if side == Side::Outbound { &self.clients } else { self.total(Side::Outbound) }
    }

    /// How many of [`Self::clients`] have just closed.
    pub fn clients_leaving(&self) -> u32 {
        self.clients.floor.count().saturating_sub(nearest(self.recent_clients.at(0.0)))
    }

    fn record<'a>(&mut self, clock: &Clock, neighbours: &Neighbours, groups: &[&'a Group]) -> Sorted<'a> {
        let observation = neighbours.observation;
        self.follow_renames(groups);
        let mut places = self.recognise(clock, observation, groups);
        self.flows.mark_use(&mut places, clock);
        stranding::mark(&mut places.values_mut().flatten().collect::<Vec<_>>(), clock, neighbours);
        let earlier = std::mem::take(&mut self.usage);
        for ((side, place), (population, departures)) in &mut self.populations {
            let key = (side.direction(), place.clone());
            let before = earlier.get(&key).into_iter().flatten();
            let before =
                before.filter(|it| Side::of(key.0, it) == *side && !observation.has_unfollowed(it.inode));
            let (now, total) =
                (places.get(&key).map_or(&[][..], Vec::as_slice), &mut self.totals[*side as usize]);
            departures.record(clock, observation, before, now, population, total);
        }
        let mut sorted = Sorted::new();
        for ((direction, place), mut sockets) in places {
            self.usage.insert((direction, place.clone()), sockets.iter().map(|held| held.usage).collect());
            let is_ended = |held: &mut Held| Side::of(direction, &held.usage) == Side::InboundEnded;
            sorted.insert((Side::InboundEnded, place.clone()), sockets.extract_if(.., is_ended).collect());
            let side = if direction == Direction::Outbound { Side::Outbound } else { Side::InboundOpen };
            sorted.insert((side, place), sockets);
        }
        sorted.retain(|_, sockets| !sockets.is_empty());
        self.record_counts(clock.step(), &sorted);
        sorted
    }

    /// An address gains its name when the API server answers late, and a restarted agent may lack a name that it had.
    /// If the sockets changed place too, one place would see them all released and the other all born at once.
    fn follow_renames(&mut self, groups: &[&Group]) {
        let population = |place: &Place| self.populations.get(&(Side::Outbound, place.clone()));
        self.renamed.retain(|_, place| population(place).is_some());
        let outbound = groups.iter().filter(|group| group.key.direction == Direction::Outbound);
        for group in outbound.filter(|group| group.key.destination != Destination::Other) {
            let sockets = group.sockets.iter().filter(|socket| socket.state != SocketState::SynSent);
            let Some(oldest) = sockets.max_by_key(|socket| socket.age_ms) else { continue };
            let has_it = |known: &[Usage]| known.binary_search_by_key(&oldest.inode, |it| it.inode).is_ok();
            if self.usage.get(&self.place(&group.key)).is_some_and(|known| has_it(known)) {
                continue;
            }
            let earlier = self.usage.iter().find(|(_, known)| has_it(known)).map(|((_, place), _)| place);
            let earlier = earlier.filter(|place| {
                **place != Place::Named(Destination::Other)
                    && population(place).is_some_and(|(it, _)| it.floor.known() >= WORTH_KEEPING)
            });
            self.renamed.extend(earlier.map(|place| (group.key.destination.clone(), place.clone())));
        }
    }

    fn place(&self, group: &GroupKey) -> (Direction, Place) {
        let earlier = self.renamed.get(&group.destination).filter(|_| group.direction == Direction::Outbound);
        let place = earlier.cloned().unwrap_or_else(|| match &group.destination {
            Destination::Address(peer) => Place::Port(peer.port),
            named => Place::Named(named.clone()),
        });
        (group.direction, place)
    }

    /// Each socket with its usage brought up to date, by place and then by inode.
    fn recognise<'a>(
        &self,
        clock: &Clock,
        observation: &Observation,
        groups: &[&'a Group],
    ) -> BTreeMap<(Direction, Place), Vec<Held<'a>>> {
        let (mut places, mut count) = (BTreeMap::<_, Vec<&Group>>::new(), self.usage.len());
        for group in groups.iter().filter(|group| !group.sockets.is_empty()) {
            let mut key = self.place(&group.key);
            if !self.usage.contains_key(&key) && !places.contains_key(&key) {
                count += 1;
                if count > MAX_PLACES {
                    key.1 = Place::Named(Destination::Other);
                }
            }
            places.entry(key).or_default().push(group);
        }
        let recognised = places.into_iter().map(|(key, groups)| {
            let known = self.usage.get(&key).map_or(&[][..], Vec::as_slice);
            (key, Held::recognise(clock, observation, &groups, known))
        });
        recognised.collect()
    }

    fn record_counts(&mut self, step: Windows, sorted: &Sorted) {
        let count = |wanted: &dyn Fn(Side, &Held) -> bool| {
            sorted
                .iter()
                .map(|(key, sockets)| Held::count(sockets.iter().filter(|held| wanted(key.0, held))))
                .sum::<u32>()
        };
        for key in sorted.keys() {
            self.populations.entry(key.clone()).or_default();
        }
        self.populations.retain(|key, (population, _)| {
            population.record(step, sorted.get(key).map_or(0, Held::count));
            population.count.peak(0.0, FORGET_AFTER) > 0.0
        });
        for side in Side::ALL {
            self.totals[side as usize].record(step, count(&|of, _| of == side));
        }
        self.recent_clients.record(step, count(&|_, held| held.has_live_client()) as f32);
        self.clients.record(step, nearest(self.recent_clients.peak(0.0, UNUSED_AFTER)));
        self.unstranded.record(step, count(&|side, held| side == Side::Outbound && !held.usage.is_stranded));
    }
}
