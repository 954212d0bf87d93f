//! Goroutines that pile up: a group that grows by the growth rule, or a crowd that is stuck in a channel send.
//!
//! A leaked listener or ticker still wakes, so running is no sign of use. A goroutine is stranded by its age alone,
//! and explained by the connections or the streams that it serves.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{
    evidence::{GoroutineSign, LeakingGroup, LeakingGroups},
    history::{GoHistory, GroupTrack},
    streams::StreamTrack,
};
use crate::{
    code::go,
    findings::{
        candidate::{About, Candidate, Note, Proposals, Reason, Slot},
        kind::{ClearReason, FindingKind},
    },
    growth::{
        self, Ages, Clock, Episode, Floor, Found, Growing, Growth, LASTING, Outcome, SLOW_GAIN, Stretch,
        Windows, judge,
    },
    kinds::{
        connections::history::{OwnerHistory, SocketHistory},
        context::Context,
    },
    observation::{
        Owner, ProcessId,
        goroutines::{Group, Site},
        stacks::{Member, Watch},
    },
    origins::births,
};

/// So many blocked senders at one place are a leak even when their number is flat, as spdystream's is once it
/// starts to release each after ten minutes.
const CROWD: u32 = 500;
/// Goroutines follow connections if there are no more than this many to each.
const PER_CONNECTION: u32 = 8;
/// They follow a server's clients only if at least one client in this many has one.
const CLIENTS_PER_GOROUTINE: u32 = 4;
/// A finding ends once its process has been unreadable for this long.
const UNREADABLE: Windows = 2.0;

/// Whether enough goroutines are blocked in one send, and not taking turns, to be a leak if they stay.
pub fn is_crowd(group: &Group) -> bool {
    stuck(group) >= CROWD
}

/// Only a goroutine that is followed can be known not to have moved.
fn stuck(group: &Group) -> u32 {
    if group.site.is_channel_send() { group.followed().saturating_sub(group.resumed) } else { 0 }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct GroupState {
    pub sign: Option<GoroutineSign>,
    pub crowd_since: Option<Duration>,
    pub follows_connections: bool,
}

/// The history of the Go processes, and what the rule has found in their groups.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Goroutines {
    pub history: GoHistory,
    pub states: FxHashMap<ProcessId, FxHashMap<Site, GroupState>>,
    /// The owners whose goroutines an earlier run counted, and this one does not.
    #[serde(skip)]
    pub given_up: Vec<Arc<Owner>>,
}

impl Goroutines {
    /// Forgets all history, for a run without `--goroutines`. Its findings end at the next census.
    pub fn stop(&mut self) {
        let given_up = self.history.iter().map(|(_, process)| process.owner.clone()).collect();
        *self = Self { given_up, ..Self::default() };
    }

