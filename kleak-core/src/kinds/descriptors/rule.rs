//! Judges each type of descriptor that is no TCP connection.
//!
//! The kernel keeps no times for those, so the growth rule reads floors alone. A descriptor counts if it is surplus
//! and unused, and if the threads, connections and live files that its process has gained do not account for it.

use std::{cmp::Reverse, time::Duration};

use super::{
    evidence::{DescriptorMembers, DescriptorPile, DescriptorsTo, Excuse, Grown, MAX_TARGETS},
    history::{DescriptorHistory, DescriptorPopulation, OwnerDescriptors},
    workers::PER_SERVED,
};
use crate::{
    findings::{
        candidate::{About, Candidate, Note, Pace, Proposals, Reason, Slot},
        kind::{ClearReason, FindingKind},
    },
    growth::{
        self, Episode, Floor, Found, Growing, Growth, HORIZON, SLOW_GAIN, Stretch, UNUSED_AFTER, Windows,
        judge, nearest,
    },
    kinds::{
        context::Context,
        limits::{
            exhausted::STILL_NEAR,
            headroom::{Gauge, HEADING_FOR_LIMIT},
        },
        seen::Seen,
    },
    observation::{
        DescriptorType,
        stacks::{Member, Watch},
    },
    origins::births,
};

/// A type leaks along with others if it has gained at least one for this many of them.
const COMPANION: u32 = 3;

/// Proposes one candidate for each owner that leaks, and adds to those about sockets what leaks along with them.
pub fn evaluate(context: &Context, history: &DescriptorHistory, proposals: &mut Proposals) {
    for candidate in &mut proposals.candidates {
        if let (Some(onset), Some(_), Some(history)) =
            (candidate.onset, &candidate.sockets, history.get(&candidate.about.owner))
        {
            candidate.companions = companions(history, context.clock.since(onset), candidate.size);
        }
    }
    for (owner, history) in history.iter() {
        let open = match context.open_evidence(owner, &Slot::Descriptors) {
            Some(Seen::DescriptorPile(pile)) => Some(&pile.episode),
            _ => None,
        };
        let open_as = |view: &TypeView| open.filter(|open| open.members.kind == view.kind);
        let views = history.populations.iter().map(|(kind, population)| TypeView {
            context,
            history,
            kind: *kind,
            population,
        });
        let leaks = views
            .clone()
            .filter_map(|view| Some((judge(&view, open_as(&view), context.clock).leak()?, view)));
        // An open finding keeps its type while those descriptors are held. In a tie the later type wins, since an epoll
        // instance says more than the eventfd that wakes it.
        let leak = leaks.max_by_key(|(it, view)| {
            let gain = nearest(it.rate * it.span);
            (it.released_at.is_none(), open_as(view).is_some(), !it.members.is_near_limit, gain, view.kind)
        });
        let about = About::new(owner, None, FindingKind::Descriptors);
        if let Some((episode, view)) = leak {
            if view.has_levelled_off(&episode) {
                proposals.ended.insert((owner.clone(), Slot::Descriptors), ClearReason::LevelledOff);
            } else {
                proposals.candidates.push(view.candidate(about, episode));
            }
            continue;
        }
        let explained = views.filter_map(|view| Some((view.explained()?.1, view)));
        if let Some((excuse, view)) = explained.max_by_key(|(_, view)| view.population.all.count()) {
            let (count, reason) =
                (view.population.held(&view.population.all), Reason::Descriptors(view.kind, excuse));
            proposals.notes.push(Note::new(about, view.pids(HORIZON), count, reason).growing(true));
        }
    }
}

/// One type of one owner's descriptors.
struct TypeView<'a> {
    context: &'a Context<'a>,
    history: &'a OwnerDescriptors,
    kind: DescriptorType,
    population: &'a DescriptorPopulation,
}

