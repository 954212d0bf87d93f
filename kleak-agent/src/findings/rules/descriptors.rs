//! Descriptors other than TCP connections that pile up.
//!
//! The kernel keeps no times for them, so the growth rule reads floors alone. A descriptor counts if it is surplus
//! and unused, and if the threads, connections and live files that its process has gained do not account for it.

use std::{cmp::Reverse, sync::Arc};

use super::{
    context::Context,
    exhausted::STILL_NEAR,
    forecast::HEADING_FOR_LIMIT,
    growth::{self, Growth, SLOW_GAIN, Stretch},
    release,
};
use crate::{
    findings::{
        candidate::{
            About, Candidate, DescriptorState, Evidence, Excuse, Pace, Proposals, Reason, Remark, RuleState,
            Slot,
        },
        kind::FindingKind,
        limits::{Grown, MAX_TARGETS, Target},
        store::ClearReason,
    },
    history::{
        DescriptorHistory, DescriptorPopulation, Floor, HORIZON, MAX_PIDS, OwnerDescriptors, UNUSED_AFTER,
        Windows,
    },
    naming::Owner,
    snapshot::DescriptorType,
};

/// A new thread, connection or live file accounts for this many of each type. A relay that splices has four pipe ends for each session.
const PER_SERVED: u32 = 4;
/// A type leaks along with others if it has gained at least one for this many of them.
const COMPANION: u32 = 3;

/// One owner at one census.
struct Scope<'a> {
    context: &'a Context<'a>,
    owner: &'a Arc<Owner>,
    history: &'a OwnerDescriptors,
}

/// Proposes one candidate for each owner that leaks, and adds to those about sockets what leaks along with them.
/// Returns the findings that have levelled off.
pub fn evaluate(
    context: &Context,
    history: &DescriptorHistory,
    proposals: &mut Proposals,
) -> Vec<(Arc<Owner>, Slot, ClearReason)> {
    for candidate in &mut proposals.candidates {
        if let (Some(onset), Some(_), Some(history)) =
            (candidate.onset, &candidate.sockets, history.get(&candidate.about.owner))
        {
            candidate.companions = companions(history, context.clock.since(onset), candidate.size);
        }
    }
    let mut ended = Vec::new();
    for (owner, history) in history.iter() {
        let scope = Scope { context, owner, history };
        let open = context.store.get(owner, &Slot::Descriptors).and_then(|open| {
            match &open.account.candidate.state {
                RuleState::Descriptors(state) => Some(state),
                _ => None,
            }
        });
        let (mut leaks, mut explained) = (Vec::new(), Vec::new());
        for (kind, population) in &history.populations {
            match scope.judge(*kind, population) {
                Some(Ok(state)) => leaks.push(state),
                Some(Err(excuse)) => explained.push((population.all.count(), *kind, excuse)),
                None => {}
            }
        }
        // An open finding stays with its type. An epoll instance says more than the eventfd that wakes it.
        let rank = |it: &DescriptorState| {
            (open.is_some_and(|open| open.kind == it.kind), !it.is_near_limit, it.gain, it.kind)
        };
        let state = match (leaks.into_iter().max_by_key(rank), open) {
            (Some(new), Some(open)) if new.kind == open.kind => Some(scope.renewed(new, open)),
            (new, open) => open
                .and_then(|open| scope.lasting(open))
                .filter(|it| it.released_at.is_none() || new.is_none())
                .or(new),
        };
        if state.is_some_and(|state| scope.has_levelled_off(&state)) {
            ended.push((owner.clone(), Slot::Descriptors, ClearReason::LevelledOff));
        } else if let Some(state) = state {
            proposals.candidates.push(scope.candidate(state));
        } else if let Some((count, kind, excuse)) = explained.into_iter().max_by_key(|(count, ..)| *count) {
            let pids = scope.pids(kind, HORIZON);
            let reason = Reason::Descriptors(kind, excuse);
            proposals.remarks.push(Remark { about: scope.about(), pids, count, is_growing: true, reason });
        }
    }
    ended
}

fn stretches(floor: &Floor, gain: impl Fn(&Stretch) -> u32) -> impl Iterator<Item = Growth> {
    growth::find(UNUSED_AFTER, floor.known(), gain)
}

