//! The tracks of all groups.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{admission, tally::Tally, track::Track};
use crate::{
    growth::{Clock, Windows, nearest},
    observation::{Destination, Direction, Event, Group, GroupKey, Observation, Owner},
    table,
};

/// A group that has been gone this long is forgotten. Its findings have cleared by then.
const FORGET_AFTER: Windows = 1.0;
/// A group that weighs less could only be reported as part of its owner's sum, so it does not count as a loss if it
/// gets no history. Prometheus and proxies have thousands of such groups.
const NOTABLE: u32 = 10;
/// A group is weighed by this much of its past. A symptom takes twice as long, so trouble gets a history before that.
const RECENT: Windows = 0.25;

/// The history of every group, within the bounds of [`admission`].
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Tracks {
    tracks: FxHashMap<GroupKey, Box<Track>>,
    /// How often a census found no room for the history of a group of notable weight.
    #[serde(skip)]
    pub refused: u64,
}

/// An observation, arranged by track.
#[derive(Debug)]
pub struct Present<'a> {
    /// Ordered so that the outbound groups of an owner lie together, and among them those to one port.
    groups: Vec<&'a Group>,
    /// Each key and its stretch of `groups`. The keys of sums span several.
    keys: Vec<(GroupKey, std::ops::Range<usize>)>,
}

impl<'a> Present<'a> {
    pub fn new(observation: &'a Observation) -> Self {
        let mut owners: FxHashMap<(&Arc<Owner>, Direction), Vec<&Group>> = FxHashMap::default();
        for group in &observation.groups {
            owners.entry((&group.key.owner, group.key.direction)).or_default().push(group);
        }
        let mut present = Self { groups: Vec::with_capacity(observation.groups.len()), keys: Vec::new() };
        for ((owner, direction), mut groups) in owners {
            let start = present.groups.len();
            if direction == Direction::Outbound {
                let key = |destination| GroupKey { owner: Arc::clone(owner), direction, destination };
                present.keys.push((key(Destination::All), start..start + groups.len()));
                groups.sort_by_key(|group| bare_port(group));
                let mut at = start;
                for same in groups.chunk_by(|a, b| bare_port(a) == bare_port(b)) {
                    let sum = bare_port(same[0]).map(Destination::AllOn);
                    present.keys.extend(sum.map(|sum| (key(sum), at..at + same.len())));
                    at += same.len();
                }
            }
            present.keys.extend((start..).zip(&groups).map(|(at, group)| (group.key.clone(), at..at + 1)));
            present.groups.extend(groups);
        }
        present
    }

    /// Each key with its groups: one, or those that it sums.
    pub fn iter(&self) -> impl Iterator<Item = (&GroupKey, &[&'a Group])> {
        self.keys.iter().map(|(key, range)| (key, &self.groups[range.clone()]))
    }
}

fn bare_port(group: &Group) -> Option<u16> {
    if let Destination::Address(peer) = group.key.destination { Some(peer.port) } else { None }
}

impl Tracks {
    /// Adds one census. Groups that are `pinned` are the last to lose their history.
    pub fn record(
        &mut self,
        clock: &Clock,
        observation: &Observation,
        present: &Present,
        pinned: impl Fn(&GroupKey) -> bool,
    ) {
        self.tracks.values_mut().for_each(|track| track.absent += clock.step());
        let tallies: Vec<Tally> =
            present.groups.iter().map(|group| Tally::of(&group.sockets, clock)).collect();
        let tally_of = |range: &std::ops::Range<usize>| {
            let mut sum = tallies[range.start];
            tallies[range.clone()].iter().skip(1).for_each(|tally| sum.add(tally));
            sum
        };

        let mut newcomers = Vec::new();
        for (key, range) in &present.keys {
            let groups = &present.groups[range.clone()];
            if let Some(track) = self.tracks.get_mut(key) {
                track.absent = 0.0;
                track.record(clock, observation, groups, &tally_of(range));
            } else if !key.destination.is_sum() || groups.len() > 1 {
                newcomers.push((key, range));
            }
        }
        self.tracks.retain(|_, track| {
            if track.absent > 0.0 {
                track.record(clock, observation, &[], &Tally::default());
            }
            track.absent < FORGET_AFTER
        });
        table::shrink(&mut self.tracks);

        if !newcomers.is_empty() && self.tracks.len() + newcomers.len() > admission::MAX_GROUPS_PER_POD {
            let claims = newcomers.iter().map(|(key, range)| {
                (*key, newcomer_weight(clock, key, &present.groups[(*range).clone()], &tally_of(range)))
            });
            let mut granted = self.make_room(claims, pinned).into_iter();
            newcomers.retain(|_| granted.next() == Some(true));
        }
        for (key, range) in newcomers {
            let (mut track, groups) = (Box::new(Track::new()), &present.groups[range.clone()]);
            track.record(clock, observation, groups, &tally_of(range));
            self.tracks.insert(key.clone(), track);
        }
    }