impl Growing for TypeView<'_> {
    type Members = DescriptorMembers;
    type Excuse = Excuse;

    fn extent(&self) -> Windows {
        let all = &self.population.all;
        if all.risen(&(0.0..HORIZON)) < SLOW_GAIN { 0.0 } else { all.known() }
    }

    fn gain(&self, part: &Stretch) -> u32 {
        self.population.all.risen(part).min(self.population.unused.risen(part)).min(self.deepened(part))
    }

    fn rise_near_limit(&self, part: &Stretch) -> u32 {
        let gauge = self.population.holders.first().and_then(|(pid, _)| self.context.gauge(*pid));
        if gauge.is_some_and(Gauge::is_past_half) { self.population.all.risen(part) } else { 0 }
    }

    fn excuse(&self, growth: &Growth) -> Option<Excuse> {
        self.served(&growth.stretch, self.gain(&growth.stretch))
    }

    /// A leak of files that are each opened once looks healthy until it heads for the limit. Connections that head
    /// there have findings of their own.
    fn corroborated(&self) -> Option<Found> {
        let (shortest, excuse) = self.explained()?;
        let is_leak =
            !matches!(excuse, Excuse::Connections | Excuse::MoreProcesses) && self.is_heading(&shortest);
        Some(Found { shortest, longest: is_leak.then(|| self.stretches().last())??, is_corroborated: true })
    }

    fn began(&self, growth: &Growth) -> Windows {
        self.population.all.first_rise(growth.stretch.end)
    }

    fn select(&self, found: &Found, onset: Duration) -> Option<DescriptorMembers> {
        // Growth that was all written off, with nothing held now, has ended.
        let is_held = self.population.held(self.floor(found.is_corroborated)) > 0;
        is_held.then(|| self.members(found.is_corroborated, self.context.clock.since(onset)))
    }

    fn remaining(&self, Episode { members, .. }: &Episode<DescriptorMembers>) -> Option<DescriptorMembers> {
        (self.population.held(self.floor(members.is_near_limit)) >= members.least).then_some(*members)
    }

    fn regained(&self, open: &Episode<DescriptorMembers>, since: Windows) -> (u32, DescriptorMembers) {
        let is_near_limit = open.members.is_near_limit;
        (self.floor(is_near_limit).risen(&(0.0..since)), self.members(is_near_limit, since))
    }
}

impl TypeView<'_> {
    /// Every stretch in which the count has grown, whatever explains it.
    fn stretches(&self) -> impl Iterator<Item = Growth> {
        growth::find(UNUSED_AFTER, self.extent(), |part| self.population.all.risen(part))
    }

    /// Bounds a gain by that of each process, since more processes that each hold as many as the others are no leak.
    fn deepened(&self, part: &Stretch) -> u32 {
        let DescriptorPopulation { fullest, processes, .. } = self.population;
        if processes.risen(part) == 0 {
            u32::MAX
        } else {
            fullest.risen(part).saturating_mul(processes.count())
        }
    }

    /// The shortest growth of a count that is no leak, and why it is none.
    fn explained(&self) -> Option<(Growth, Excuse)> {
        let growth = self.stretches().next()?;
        let (stretch, risen) = (&growth.stretch, self.population.all.risen(&growth.stretch));
        let excuse = match self.served(stretch, risen) {
            Some(Excuse::Connections) => Excuse::Connections,
            _ if self.deepened(stretch) < risen / 2 => Excuse::MoreProcesses,
            _ if self.population.surplus < risen / 2 => Excuse::Distinct,
            _ if self.population.unused.risen(stretch) < risen / 2 => Excuse::InUse,
            excuse => excuse.unwrap_or(Excuse::TooEarly),
        };
        Some((growth, excuse))
    }

    /// What accounts for `gain` descriptors over a stretch, if anything does.
    fn served(&self, stretch: &Stretch, gain: u32) -> Option<Excuse> {
        let OwnerDescriptors { threads, connections, distinct, .. } = self.history;
        // A leaked StatsD client brings a thread of its own. So threads do not excuse sockets that are known to be idle.
        let may_serve_threads = u32::from(!self.population.shows_all_use());
        let served = [
            (connections.risen(stretch), Excuse::Connections),
            (threads.risen(stretch) * may_serve_threads, Excuse::Threads),
            (distinct.risen(stretch), Excuse::Distinct),
        ];
        let all = served.iter().map(|(count, _)| *count).fold(0, u32::saturating_add);
        // Old history is coarse, so two floors that rise in step can differ by a share of their gain.
        if gain.saturating_sub(all.saturating_mul(PER_SERVED)) < SLOW_GAIN.max(gain / 8) {
            // In a tie the first is the cause, since a connection brings its thread, and a thread its files.
            return served.into_iter().rev().max_by_key(|(count, _)| *count).map(|(_, excuse)| excuse);
        }
        // A pool may start its threads at once, and each open its own selector or client when it first needs one.
        let per_thread = if matches!(self.kind, DescriptorType::Pipe | DescriptorType::Unix) { 2 } else { 1 };
        (self.population.unused.count() <= threads.highest().saturating_mul(per_thread * may_serve_threads))
            .then_some(Excuse::Threads)
    }

    /// Whether this growth is taking a process that is past half of its descriptors to the rest of them.
    fn is_heading(&self, growth: &Growth) -> bool {
        let floor = &self.population.fullest;
        let rate = growth::rate(floor, growth.span(), growth.stretch.end, |part| floor.risen(part));
        let gauge = self.population.holders.first().and_then(|(pid, _)| self.context.gauge(*pid));
        gauge.zip(rate).is_some_and(|(gauge, rate)| gauge.is_heading_for_limit(rate))
    }

    fn floor(&self, is_near_limit: bool) -> &Floor {
        if is_near_limit { &self.population.all } else { &self.population.unused }
    }

    fn members(&self, is_near_limit: bool, age: Windows) -> DescriptorMembers {
        let floor = self.floor(is_near_limit);
        let (held, gained) =
            (self.population.held(floor), floor.risen(&(0.0..age + self.context.clock.step())));
        let least = (held - gained.min(held) / 2).max(1);
        DescriptorMembers { kind: self.kind, is_near_limit, least }
    }

    /// A finding that opened only for nearing the limit ends if the growth stops well short of it, as a cache's does.
    fn has_levelled_off(&self, episode: &Episode<DescriptorMembers>) -> bool {
        let DescriptorPopulation { all, holders, .. } = self.population;
        let is_near =
            |(pid, _): &(u32, u32)| self.context.gauge(*pid).is_some_and(|it| it.share() >= STILL_NEAR);
        episode.members.is_near_limit
            && all.risen(&(0.0..HEADING_FOR_LIMIT)) < SLOW_GAIN
            && !holders.iter().any(is_near)
    }

    /// The holders whose descriptors have grown within `age`, or else the one that has the most.
    fn pids(&self, age: Windows) -> Vec<u32> {
        let holders = self.population.holders.iter().map(|(pid, _)| *pid);
        let has_grown = |pid| self.context.gauge(pid).is_some_and(|gauge| gauge.floor.risen(&(0.0..age)) > 0);
        let grown: Vec<_> = holders.clone().filter(|pid| has_grown(*pid)).collect();
        if grown.is_empty() { holders.take(1).collect() } else { grown }
    }

    fn candidate(&self, about: About, episode: Episode<DescriptorMembers>) -> Candidate {
        let (clock, floor) = (self.context.clock, &self.population.all);
        let age = clock.since(episode.onset) + clock.step();
        let with = |grown| Candidate {
            onset: Some(episode.onset),
            history: self.population.count.points(clock),
            ..Candidate::new(Slot::Descriptors, about, DescriptorPile { grown, episode })
        };
        if episode.released_at.is_some() {
            return with(Grown { kind: self.kind, count: 0, gained: 0, targets: Vec::new() });
        }
        let grown = grown(self.kind, self.population, age);
        let (size, mut companions) = (grown.gained.max(1), companions(self.history, age, grown.gained));
        companions.retain(|it| it.kind != self.kind);
        let pace = episode.per_second(floor, clock, |part| floor.risen(part)).map(Pace::PerSecond);
        let pids = self.pids(age);
        let provenance = births::provenance(self.context.traces, &pids, Member::Descriptor(self.kind));
        Candidate { companions, pace, provenance, watch: pace.and(Some(Watch::Opens)), ..with(grown) }
            .blaming(size, pids)
    }
}

