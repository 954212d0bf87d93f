//! Runs every rule over every group, once per census.

use std::{
    cell::OnceCell,
    sync::Arc,
    time::{Duration, SystemTime},
};

use rustc_hash::FxHashMap;

use super::{
    Case, Change, Class, Finding, FindingKind, Goroutines, Selector,
    docket::{Docket, Pass},
    rules::{Family, Test},
    subject::Subject,
    verdict::{Basis, Verdict},
};
use crate::{
    history::{Clock, History, Present},
    naming::{Destination, GroupKey, Owner},
 observation::Observation,
    snapshot::{Process, SocketState},
};

/// What the command line says about judging.
#[derive(Clone, Debug)]
pub struct Settings {
    pub window: Duration,
    pub interval: Duration,
    pub stale_after: Duration,
    pub watch_timeout: Duration,
    pub ignore: Vec<Selector>,
    pub node: String,
}

/// Turns observations into findings. It reads no clock and does no I/O.
#[derive(Debug)]
pub struct Judge {
    settings: Settings,
    /// That of the latest census.
    pub(super) clock: Clock,
    started: bool,
    pub(super) history: History,
    pub(super) docket: Docket,
    pub(super) goroutines: Goroutines,
    pub(super) processes: Vec<(Arc<Owner>, Process)>,
    /// See [`Subject::acquitted`].
    acquitted: FxHashMap<GroupKey, Duration>,
}

