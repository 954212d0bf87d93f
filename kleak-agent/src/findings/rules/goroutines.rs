//! Goroutines that pile up: a group that grows by the growth rule, or a crowd that is stuck in a channel send.
//!
//! A leaked listener or ticker still wakes, so running is no sign of use. A goroutine is stranded by its age alone,
//! and explained by the connections that it serves.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{
    context::Context,
    growth::{self, Growth, SLOW_GAIN},
    lasting::LASTING,
};
use crate::{
    findings::{
        candidate::{
            About, Candidate, Evidence, GoroutineSign, LeakingGroup, Proposals, Reason, Remark, Slot,
        },
        kind::FindingKind,
        store::ClearReason,
    },
    goroutines::{Group, Site},
    history::{Ages, Clock, GoHistory, GroupTrack, OwnerHistory, SocketHistory, Windows},
    naming::Owner,
    snapshot::ProcessId,
};

/// So many blocked senders at one place are a leak even when their number is flat, as spdystream's is once it
/// starts to release each after ten minutes.
const CROWD: u32 = 500;
/// Goroutines follow connections if there are no more than this many to each.
const PER_CONNECTION: u32 = 8;
/// They follow a server's clients only if at least one client in this many has one.
const CLIENTS_PER_GOROUTINE: u32 = 4;
/// A finding outlasts this long a failure to read its process, and then has nothing left to stand on.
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
struct GroupState {
    sign: Option<GoroutineSign>,
    crowd_since: Option<Duration>,
    follows_connections: bool,
}

/// The history of the Go processes, and what the rule has found in their groups.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Goroutines {
    pub history: GoHistory,
    states: FxHashMap<ProcessId, FxHashMap<Site, GroupState>>,
    /// The owners whose goroutines an earlier run counted, and this one does not.
    #[serde(skip)]
    given_up: Vec<Arc<Owner>>,
}

impl Goroutines {
    /// Forgets all history, for a run without `--goroutines`. Its findings end at the next census.
    pub fn stop(&mut self) {
        let given_up = self.history.iter().map(|(_, process)| process.owner.clone()).collect();
        *self = Self { given_up, ..Self::default() };
    }

    /// Records one census, and proposes one candidate for each owner that has leaking groups.
    /// Returns the findings whose processes can no longer be read.
    pub fn evaluate(
        &mut self,
        context: &Context,
        sockets: &SocketHistory,
        proposals: &mut Proposals,
    ) -> Vec<(Arc<Owner>, Slot, ClearReason)> {
        let clock = context.clock;
        self.history.record(clock, context.observation);
        if let Some(pass) = &context.observation.goroutines {
            self.review(clock, sockets, pass.is_only_look);
        }
        let about =
            |owner: &Arc<Owner>| About { owner: owner.clone(), group: None, kind: FindingKind::Goroutines };
        let (mut by_owner, mut unreadable) =
            (BTreeMap::<_, (u32, Vec<(LeakingGroup, &GroupTrack)>)>::new(), Vec::new());
        for (id, process) in self.history.iter() {
            let states = self.states.get(id).into_iter().flatten();
            let states = states.filter_map(|(site, state)| Some((process.groups.get(site)?, state)));
            let explained: u32 =
                states.clone().filter(|(_, it)| it.follows_connections).map(|(track, _)| track.count()).sum();
            if explained > 0 {
                let (about, pids, reason) = (about(&process.owner), vec![id.pid], Reason::FollowsConnections);
                proposals.remarks.push(Remark { about, pids, count: explained, is_growing: true, reason });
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
                unreadable.push((process.owner.clone(), Slot::Goroutines, ClearReason::Unobserved));
            }
        }
        unreadable
            .extend(self.given_up.drain(..).map(|owner| (owner, Slot::Goroutines, ClearReason::Unobserved)));
        unreadable.retain(|(owner, ..)| !by_owner.contains_key(owner));
        for (owner, (total, mut found)) in by_owner {
            found.sort_by_key(|(it, track)| (Reverse(it.group.count), &track.latest.site, it.process));
            let history = found[0].1.population.count.points(clock);
            let groups: Vec<_> = found.into_iter().map(|(group, _)| group).collect();
            let onset =
                if let GoroutineSign::Growth { onset, .. } = groups[0].sign { Some(onset) } else { None };
            let pids: BTreeSet<_> = groups.iter().map(|it| it.process.pid).collect();
            let size = groups.iter().map(|it| it.group.count).sum();
            let candidate =
                Candidate::new(Slot::Goroutines, about(owner), Evidence::Goroutines { total, groups });
            proposals.candidates.push(Candidate { onset, history, ..candidate.blaming(size, pids) });
        }
        unreadable
    }

    pub fn is_leaking(&self, process: ProcessId, site: &Site) -> bool {
        self.states.get(&process).and_then(|sites| sites.get(site)?.sign).is_some()
    }