/// The types that have grown within `age` in step with `size` others, most first.
pub fn companions(history: &OwnerDescriptors, age: Windows, size: u32) -> Vec<Grown> {
    let is_steady = |floor: &Floor| {
        let stretch = 0.0..age.min(floor.known());
        // A leak that has reached a ceiling gains nothing more in its newest part.
        let gains = growth::spans(UNUSED_AFTER, stretch.end).map(|span| {
            growth::steady(&((stretch.end - span).max(0.0)..stretch.end), |part| floor.risen(part))
        });
        floor.risen(&stretch) >= size / COMPANION && gains.max() >= Some(SLOW_GAIN / 2)
    };
    let steady = history.populations.iter().filter(|(_, population)| is_steady(&population.all));
    let mut companions: Vec<_> = steady.map(|(kind, population)| grown(*kind, population, age)).collect();
    companions.sort_by_key(|it| Reverse((it.gained, it.kind)));
    companions
}

fn grown(kind: DescriptorType, population: &DescriptorPopulation, age: Windows) -> Grown {
    let targets = population.targets.iter().map(|((name, _), track)| {
        (
            track.floor.risen(&(0.0..age)),
            DescriptorsTo { kind, name: name.clone(), count: track.floor.count(), peer: track.peer.clone() },
        )
    });
    // In recycled workers no target's total grows, so there the largest are listed.
    let (count, is_recycled) = (population.held(&population.all), population.workers.written_off() > 0);
    let mut targets: Vec<_> = targets.filter(|(gained, _)| *gained > 0 || is_recycled).collect();
    targets.sort_by_key(|(gained, target)| Reverse(if is_recycled { target.count } else { *gained }));
    Grown {
        kind,
        count,
        gained: population.all.risen(&(0.0..age)).min(count),
        targets: targets.into_iter().take(MAX_TARGETS).map(|(_, target)| target).collect(),
    }
}