impl Judge {
    pub fn new(settings: Settings) -> Self {
        let (window, stale_after) = (settings.window, settings.stale_after);
        Self {
            settings,
            clock: Clock { now: Duration::ZERO, elapsed: Duration::ZERO, window, stale_after },
            started: false,
            history: History::default(),
            docket: Docket::default(),
            goroutines: Goroutines::default(),
            processes: Vec::new(),
            acquitted: FxHashMap::default(),
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Judges one census, taken at `wall`. The first call reports what one look can support.
    pub fn observe(&mut self, observation: &Observation) -> Vec<Change> {
 let wall = SystemTime::UNIX_EPOCH + observation.wall;
        if std::mem::replace(&mut self.started, true) {
            // Only the first census may have a step of zero.
            self.clock.elapsed = observation.at.saturating_sub(self.clock.now).max(Duration::from_micros(1));
        }
        self.clock.now = observation.at;
        self.processes.clear();
        self.processes.extend(observation.processes.values().cloned());

        let pass = Pass { clock: self.clock, wall, observation, settings: &self.settings };
        let present = Present::new(observation);
        let pinned = |key: &GroupKey| self.docket.of(&key.owner).iter().any(|case| case.is_about(key));
        self.history.record(&pass.clock, observation, &present, pinned);

        // A group that has gone can still have a rate, and a count that is about to come back.
        let gone = self.history.iter().filter(|(_, track)| track.absent > 0.0).map(|(key, _)| (key, &[][..]));
        for (key, groups) in present.iter().chain(gone) {
            let Some(track) = self.history.get(key) else { continue };
            let subject = Subject {
                key,
                track,
                groups,
                clock: &pass.clock,
                settings: &self.settings,
                history: &self.history,
                acquitted: self.acquitted.get(key).copied(),
                pile: OnceCell::new(),
            };
            hear(&mut self.docket, &pass, &subject);
        }
        self.goroutines.hear(&mut self.docket, &pass);

        for case in self.docket.finish(&pass, &self.history) {
            let still_held = |key: &GroupKey| {
                self.history.get(key).is_some_and(|track| track.tally.sockets.total() * 2 >= case.size)
            };
            if case.finding.kind.rule().family != Family::Alone
                && let Some(key) = case.key().filter(still_held)
            {
                self.acquitted.insert(key, case.confirmed);
            }
        }
        self.acquitted.retain(|key, _| self.history.get(key).is_some());
        self.docket.take_changes()
    }

    /// The open findings that are not muted.
    pub fn open(&self) -> impl Iterator<Item = &Case> {
        self.docket.open().filter(|case| !case.finding.muted)
    }

    /// The open findings that are not muted, worst first.
    pub fn findings(&self) -> Vec<Finding> {
        worst_first(self.open()).into_iter().map(|case| case.finding.clone()).collect()
    }

    /// The open findings, muted ones too, and then the last cleared ones, newest first.
    pub fn all(&self) -> Vec<Finding> {
        let open = worst_first(self.docket.open()).into_iter().map(|case| &case.finding);
        open.chain(self.docket.cleared().map(|(_, detail)| &detail.finding)).cloned().collect()
    }

    /// How often a census found no room for something, by reason.
    pub fn dropped(&self) -> [(&'static str, u64); 2] {
        [
            ("history", self.history.refused() + self.goroutines.history.refused()),
            ("findings", self.docket.refused()),
        ]
    }
}

/// Leaks before symptoms, then the nearest to its descriptor limit, then the largest.
pub(super) fn worst_first<'a>(cases: impl Iterator<Item = &'a Case>) -> Vec<&'a Case> {
    let mut cases: Vec<_> = cases.collect();
    cases.sort_by(|a, b| {
        let left = |case: &Case| case.finding.exhaustion_seconds.unwrap_or(f64::INFINITY);
        (a.finding.muted, a.finding.class)
            .cmp(&(b.finding.muted, b.finding.class))
            .then(left(a).total_cmp(&left(b)))
            .then(b.size.cmp(&a.size))
            .then_with(|| (&a.owner, &a.group, a.finding.kind).cmp(&(&b.owner, &b.group, b.finding.kind)))
    });
    cases
}

/// Puts one subject before every rule.
fn hear(docket: &mut Docket, pass: &Pass, subject: &Subject) {
    let key = subject.key;
    let mut cases = docket.of(&key.owner);
    for &kind in FindingKind::ALL {
        let Test::Group(test) = kind.rule().test else { continue };
        let open = cases.iter().find(|case| case.finding.kind == kind && case.is_about(key));
        let Some(verdict) = test(subject, open.map(|case| &case.basis)) else { continue };
        if open.is_none() {
            if cases.iter().any(|case| covers(case, subject, kind, &verdict)) {
                continue;
            }
            let outranked = cases.iter().find(|case| {
                kind.rule().family == Family::Doubling
                    && case.finding.kind.rule().family == Family::State
                    && case.finding.class == kind.class(Some(key.direction))
                    && case.is_about(key)
            });
            if let Some(outranked) = outranked.map(|case| case.finding.kind) {
                docket.replace(pass, subject.history, key, outranked);
            }
        }
        docket.settle(pass, &key.owner, Some((key.direction, key.destination.clone())), kind, verdict);
        cases = docket.of(&key.owner);
    }
}

/// Whether an open `case` of the same owner already says what a new verdict of `kind` would.
fn covers(case: &Case, subject: &Subject, kind: FindingKind, verdict: &Verdict) -> bool {
    let (old, new) = (case.finding.kind.rule().family, kind.rule().family);
    let alike = case.finding.kind == kind || (old != Family::Alone && new == Family::State);
    if !alike {
        return false;
    }
    if case.is_about(subject.key) {
        // A symptom never hides a leak, unless the symptom's own sockets have aged into that state.
        let hides_leak =
            case.finding.class == Class::Symptom && kind.class(Some(subject.key.direction)) == Class::Leak;
        let aged = matches!(&case.basis, Basis::Pile(pile) if pile.state != SocketState::Established);
        return !hides_leak || aged;
    }
    // A finding about all destinations speaks for each of them, until one comes to dominate it.
    let spread =
        matches!(&case.group, Some((direction, Destination::All)) if *direction == subject.key.direction);
    let left_out = matches!(&case.basis, Basis::Pile(pile) if pile.named.contains(&subject.key.destination));
    spread && !left_out && u64::from(verdict.size) * 3 < u64::from(case.size) * 2
}