    fn review(&mut self, clock: &Clock, sockets: &SocketHistory, is_only_look: bool) {
        let earlier = std::mem::take(&mut self.states);
        for (id, process) in self.history.iter() {
            let Some(counted_at) = process.counted_at else { continue };
            let served = sockets.get(&process.owner);
            // No smaller group can leak, or go on leaking.
            for (site, track) in process.groups.iter().filter(|(_, track)| track.count() >= SLOW_GAIN / 2) {
                let old = earlier.get(id).and_then(|sites| sites.get(site)).copied().unwrap_or_default();
                let crowd_since = is_crowd(&track.latest).then(|| old.crowd_since.unwrap_or(counted_at));
                let lasted = crowd_since.map(|since| clock.windows(counted_at.saturating_sub(since)));
                let (grown, follows_connections) = grown(clock, track, served, old.sign);
                let sign = grown
                    .or(old.sign.filter(|sign| stands(track, *sign)))
                    .or(lasted.filter(|lasted| *lasted >= LASTING).map(|_| GoroutineSign::Crowd))
                    .or(lasted
                        .filter(|_| is_only_look && track.latest.resumed == 0)
                        .map(|_| GoroutineSign::StillCrowd));
                let state = GroupState {
                    sign,
                    crowd_since,
                    follows_connections: follows_connections && sign.is_none(),
                };
                self.states.entry(*id).or_default().insert(site.clone(), state);
            }
        }
    }
}

/// A sign outlasts what brought it, until half of the goroutines behind it have gone.
fn stands(track: &GroupTrack, sign: GoroutineSign) -> bool {
    match sign {
        GoroutineSign::Growth { least, .. } => track.count() >= least,
        GoroutineSign::Crowd | GoroutineSign::StillCrowd => {
            stuck(&track.latest).min(track.count()) >= CROWD / 2
        }
    }
}

/// The sign of growth, and whether there is growth that the `served` connections explain.
fn grown(
    clock: &Clock,
    track: &GroupTrack,
    served: Option<&OwnerHistory>,
    old: Option<GoroutineSign>,
) -> (Option<GoroutineSign>, bool) {
    let (group, floor) = (&track.latest, &track.population.floor);
    let ages: Ages = group.ages.iter().map(|cohort| (clock.windows(cohort.age), cohort.count)).collect();
    let (patience, oldest) = (growth::patience(&track.population, &ages), ages.oldest_below(f32::INFINITY));
    let found = growth::find(patience, oldest, |part| ages.within(part).min(floor.risen(part)));
    let (explained, leaks): (Vec<_>, Vec<_>) = found.partition(|Growth { stretch, .. }| {
        let connections = served.map(|it| [it.unstranded.risen(stretch), it.clients.floor.risen(stretch)]);
        let ([outbound, clients], grown) = (connections.unwrap_or_default(), floor.risen(stretch));
        // A whole pool may share one goroutine. A server's clients have their own, so far fewer are not theirs.
        let follows_clients =
            grown.saturating_mul(CLIENTS_PER_GOROUTINE) >= clients || &*group.site.wait_reason == "IO wait";
        let connections = outbound + if follows_clients { clients } else { 0 };
        // An idle connection's goroutines read or receive. They do not rest in a send.
        stuck(group) <= group.count / 2 && grown <= connections.saturating_mul(PER_CONNECTION)
    });
    let sign = leaks.first().zip(leaks.last()).map(|(shortest, longest)| {
        let began = clock.now.saturating_sub(clock.duration(ages.oldest_below(longest.stretch.end)));
        let (span, onset) = match old {
            Some(GoroutineSign::Growth { span, onset, .. }) => (span.min(shortest.span()), onset.min(began)),
            _ => (shortest.span(), began),
        };
        let least = track.count() - floor.risen(&(0.0..clock.since(onset))).min(track.count()) / 2;
        GoroutineSign::Growth { least, span, onset }
    });
    (sign, !explained.is_empty())
}

fn leaking(clock: &Clock, process: ProcessId, track: &GroupTrack, sign: GoroutineSign) -> LeakingGroup {
    let floor = &track.population.floor;
    let rate = if let GoroutineSign::Growth { span, onset, .. } = sign {
        growth::rate(floor, span, clock.since(onset), |part| floor.risen(part))
    } else {
        // A crowd that has levelled off still wanders a little.
        Some(floor.risen(&(0.0..LASTING)))
            .filter(|risen| *risen > floor.count() / 10)
            .map(|risen| risen as f32 / LASTING)
    };
    let group = Group { count: track.count(), ..track.latest.clone() };
    LeakingGroup { process, group, sign, per_second: rate.map(|rate| rate / clock.seconds(1.0)) }
}