    /// Drops the tracks that lose to newcomers, and returns which newcomers get one.
    fn make_room<'a>(
        &mut self,
        newcomers: impl Iterator<Item = (&'a GroupKey, u32)>,
        pinned: impl Fn(&GroupKey) -> bool,
    ) -> Vec<bool> {
        let weight = |key: &GroupKey, track: &Track| {
            if pinned(key) { u32::MAX } else { incumbent_weight(key, track) }
        };
        let mut claims: Vec<_> = self.tracks.iter().map(|(key, track)| (key, weight(key, track))).collect();
        for claim in newcomers {
            claims.push(claim);
        }
        let mut granted = admission::grant(&claims);
        let refused =
            claims.iter().zip(&granted).filter(|((_, weight), granted)| !**granted && *weight >= NOTABLE);
        self.refused += refused.count() as u64;
        let newcomers = granted.split_off(self.tracks.len());
        let losers = claims.iter().zip(granted).filter(|(_, granted)| !granted);
        let losers: Vec<GroupKey> = losers.map(|((key, _), _)| (*key).clone()).collect();
        for key in &losers {
            self.tracks.remove(key);
        }
        newcomers
    }

    pub fn get(&self, key: &GroupKey) -> Option<&Track> {
        self.tracks.get(key).map(Box::as_ref)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&GroupKey, &Track)> {
        self.tracks.iter().map(|(key, track)| (key, &**track))
    }
}

/// A sum stands in for the groups that get no history, and one silent watch is a finding.
fn is_favoured(key: &GroupKey) -> bool {
    key.destination.is_sum() || key.destination == Destination::ApiServer
}

/// This is added to the weight of a group that shows trouble or is favoured. It outweighs any count of sockets.
const URGENT: u32 = 1 << 24;

/// Sockets, plus the events of one second.
fn newcomer_weight(clock: &Clock, key: &GroupKey, groups: &[&Group], tally: &Tally) -> u32 {
    let events = groups.iter().flat_map(|group| &group.events).map(|(_, events)| {
        events[Event::Opened] + events[Event::ReceivedRefused] + events[Event::ReceivedError]
    });
    let rate = events.sum::<u64>() as f32 / clock.elapsed.as_secs_f32().max(1.0);
    let queue_full = groups.iter().any(|group| {
        group.listener.is_some_and(|(_, queue)| queue.full || queue.waiting_ms >= clock.millis(RECENT))
    });
    let unanswered = u64::from(tally.longest_unanswered_ms) >= clock.millis(RECENT);
    let urgent = queue_full || unanswered || is_favoured(key);
    (tally.sockets.total() + nearest(rate)).saturating_add(if urgent { URGENT } else { 0 })
}

/// Twice what it would weigh as a newcomer, so that groups of one size do not keep displacing each other.
fn incumbent_weight(key: &GroupKey, track: &Track) -> u32 {
    let rate = track.opened.mean(0.0, RECENT) + track.resets.mean(0.0, RECENT);
    let urgent = track.queue_full.peak(0.0, RECENT) > 0.0
        || track.listener.is_some_and(|(_, queue)| queue.length > 0)
        || track.tally.longest_unanswered_ms > 0
        || !track.broken_pipes.is_empty()
        || is_favoured(key);
    let size = (track.tally.sockets.total() + nearest(rate)).saturating_mul(2);
    size.saturating_add(if urgent { URGENT } else { 0 })
}
