//! Judges each name of threads in each process.
//!
//! A thread counts if it has added to its name's number and has since done no work. A pool that follows its load starts
//! a thread only when it has no idle one, so its idle threads never add up.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc, time::Duration};

use super::{
    evidence::{Excuse, IdleGroup, IdleThreads},
    history::{NameTrack, ThreadHistory, ThreadedProcess},
};
use crate::{
    findings::{
        candidate::{About, Candidate, Note, Pace, Proposals, Reason, Slot},
        kind::FindingKind,
    },
    growth::{
        self, Clock, Episode, Found, Growing, Growth, HORIZON, Outcome, SLOW_GAIN, Stretch, UNUSED_AFTER,
        Windows, judge,
    },
    kinds::{
        context::Context,
        descriptors::{history::DescriptorHistory, rule::companions},
        limits::headroom::HEADING_FOR_LIMIT,
        seen::Seen,
    },
    observation::{DescriptorType, Owner, threads::PidsLimit},
};

/// A new connection accounts for this many threads of one name, such as a reader, a writer and a timer.
const PER_CLIENT: u32 = 3;
/// While the selectors of event loops pile up, this many idle threads are enough to show what holds them.
const BESIDE_SELECTORS: u32 = 8;
/// A cgroup is at its limit when it has no more room than this, since a thread still ends now and then.
const LAST_FEW: u32 = 3;

/// Whether an event loop holds descriptors of this type: to wait, to be woken, or for its timers.
fn is_selector(kind: DescriptorType) -> bool {
    use DescriptorType::{Epoll, Eventfd, Pipe, Timerfd, Unix};
    matches!(kind, Epoll | Eventfd | Timerfd | Pipe | Unix)
}

/// Whether a candidate about `threads` speaks for one about `descriptors`, or the other way round. `None` if the two
/// have not grown together. A finding that is open stays. Otherwise threads say more than their selectors do, and less
/// than a descriptor that names a file or a peer.
pub fn speaks_for(
    threads: &Candidate,
    threads_are_open: bool,
    descriptors: &Candidate,
    descriptors_are_open: bool,
) -> Option<bool> {
    let Seen::DescriptorPile(pile) = &descriptors.evidence else { return None };
    let is_held = threads.companions.iter().any(|it| it.kind == pile.grown.kind);
    is_held.then(|| threads_are_open || !descriptors_are_open && is_selector(pile.grown.kind))
}

/// Proposes one candidate for each owner that has leaking groups. The descriptors must have been judged already.
pub fn evaluate(
    context: &Context,
    history: &mut ThreadHistory,
    descriptors: &DescriptorHistory,
    proposals: &mut Proposals,
) {
    let clock = context.clock;
    let about = |owner: &Arc<Owner>| About::new(owner, None, FindingKind::Threads);
    let holds_selectors =
        |it: &&Candidate| matches!(&it.evidence, Seen::DescriptorPile(pile) if is_selector(pile.grown.kind));
    let with_selectors: Vec<_> =
        proposals.candidates.iter().filter(holds_selectors).map(|it| &it.about.owner).collect();
    for (id, process) in &mut history.0 {
        let leaks_selectors = with_selectors.contains(&&process.owner);
        let mut groups = std::mem::take(&mut process.groups);
        for track in groups.values_mut() {
            let view = NameView { clock, process, track, leaks_selectors };
            let outcome = judge(&view, track.episode.as_ref(), clock);
            let excuse = match outcome {
                Outcome::Note(excuse) => Some(excuse),
                Outcome::Quiet => view.is_growing_at_work().then_some(Excuse::Working),
                Outcome::Leak(_) => None,
            };
            let note = |excuse| {
                Note::new(about(&process.owner), [id.pid], track.all.count(), Reason::Threads(excuse))
            };
            proposals.notes.extend(excuse.map(|excuse| note(excuse).growing(true)));
            track.episode = outcome.leak();
        }
        process.groups = groups;
    }

    let mut by_owner = BTreeMap::<_, Vec<_>>::new();
    for (id, process) in &history.0 {
        for (name, track) in &process.groups {
            if let Some(episode) = &track.episode {
                by_owner.entry(&process.owner).or_default().push(Leak {
                    pid: id.pid,
                    process,
                    name,
                    track,
                    episode,
                });
            }
        }
    }
    for (owner, leaks) in by_owner {
        let mut candidate = candidate(clock, about(owner), leaks);
        if let (Some(onset), Some(descriptors), 1..) =
            (candidate.onset, descriptors.get(owner), candidate.size)
        {
            candidate.companions = companions(descriptors, clock.since(onset) + clock.step(), candidate.size);
        }
        proposals.candidates.push(candidate);
    }
}

/// The threads of one name in one process.
struct NameView<'a> {
    clock: &'a Clock,
    process: &'a ThreadedProcess,
    track: &'a NameTrack,
    leaks_selectors: bool,
}