    /// Records one census, and proposes one candidate for each owner that has leaking groups.
    pub fn evaluate(&mut self, context: &Context, sockets: &SocketHistory, proposals: &mut Proposals) {
        let clock = context.clock;
        let is_leaking =
            |id: ProcessId, site: &Site| self.states.get(&id).and_then(|it| it.get(site)?.sign).is_some();
        self.history.record(clock, context.observation, &is_leaking);
        if let Some(pass) = &context.observation.goroutines {
            self.review(clock, sockets, pass.is_only_look);
        }
        let about = |owner: &Arc<Owner>| About::new(owner, None, FindingKind::Goroutines);
        let (mut by_owner, mut unreadable) =
            (BTreeMap::<_, (u32, Vec<(LeakingGroup, &GroupTrack)>)>::new(), Vec::new());
        for (id, process) in self.history.iter() {
            let states = self.states.get(id).into_iter().flatten();
            let states = states.filter_map(|(site, state)| Some((process.groups.get(site)?, state)));
            let explained: u32 =
                states.clone().filter(|(_, it)| it.follows_connections).map(|(track, _)| track.count()).sum();
            if explained > 0 {
                let note = Note::new(about(&process.owner), [id.pid], explained, Reason::FollowsConnections);
                proposals.notes.push(note.growing(true));
            }
            let leaking: Vec<_> = states
                .filter_map(|(track, state)| Some((leaking(clock, *id, track, state.sign?), track)))
                .collect();
            if leaking.is_empty() {
                continue;
            }
            if process.counted_at.is_some_and(|at| clock.since(at) < UNREADABLE) {
                let (total, groups) = by_owner.entry(&process.owner).or_default();
                *total += process.total.as_ref().unwrap_or(&0);
                groups.extend(leaking);
            } else {
                unreadable.push(process.owner.clone());
            }
        }
        unreadable.append(&mut self.given_up);
        let unreadable = unreadable.into_iter().filter(|owner| !by_owner.contains_key(owner));
        proposals.ended.extend(unreadable.map(|owner| ((owner, Slot::Goroutines), ClearReason::Unobserved)));
        for (owner, (total, mut found)) in by_owner {
            found.sort_by_key(|(it, track)| (Reverse(it.group.count), &track.latest.site, it.process));
            let history = found[0].1.population.count.points(clock);
            let groups: Vec<_> = found.into_iter().map(|(group, _)| group).collect();
            let onset =
                if let GoroutineSign::Growth(episode) = groups[0].sign { Some(episode.onset) } else { None };
            let pids: BTreeSet<_> = groups.iter().map(|it| it.process.pid).collect();
            let size = groups.iter().map(|it| it.group.count).sum();
            let LeakingGroup { process: id, group, .. } = &groups[0];
            let provenance = births::provenance(context.traces, &[id.pid], Member::Goroutine);
            let watched = context.open.in_slot(owner, &Slot::Goroutines).and_then(|open| open.watch);
            let watch = to_watch(groups.iter().filter(|it| it.process == *id), watched);
            let streams =
                self.history.get(*id).map(|it| it.streams.behind(group.count, id.pid, context.observation));
            let seen = LeakingGroups { total, groups, streams: streams.unwrap_or_default() };
            let candidate = Candidate::new(Slot::Goroutines, about(owner), seen);
            proposals.candidates.push(Candidate {
                provenance,
                watch,
                onset,
                history,
                ..candidate.blaming(size, pids)
            });
        }
    }

    pub fn is_leaking(&self, process: ProcessId, site: &Site) -> bool {
        self.states.get(&process).and_then(|sites| sites.get(site)?.sign).is_some()
    }

    fn review(&mut self, clock: &Clock, sockets: &SocketHistory, is_only_look: bool) {
        let earlier = std::mem::take(&mut self.states);
        for (id, process) in self.history.iter() {
            let Some(counted_at) = process.counted_at else { continue };
            let served = sockets.get(&process.owner);
            for (site, track) in &process.groups {
                let old = earlier.get(id).and_then(|sites| sites.get(site)).copied().unwrap_or_default();
                // No smaller group can begin to leak.
                if old.sign.is_some() || track.count() >= SLOW_GAIN {
                    let view = GoroutineView::new(clock, track, served, &process.streams);
                    self.states
                        .entry(*id)
                        .or_default()
                        .insert(site.clone(), view.state(old, counted_at, is_only_look));
                }
            }
        }
    }
}

/// One leak often has several groups, and only one `go` statement is watched: the one that is watched already, or else
/// one of the program's own, since a library may start its goroutines from others of its own.
fn to_watch<'a>(groups: impl Iterator<Item = &'a LeakingGroup>, watched: Option<Watch>) -> Option<Watch> {
    let growing = groups.filter(|it| it.per_second.is_some() && it.group.creator_pc != 0);
    let choices = growing.map(|it| (Watch::Starts(it.group.creator_pc), &it.group.site.created_by));
    choices.min_by_key(|(watch, creator)| (Some(*watch) != watched, !go::seems_own(creator))).map(|it| it.0)
}

/// One group of goroutines, and the connections of its process.
struct GoroutineView<'a> {
    clock: &'a Clock,
    track: &'a GroupTrack,
    ages: Ages,
    served: Option<&'a OwnerHistory>,
    streams: &'a StreamTrack,
}

impl<'a> GoroutineView<'a> {
    fn new(
        clock: &'a Clock,
        track: &'a GroupTrack,
        served: Option<&'a OwnerHistory>,
        streams: &'a StreamTrack,
    ) -> Self {
        let ages = track.latest.ages.iter().map(|cohort| (clock.windows(cohort.age), cohort.count)).collect();
        Self { clock, track, ages, served, streams }
    }

