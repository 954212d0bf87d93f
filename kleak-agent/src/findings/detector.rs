//! Joins history, rules, relations and the store: one observation in, the findings that changed out.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use super::{
    candidate::{Proposals, Remark},
    other_ends, relate,
    rules::{self, Context, goroutines::Goroutines},
    settings::Settings,
    store::{FindingStore, StoredFinding},
    suspects::Suspects,
};
use crate::{
    history::{Clock, DescriptorHistory, Headroom, Present, SocketHistory, TraceHistory, Tracks},
    naming::{GroupKey, Owner},
    observation::Observation,
    snapshot::{Direction, Process},
};

/// Turns observations into findings. It reads no clock and does no I/O.
///
/// `--state` stores it and all that it holds, by the names of their fields. A new field needs a serde default, and a
/// renamed one an alias.
#[derive(Debug, Serialize, Deserialize)]
pub struct Detector {
    #[serde(skip)]
    settings: Settings,
    /// That of the latest census, and its time since the Unix epoch.
    pub clock: Clock,
    wall: Option<Duration>,
    pub tracks: Tracks,
    sockets: SocketHistory,
    descriptors: DescriptorHistory,
    headroom: Headroom,
    traces: TraceHistory,
    pub suspects: Suspects,
    pub goroutines: Goroutines,
    /// The state file has this in a part of its own.
    #[serde(skip)]
    pub store: FindingStore,
    /// The agent was down between the latest census and the next.
    #[serde(skip)]
    has_gap: bool,
    pub remarks: Vec<Remark>,
    pub processes: Vec<(Arc<Owner>, Process)>,
}

impl Detector {
    pub fn new(settings: Settings) -> Self {
        let (window, stale_after) = (settings.window, settings.stale_after);
        Self {
            settings,
            clock: Clock { now: Duration::ZERO, elapsed: Duration::ZERO, window, stale_after },
            wall: None,
            tracks: Tracks::default(),
            sockets: SocketHistory::default(),
            descriptors: DescriptorHistory::default(),
            headroom: Headroom::default(),
            traces: TraceHistory::default(),
            suspects: Suspects::default(),
            goroutines: Goroutines::default(),
            store: FindingStore::default(),
            has_gap: false,
            remarks: Vec::new(),
            processes: Vec::new(),
        }
    }

    /// Readies one that an earlier run has saved for the first census of this run.
    pub fn resume(&mut self, settings: Settings) {
        self.clock.stale_after = settings.stale_after;
        (self.settings, self.has_gap) = (settings, true);
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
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
        self.headroom.record(&self.clock, observation);
        self.traces.record(observation, |pid| observation.processes.contains_key(&pid));
        self.descriptors.record(self.clock.step(), observation);
        let mut changes = self.store.review(observation, &self.settings);

        let (clock, store, settings) = (&self.clock, &self.store, &self.settings);
        let (context, mut proposals) = (
            Context { clock, observation, settings, store, headroom: &self.headroom, traces: &self.traces },
            Proposals::default(),
        );
        let present = Present::new(observation);
        let has_finding = |key: &GroupKey| store.of(&key.owner).any(|finding| finding.about.is_group(key));
        // Nobody counted events while the agent was down. That time is left out of the rates, which did not fall to zero.
        let counted = if std::mem::take(&mut self.has_gap) { Duration::ZERO } else { clock.elapsed };
        self.tracks.record(&Clock { elapsed: counted, ..*clock }, observation, &present, has_finding);
        rules::of_groups(&context, &self.tracks, &present, &mut proposals);
        let has_finding = |owner: &Owner| store.of(owner).next().is_some();
        self.sockets
            .record(clock, observation, has_finding, |view| rules::of_owner(&context, view, &mut proposals));
        let mut ended = self.goroutines.evaluate(&context, &self.sockets, &mut proposals);
        ended.extend(rules::descriptors::evaluate(&context, &self.descriptors, &mut proposals));
        proposals.candidates.extend(rules::exhausted::descriptors(&context));
        proposals.candidates.extend(rules::exhausted::ports(&context));

        other_ends::trace(observation, &mut proposals.candidates);
        let relays = |owner: &Owner| {
            let has_groups = |direction| {
                observation.groups.iter().any(|it| *it.key.owner == *owner && it.key.direction == direction)
            };
            has_groups(Direction::Inbound) && has_groups(Direction::Outbound)
        };
        ended.extend(relate::relate(&mut proposals, store, settings, relays));
        proposals.candidates.iter_mut().for_each(|candidate| rules::forecast::add(&context, candidate));
        self.remarks = proposals.remarks;
        changes.extend(self.store.update((clock, observation, settings), proposals.candidates, &ended));
        self.suspects.update(clock, observation, &self.store, &proposals.growing);
        changes
    }

    /// In how long a process will be at its descriptor limit, at its latest pace.
    pub fn next_crisis(&self) -> Option<Duration> {
        rules::exhausted::next_crisis(&self.headroom)
    }

    /// How often a census found no room for something, by reason.
    pub fn dropped(&self) -> [(&'static str, u64); 3] {
        [
            ("history", self.tracks.refused + self.goroutines.history.refused),
            ("findings", self.store.refused),
            ("goroutines_unfollowed", self.goroutines.history.unfollowed),
        ]
    }
}