impl Growing for NameView<'_> {
    type Members = u32;
    type Excuse = Excuse;

    fn extent(&self) -> Windows {
        let all = &self.track.all;
        if all.risen(&(0.0..HORIZON)) < BESIDE_SELECTORS { 0.0 } else { all.known() }
    }

    /// A thread that was started in `part` and has done nothing since became idle half a window later.
    fn gain(&self, part: &Stretch) -> u32 {
        let later = part.start - UNUSED_AFTER..part.end - UNUSED_AFTER;
        self.track.all.risen(part).min(self.track.idle.risen(&later))
    }

    fn excuse(&self, Growth { stretch, .. }: &Growth) -> Option<Excuse> {
        let served = self.process.clients.risen(stretch).saturating_mul(PER_CLIENT);
        if self.gain(stretch) <= served {
            return Some(Excuse::Clients);
        }
        // Java's fixed executor starts a thread for each task until it is full, even if it has idle ones.
        let rate = self.gain(stretch) as f32 / (stretch.end - stretch.start);
        let is_heading = |PidsLimit { current, max }| {
            current > max / 2 && (max.saturating_sub(current) as f32) < rate * HEADING_FOR_LIMIT
        };
        (self.track.is_one_pool && !self.process.limit.is_some_and(is_heading)).then_some(Excuse::OnePool)
    }

    /// An event loop group may have a dozen selectors for its one running thread, so those are found first.
    fn corroborated(&self) -> Option<Found> {
        let extent = if self.leaks_selectors { self.extent() } else { return None };
        let growths = growth::spans(UNUSED_AFTER, extent - UNUSED_AFTER).map(|span| {
            let stretch = UNUSED_AFTER..UNUSED_AFTER + span;
            Growth { gain: growth::steady(&stretch, |part| self.gain(part)), stretch }
        });
        let leaks = growths.filter(|it| it.gain >= BESIDE_SELECTORS && self.excuse(it).is_none());
        leaks.max_by_key(|it| it.gain).map(Found::corroborated)
    }

    fn began(&self, growth: &Growth) -> Windows {
        self.track.all.first_rise(growth.stretch.end)
    }

    fn select(&self, _: &Found, onset: Duration) -> Option<u32> {
        Some(self.least(self.clock.since(onset) + self.clock.step()))
    }

    fn remaining(&self, open: &Episode<u32>) -> Option<u32> {
        (self.track.idle.count() >= open.members).then_some(open.members)
    }

    fn regained(&self, _: &Episode<u32>, since: Windows) -> (u32, u32) {
        (self.gained(since), self.least(since))
    }
}

impl NameView<'_> {
    /// How many idle threads the group has gained within `age`.
    fn gained(&self, age: Windows) -> u32 {
        self.track.all.risen(&(0.0..age)).min(self.track.idle.risen(&(0.0..age)))
    }

    /// A leak lasts until half of the threads that it has gained within `age` have ended or gone back to work.
    fn least(&self, age: Windows) -> u32 {
        self.track.idle.count().saturating_sub(self.gained(age) / 2)
    }

    fn is_growing_at_work(&self) -> bool {
        let all = &self.track.all;
        all.risen(&(0.0..HORIZON)) >= SLOW_GAIN
            && self.track.idle.count() < all.count() / 2
            && growth::find(UNUSED_AFTER, all.known(), |part| all.risen(part)).next().is_some()
    }
}

/// A group that has an episode.
struct Leak<'a> {
    pid: u32,
    process: &'a ThreadedProcess,
    name: &'a Arc<str>,
    track: &'a NameTrack,
    episode: &'a Episode<u32>,
}

/// `leaks` is not empty.
fn candidate(clock: &Clock, about: About, mut leaks: Vec<Leak>) -> Candidate {
    leaks.sort_by_key(|it| (it.episode.released_at.is_some(), Reverse(it.track.idle.count())));
    let totals: BTreeMap<_, _> = leaks.iter().map(|it| (it.pid, it.process.total)).collect();
    let (onset, history) = (Some(leaks[0].episode.onset), leaks[0].track.count.points(clock));
    leaks.retain(|it| it.episode.released_at.is_none());

    let rates = leaks.iter().filter_map(|Leak { track, episode, .. }| {
        episode.per_second(&track.all, clock, |part| track.all.risen(part))
    });
    let per_second = rates.reduce(|a, b| a + b);
    let groups: Vec<_> = leaks
        .iter()
        .map(|it| IdleGroup {
            name: it.name.clone(),
            count: it.track.all.count(),
            idle: it.track.idle.count(),
        })
        .collect();
    let size = groups.iter().map(|it| it.idle).fold(0, u32::saturating_add);
    let seen = IdleThreads { total: totals.values().copied().fold(0, u32::saturating_add), groups };
    let mut candidate = Candidate::new(Slot::Threads, about, seen).blaming(size, totals.into_keys());
    // The processes of one owner are in one container, and so use up one limit together.
    candidate.forecast.threads = leaks.iter().filter_map(|it| time_left(it.process.limit?, per_second)).min();
    Candidate { onset, history, pace: per_second.map(Pace::PerSecond), ..candidate }
}

fn time_left(PidsLimit { current, max }: PidsLimit, per_second: Option<f32>) -> Option<Duration> {
    match max.saturating_sub(current) {
        ..=LAST_FEW => Some(Duration::ZERO),
        room => Duration::try_from_secs_f32(room as f32 / per_second?).ok(),
    }
}