    fn floor(&self) -> &Floor {
        &self.track.population.floor
    }

    /// What is known of the group after the pass that was asked for at `counted_at`.
    fn state(&self, old: GroupState, counted_at: Duration, is_only_look: bool) -> GroupState {
        let (group, open) = (&self.track.latest, old.sign.and_then(GoroutineSign::episode));
        let crowd_since = is_crowd(group).then(|| old.crowd_since.unwrap_or(counted_at));
        let lasted = crowd_since.map(|since| self.clock.windows(counted_at.saturating_sub(since)));
        let outcome = judge(self, open.as_ref(), self.clock);
        let is_explained = matches!(outcome, Outcome::Note(()));
        let sign = match (outcome.leak(), lasted) {
            (Some(episode), _) => Some(GoroutineSign::Growth(episode)),
            // A crowd lasts until half of it has gone.
            _ if open.is_none()
                && old.sign.is_some()
                && stuck(group).min(self.track.count()) >= CROWD / 2 =>
            {
                old.sign
            }
            (_, Some(LASTING..)) => Some(GoroutineSign::Crowd),
            (_, Some(_)) if is_only_look && group.resumed == 0 => Some(GoroutineSign::StillCrowd),
            _ => None,
        };
        GroupState { sign, crowd_since, follows_connections: is_explained && sign.is_none() }
    }
}

impl Growing for GoroutineView<'_> {
    type Members = u32;
    /// The only one is that they follow the process's connections, or its clients' streams.
    type Excuse = ();

    fn patiences(&self) -> impl Iterator<Item = Windows> {
        std::iter::once(growth::patience(&self.track.population, &self.ages))
    }

    fn extent(&self) -> Windows {
        self.ages.oldest()
    }

    fn gain(&self, part: &Stretch) -> u32 {
        self.ages.within(part).min(self.floor().risen(part))
    }

    fn excuse(&self, Growth { stretch, .. }: &Growth) -> Option<()> {
        let (group, grown) = (&self.track.latest, self.floor().risen(stretch));
        let connections =
            self.served.map(|it| [it.unstranded.risen(stretch), it.clients.floor.risen(stretch)]);
        let [outbound, clients] = connections.unwrap_or_default();
        // A whole outbound pool may share one goroutine. But each client of a server has its own, so a group that grows
        // far less than the clients does not belong to them.
        let follows_clients =
            grown.saturating_mul(CLIENTS_PER_GOROUTINE) >= clients || &*group.site.wait_reason == "IO wait";
        let connections = outbound + if follows_clients { clients } else { 0 };
        // An idle connection's goroutines read or receive. They do not rest in a send.
        let is_served = grown <= connections.saturating_mul(PER_CONNECTION)
            || self.streams.explains(stretch, grown, self.track.count());
        (stuck(group) <= group.count / 2 && is_served).then_some(())
    }

    fn began(&self, growth: &Growth) -> Windows {
        self.ages.oldest_below(growth.stretch.end)
    }

    fn select(&self, _: &Found, onset: Duration) -> Option<u32> {
        Some(self.floor().halfway(self.clock.since(onset)))
    }

    fn remaining(&self, open: &Episode<u32>) -> Option<u32> {
        (self.track.count() >= open.members).then_some(open.members)
    }

    fn regained(&self, _: &Episode<u32>, since: Windows) -> (u32, u32) {
        (self.floor().risen(&(0.0..since)), self.floor().halfway(since))
    }
}

fn leaking(clock: &Clock, process: ProcessId, track: &GroupTrack, sign: GoroutineSign) -> LeakingGroup {
    let floor = &track.population.floor;
    let per_second = match sign.episode() {
        Some(episode) => episode.per_second(floor, clock, |part| floor.risen(part)),
        // A crowd that has levelled off still wanders a little.
        None => Some(floor.risen(&(0.0..LASTING)))
            .filter(|risen| *risen > floor.count() / 10)
            .map(|risen| risen as f32 / clock.seconds(LASTING)),
    };
    let group = Group { count: track.count(), ..track.latest.clone() };
    LeakingGroup { process, group, sign, per_second }
}