impl Scope<'_> {
    /// A leak, growth with what explains it, or no growth.
    fn judge(
        &self,
        kind: DescriptorType,
        population: &DescriptorPopulation,
    ) -> Option<Result<DescriptorState, Excuse>> {
        let DescriptorPopulation { all, unused, fullest, processes, .. } = population;
        if all.risen(&(0.0..HORIZON)) < SLOW_GAIN {
            return None;
        }
        let growth = stretches(all, |part| all.risen(part)).next()?;
        // More processes that each hold as many as the others are no leak.
        let deepened = |part: &Stretch| match processes.risen(part) {
            0 => u32::MAX,
            _ => fullest.risen(part).saturating_mul(processes.count()),
        };
        let gain = |part: &Stretch| all.risen(part).min(unused.risen(part)).min(deepened(part));
        let mut leaks =
            stretches(all, gain).filter(|it| self.excuse(kind, &it.stretch, gain(&it.stretch)).is_none());
        if let Some(shortest) = leaks.next() {
            let longest = leaks.last().unwrap_or(shortest.clone());
            return Some(Ok(self.state(kind, &shortest, &longest, false)));
        }

        let (stretch, risen) = (&growth.stretch, all.risen(&growth.stretch));
        let excuse = match self.excuse(kind, stretch, risen) {
            Some(Excuse::Connections) => Excuse::Connections,
            _ if deepened(stretch) < risen / 2 => Excuse::MoreProcesses,
            _ if population.surplus < risen / 2 => Excuse::Distinct,
            _ if unused.risen(stretch) < risen / 2 => Excuse::InUse,
            excuse => excuse.unwrap_or(Excuse::TooEarly),
        };
        // A leak of distinct files, or of a thread with each selector, looks healthy until it heads for the limit.
        // Connections that do so have findings of their own.
        let is_near_limit = !matches!(excuse, Excuse::Connections | Excuse::MoreProcesses)
            && self.is_heading(population, &growth);
        if is_near_limit {
            let longest = stretches(all, |part| all.risen(part)).last()?;
            return Some(Ok(self.state(kind, &growth, &longest, true)));
        }
        Some(Err(excuse))
    }

    /// What accounts for `gain` descriptors over a stretch, if anything does.
    fn excuse(&self, kind: DescriptorType, stretch: &Stretch, gain: u32) -> Option<Excuse> {
        let OwnerDescriptors { threads, connections, distinct, populations } = self.history;
        // A thread that leaks with a client, as its flusher does, is no reason to keep a socket that nothing sends on.
        let may_serve_threads = u32::from(!populations[&kind].shows_all_use());
        let served = [
            (connections.risen(stretch), Excuse::Connections),
            (threads.risen(stretch) * may_serve_threads, Excuse::Threads),
            (distinct.risen(stretch), Excuse::Distinct),
        ];
        let all = served.iter().map(|(count, _)| *count).fold(0, u32::saturating_add);
        // Old history is coarse, so two floors that rise in step can differ by a share of their gain.
        if gain.saturating_sub(all.saturating_mul(PER_SERVED)) < SLOW_GAIN.max(gain / 8) {
            // Of equals, the first: a connection brings its thread, and a thread its files.
            return served.into_iter().rev().max_by_key(|(count, _)| *count).map(|(_, excuse)| excuse);
        }
        // A pool may start its threads at once, and each open its own selector or client when it first needs one.
        let per_thread = if matches!(kind, DescriptorType::Pipe | DescriptorType::Unix) { 2 } else { 1 };
        (populations[&kind].unused.count()
            <= threads.highest().saturating_mul(per_thread * may_serve_threads))
        .then_some(Excuse::Threads)
    }

    /// Whether this growth is taking a process that is past half of its descriptors to the rest of them.
    fn is_heading(&self, population: &DescriptorPopulation, growth: &Growth) -> bool {
        let floor = &population.fullest;
        let rate = growth::rate(floor, growth.span(), growth.stretch.end, |part| floor.risen(part));
        let gauge = population.holders.first().and_then(|(pid, _)| self.context.gauge(*pid));
        gauge
            .zip(rate)
            .is_some_and(|(gauge, rate)| gauge.share() > 0.5 && gauge.free() < rate * HEADING_FOR_LIMIT)
    }

    fn state(
        &self,
        kind: DescriptorType,
        shortest: &Growth,
        longest: &Growth,
        is_near_limit: bool,
    ) -> DescriptorState {
        let (clock, population) = (self.context.clock, &self.history.populations[&kind]);
        let age = population.all.first_rise(longest.stretch.end);
        let state = DescriptorState {
            kind,
            is_near_limit,
            onset: clock.now.saturating_sub(clock.duration(age)),
            span: shortest.span(),
            gain: shortest.gain,
            least: 0,
            released_at: None,
        };
        self.with_least(state, age)
    }

    /// The finding lasts until half of what was gained within `age` has gone, or come back into use.
    fn with_least(&self, state: DescriptorState, age: Windows) -> DescriptorState {
        let floor = self.floor(&state);
        let gained = floor.risen(&(0.0..age + self.context.clock.step()));
        DescriptorState { least: floor.count() - gained.min(floor.count()) / 2, released_at: None, ..state }
    }

    fn floor(&self, state: &DescriptorState) -> &Floor {
        let population = &self.history.populations[&state.kind];
        if state.is_near_limit { &population.all } else { &population.unused }
    }

    fn renewed(&self, new: DescriptorState, open: &DescriptorState) -> DescriptorState {
        let (span, gain) = if open.span < new.span { (open.span, open.gain) } else { (new.span, new.gain) };
        let state = DescriptorState { onset: new.onset.min(open.onset), span, gain, ..new };
        self.with_least(state, self.context.clock.since(state.onset))
    }

    /// An open finding that has not been seen to grow, unless its descriptors have been released for good.
    fn lasting(&self, open: &DescriptorState) -> Option<DescriptorState> {
        let (clock, floor, mut state) = (self.context.clock, self.floor(open), *open);
        if floor.count() >= open.least {
            return Some(DescriptorState { released_at: None, ..state });
        }
        // A collector or a recycled worker releases everything, and the leak goes on.
        let since = clock.since(*state.released_at.get_or_insert(clock.now));
        let (again, expected) = (floor.risen(&(0.0..since)), open.gain as f32 / open.span * since);
        if release::has_resumed(again, expected) {
            return Some(self.with_least(state, since));
        }
        (since < UNUSED_AFTER || release::may_resume(again, expected)).then_some(state)
    }

    /// Of a finding that only its course spoke for: a cache that has filled, well short of the limit, was none.
    fn has_levelled_off(&self, state: &DescriptorState) -> bool {
        let DescriptorPopulation { all, holders, .. } = &self.history.populations[&state.kind];
        let is_near =
            |(pid, _): &(u32, u32)| self.context.gauge(*pid).is_some_and(|it| it.share() >= STILL_NEAR);
        state.is_near_limit
            && all.risen(&(0.0..HEADING_FOR_LIMIT)) < SLOW_GAIN
            && !holders.iter().any(is_near)
    }

    fn about(&self) -> About {
        About { owner: self.owner.clone(), group: None, kind: FindingKind::Descriptors }
    }

    /// The holders of a type whose descriptors have grown within `age`, or else the one that has the most.
    fn pids(&self, kind: DescriptorType, age: Windows) -> Vec<u32> {
        let holders = self.history.populations[&kind].holders.iter().map(|(pid, _)| *pid);
        let has_grown = |pid| self.context.gauge(pid).is_some_and(|gauge| gauge.floor.risen(&(0.0..age)) > 0);
        let grown: Vec<_> = holders.clone().filter(|pid| has_grown(*pid)).take(MAX_PIDS).collect();
        if grown.is_empty() { holders.take(1).collect() } else { grown }
    }

    fn candidate(&self, state: DescriptorState) -> Candidate {
        let (clock, population) = (self.context.clock, &self.history.populations[&state.kind]);
        let age = clock.since(state.onset) + clock.step();
        let mut candidate = Candidate {
            onset: Some(state.onset),
            history: population.count.points(clock),
            state: RuleState::Descriptors(state),
            ..Candidate::new(Slot::Descriptors, self.about(), Evidence::DescriptorsReleased(state.kind))
        };
        if state.released_at.is_some() {
            return candidate;
        }
        let (floor, main) = (&population.all, grown(state.kind, population, age));
        let rate = growth::rate(floor, state.span, age, |part| floor.risen(part));
        candidate.pace = rate.map(|rate| Pace::PerSecond(rate / clock.seconds(1.0)));
        candidate.companions = companions(self.history, age, main.gained);
        candidate.companions.retain(|it| it.kind != state.kind);
        let size = main.gained.max(1);
        candidate.evidence = Evidence::Descriptors { grown: main, is_near_limit: state.is_near_limit };
        candidate.blaming(size, self.pids(state.kind, age))
    }
}

/// The types that have grown within `age` in step with `size` others, most first.
fn companions(history: &OwnerDescriptors, age: Windows, size: u32) -> Vec<Grown> {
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
            Target { kind, name: name.clone(), count: track.floor.count(), peer: track.peer.clone() },
        )
    });
    let mut targets: Vec<_> = targets.filter(|(gained, _)| *gained > 0).collect();
    targets.sort_by_key(|(gained, _)| Reverse(*gained));
    Grown {
        kind,
        count: population.all.count(),
        gained: population.all.risen(&(0.0..age)),
        targets: targets.into_iter().take(MAX_TARGETS).map(|(_, target)| target).collect(),
    }
}
