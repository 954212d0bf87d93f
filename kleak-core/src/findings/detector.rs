//! Joins the kinds, their relations and the store: one observation in, the findings that changed out.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use super::{
    candidate::{Note, Proposals, Slot},
    relate,
    settings::Settings,
    store::{FindingStore, StoredFinding},
};
use crate::{
    growth::Clock,
    kinds::{
        Kinds,
        connections::links::Link,
        context::Context,
        limits::{exhausted, forecast, headroom::Headroom},
    },
    observation::{GroupKey, Holding, Observation, Owner, Process},
    origins::{suspects::Suspects, traces::TraceHistory},
};

/// Turns observations into findings. It reads no clock and does no I/O.
///
/// `--state` stores it by the names of its fields, so a field that is added between two versions needs a serde default.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Detector {
    #[serde(skip)]
    pub settings: Settings,
    /// The time of the latest census, since boot and since the Unix epoch.
    pub clock: Clock,
    pub wall: Option<Duration>,
    pub kinds: Kinds,
    pub headroom: Headroom,
    pub traces: TraceHistory,
    pub suspects: Suspects,
    /// The state file has this in a part of its own.
    #[serde(skip)]
    pub store: FindingStore,
    /// The agent was down between the latest census and the next.
    #[serde(skip)]
    pub has_gap: bool,
    /// This and the fields below are not saved, since each census gives them anew.
    #[serde(skip)]
    pub notes: Vec<Note>,
    /// The outbound groups with sockets that lie unused while their process dials that place again, and how many.
    #[serde(skip)]
    pub stranded: Vec<(GroupKey, u32)>,
    #[serde(skip)]
    pub processes: Vec<(Arc<Owner>, Process)>,
    #[serde(skip)]
    pub holdings: Vec<Holding>,
    #[serde(skip)]
    pub links: Vec<Link>,
}

impl Detector {
    pub fn new(settings: Settings) -> Self {
        let clock = Clock { window: settings.window, stale_after: settings.stale_after, ..Clock::default() };
        Self { settings, clock, ..Self::default() }
    }

    /// Readies one that an earlier run has saved for the first census of this run.
    pub fn resume(&mut self, settings: Settings) {
        self.clock.stale_after = settings.stale_after;
        (self.settings, self.has_gap) = (settings, true);
    }

    /// The time of the latest census, since the Unix epoch.
    pub fn wall(&self) -> Duration {
        self.wall.unwrap_or_default()
    }

    /// Returns the findings that were muted or unmuted, those that cleared, and then those that opened.
    pub fn evaluate(&mut self, observation: &Observation) -> Vec<StoredFinding> {
        if self.wall.replace(observation.wall).is_some() {
            // Only the first census may have a step of zero.
            self.clock.elapsed = observation.at.saturating_sub(self.clock.now).max(Duration::from_micros(1));
        }
        self.clock.now = observation.at;
        self.processes.clear();
        self.processes.extend(observation.processes.values().cloned());
        self.holdings.clone_from(&observation.holdings);
        // Not cleared, or it would keep the room that a flood has made it take.
        self.links = Vec::with_capacity(self.links.len());
        self.headroom.record(&self.clock, observation);
        self.traces.record(observation, |pid| observation.processes.contains_key(&pid));
        let mut changes = self.store.review(observation, &self.settings);

        let Self { clock, settings, store, headroom, traces, .. } = self;
        let context =
            Context { clock, observation, settings, pods: &store.pods, open: store, headroom, traces };
        // Nobody counted events while the agent was down. That time is left out of the rates, which did not fall to zero.
        let elapsed = if std::mem::take(&mut self.has_gap) { Duration::ZERO } else { clock.elapsed };
        let mut proposals = self.kinds.evaluate(&context, &Clock { elapsed, ..*clock }, &mut self.links);
        relate::relate(&mut proposals, store, settings, observation);
        proposals.candidates.iter_mut().for_each(|it| forecast::add(&context, &proposals.crowded, it));

        let Proposals { candidates, notes, ended, growing, draining, stranded, .. } = proposals;
        changes.extend(store.update(clock, observation, settings, candidates, &ended));
        let open = store.open().map(|it| (&it.latest.candidate, it.opened_at, it.muted));
        self.suspects.update(clock, observation, open, &draining, &growing);
        self.traces.keep_births(|pid, of_goroutines| {
            let slot = if of_goroutines { Slot::Goroutines } else { Slot::Descriptors };
            observation.processes.get(&pid).is_some_and(|(owner, _)| store.get(owner, &slot).is_some())
        });
        (self.notes, self.stranded) = (notes, stranded);
        changes
    }

    /// In how long a process will be at its descriptor limit, at its latest pace.
    pub fn next_crisis(&self) -> Option<Duration> {
        exhausted::next_crisis(&self.headroom)
    }

    /// How often a census found no room for something, by reason.
    pub fn dropped(&self) -> [(&'static str, u64); 3] {
        [
            ("history", self.kinds.symptoms.refused + self.kinds.goroutines.history.refused),
            ("findings", self.store.refused),
            ("goroutines_unfollowed", self.kinds.goroutines.history.unfollowed),
        ]
    }
}
