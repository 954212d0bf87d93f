//! The life of a finding: it opens, is brought up to date, clears, and is remembered for a while.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::{
    candidate::{About, Candidate, Slot},
    kind::{Class, ClearReason},
    settings::Settings,
};
use crate::{
    fair,
    growth::{Clock, Point, Windows},
    kinds::{context::OpenFindings, limits::evidence::Forecast},
    observation::{Observation, Owner, PodKey, Process},
    selectors::pods::{Pods, Workload},
};

/// A finding outlasts its rule's last candidate by this long, so that it does not flap.
const GRACE: Windows = 0.25;
/// How many cleared findings are remembered.
const MAX_CLEARED: usize = 200;
/// A process has at most this many open findings of one kind. One for each of 6,000 dead peers would tell nothing new.
const MAX_ALIKE: usize = 16;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredFinding {
    /// The labels that it opened with. Alerts and Events identify it by these, so they never change.
    pub about: About,
    pub muted: bool,
    /// Whether a selector matched `about` at the latest census. A pile can also be muted socket by socket.
    pub is_selected: bool,
    pub workload: Workload,
    /// Since the Unix epoch.
    pub opened_at: Duration,
    /// Once the finding has cleared, this is how it stood at its peak.
    pub latest: Snapshot,
    /// The plot that came with the latest candidate, and when that was, since boot.
    pub history: Vec<Point>,
    pub confirmed_at: Duration,
    pub cleared: Option<(Duration, ClearReason)>,
    /// How it stood at its largest, once it has shrunk.
    pub peak: Option<Box<Snapshot>>,
}

/// A finding at one census.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Snapshot {
    pub candidate: Candidate,
    /// The blamed processes, as they were last seen.
    pub processes: Vec<Process>,
}

/// The open findings by owner and slot, and the last cleared ones.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct FindingStore {
    pub open: BTreeMap<Arc<Owner>, BTreeMap<Slot, StoredFinding>>,
    /// Newest first.
    pub cleared: VecDeque<StoredFinding>,
    /// How often a census found no room for a finding that is not muted.
    #[serde(skip)]
    pub refused: u64,
    /// Stored with the findings, so that an annotation still mutes after a restart while the API server is down.
    pub pods: Pods,
    /// The findings, as they opened, that nobody has been told of because their pod has yet to be read.
    pub unannounced: Vec<StoredFinding>,
}

impl FindingStore {
    pub fn get(&self, owner: &Owner, slot: &Slot) -> Option<&StoredFinding> {
        self.open.get(owner)?.get(slot)
    }

    /// The open findings of one owner, muted or not.
    pub fn of(&self, owner: &Owner) -> impl Iterator<Item = &StoredFinding> {
        self.open.get(owner).into_iter().flat_map(BTreeMap::values)
    }

    pub fn open(&self) -> impl Iterator<Item = &StoredFinding> {
        self.open.values().flat_map(BTreeMap::values)
    }

    /// Brings the open findings up to date with the selectors and the pods, before the rules look for them in their slots.
    /// Returns those that were muted or unmuted, or that ended because their new slot was taken.
    pub fn review(&mut self, observation: &Observation, settings: &Settings) -> Vec<StoredFinding> {
        let mut changes = Vec::new();
        for (owner, findings) in &mut self.open {
            let mut moves = Vec::new();
            for (slot, finding) in &mut *findings {
                // A finding can outlive its pod, and a StatefulSet's next pod has the same name but maybe another image.
                let is_alive = finding.latest.processes.iter().any(|process| observation.lives(process.id));
                if finding.workload.kind.is_empty() || is_alive && self.pods.of(owner).is_some() {
                    finding.workload = self.pods.workload(settings, owner);
                }
                let is_selected = self.pods.mutes(settings, &finding.about.labels());
                let has_changed = std::mem::replace(&mut finding.is_selected, is_selected) != is_selected;
                if finding.muted != is_selected && (has_changed || !self.pods.may_mute(settings, owner)) {
                    finding.muted = is_selected;
                    moves.push(slot.clone());
                }
            }
            let moving: Vec<_> = moves.iter().filter_map(|slot| findings.remove(slot)).collect();
            for mut finding in moving {
                if let Slot::Doubling { muted, .. } | Slot::Pile { muted, .. } | Slot::Unread { muted } =
                    &mut finding.latest.candidate.slot
                {
                    *muted = finding.muted;
                }
                if findings.contains_key(&finding.latest.candidate.slot) {
                    // The finding that is there already takes over its sockets.
                    finding = finding.clear(observation.wall, ClearReason::Replaced);
                    self.cleared.push_front(finding.clone());
                } else {
                    findings.insert(finding.latest.candidate.slot.clone(), finding.clone());
                }
                changes.push(finding);
            }
        }
        changes
    }

    /// Takes in one census's candidates, and clears the findings that have `ended` or have had none for long enough.
    /// Returns those that cleared, and then those that opened.
    pub fn update(
        &mut self,
        clock: &Clock,
        observation: &Observation,
        settings: &Settings,
        candidates: Vec<Candidate>,
        ended: &BTreeMap<(Arc<Owner>, Slot), ClearReason>,
    ) -> Vec<StoredFinding> {
        let mut opened = Vec::new();
        for candidate in candidates {
            let findings = self.open.entry(candidate.about.owner.clone()).or_default();
            if let Some(finding) = findings.get_mut(&candidate.slot) {
                finding.confirm(observation, candidate);
                continue;
            }
            let (kind, muted) = (candidate.about.kind, is_muted(&candidate, settings, &self.pods));
            // Muted findings have their own allowance, so that they keep no other out.
            if findings.values().filter(|other| (other.about.kind, other.muted) == (kind, muted)).count()
                >= MAX_ALIKE
            {
                self.refused += u64::from(!muted);
                continue;
            }
            let finding = StoredFinding::open(observation, candidate, settings, &self.pods);
            findings.insert(finding.latest.candidate.slot.clone(), finding.clone());
            opened.push(finding);
        }

        let mut changes = Vec::new();
        self.open.retain(|owner, findings| {
            findings.retain(|slot, finding| {
                let given = ended.get(&(owner.clone(), slot.clone())).copied();
                let reason = given.or_else(|| finding.ending(clock, observation));
                changes.extend(reason.map(|reason| finding.clone().clear(observation.wall, reason)));
                reason.is_none()
            });
            !findings.is_empty()
        });
        for finding in &changes {
            self.cleared.push_front(finding.clone());
        }
        self.forget_cleared();
        changes.extend(opened);
        changes
    }

    /// Keeps the list of cleared findings within its bound. Pods take turns, each with its newest that is left.
    fn forget_cleared(&mut self) {
        if self.cleared.len() <= MAX_CLEARED {
            return;
        }
        let mut numbered: Vec<_> = self.cleared.drain(..).enumerate().collect();
        fair::take_turns(&mut numbered, |(_, finding)| PodKey::of(&finding.about.owner));
        numbered.truncate(MAX_CLEARED);
        numbered.sort_by_key(|(number, _)| *number);
        self.cleared.extend(numbered.into_iter().map(|(_, finding)| finding));
    }
}

impl OpenFindings for FindingStore {
    fn in_slot(&self, owner: &Owner, slot: &Slot) -> Option<&Candidate> {
        self.get(owner, slot).map(|finding| &finding.latest.candidate)
    }

    fn each(&self, owner: Option<&Owner>) -> Vec<(&About, &Candidate)> {
        let findings: Vec<_> = owner.map_or_else(|| self.open().collect(), |owner| self.of(owner).collect());
        findings.into_iter().map(|finding| (&finding.about, &finding.latest.candidate)).collect()
    }
}

pub fn is_muted(candidate: &Candidate, settings: &Settings, pods: &Pods) -> bool {
    matches!(
        candidate.slot,
        Slot::Doubling { muted: true, .. } | Slot::Pile { muted: true, .. } | Slot::Unread { muted: true }
    ) || pods.mutes(settings, &candidate.about.labels())
}

impl StoredFinding {
    fn open(observation: &Observation, mut candidate: Candidate, settings: &Settings, pods: &Pods) -> Self {
        Self {
            about: candidate.about.clone(),
            muted: is_muted(&candidate, settings, pods),
            is_selected: pods.mutes(settings, &candidate.about.labels()),
            workload: pods.workload(settings, &candidate.about.owner),
            opened_at: observation.wall,
            history: std::mem::take(&mut candidate.history),
            confirmed_at: observation.at,
            latest: Snapshot { processes: live(observation, &candidate), candidate },
            cleared: None,
            peak: None,
        }
    }

    fn confirm(&mut self, observation: &Observation, mut candidate: Candidate) {
        self.peak.take_if(|peak| candidate.size >= peak.candidate.size);
        if self.peak.is_none() && candidate.size < self.latest.candidate.size {
            self.peak = Some(Box::new(self.latest.clone()));
        }
        // A rate can outlast the process that caused it, and a leak the release of its sockets. The candidate then
        // names no process, and the finding keeps those that it had.
        let processes = live(observation, &candidate);
        if !processes.is_empty() {
            self.latest.processes = processes;
        }
        if candidate.pids.is_empty() {
            candidate.pids = std::mem::take(&mut self.latest.candidate.pids);
            candidate.more_pids = self.latest.candidate.more_pids;
        }
        if !candidate.history.is_empty() {
            self.history = std::mem::take(&mut candidate.history);
        }
        self.confirmed_at = observation.at;
        self.latest.candidate = candidate;
    }

    /// Why it clears now, if it does.
    fn ending(&self, clock: &Clock, observation: &Observation) -> Option<ClearReason> {
        let Snapshot { candidate, processes } = &self.latest;
        let has_exited =
            !processes.is_empty() && !processes.iter().any(|process| observation.lives(process.id));
        let silence = clock.since(self.confirmed_at);
        if !has_exited {
            // A size of 0 means that the members were released, and the rule has already waited for new ones.
            let grace = if candidate.size == 0 { f32::MIN_POSITIVE } else { GRACE };
            return (silence >= grace).then_some(ClearReason::Recovered);
        }
        // While its container runs, a new worker may carry on where a recycled one left off.
        let owner = &self.about.owner;
        let is_beside = |other: &Owner| match owner.pod.as_str() {
            "" => other == &**owner,
            pod => {
                (&other.namespace, other.pod.as_str(), &other.container)
                    == (&owner.namespace, pod, &owner.container)
            }
        };
        let is_over = silence > 0.0
            || candidate.size == 0 && !observation.processes.values().any(|(other, _)| is_beside(other));
        is_over.then_some(ClearReason::ProcessExited)
    }

    fn clear(mut self, wall: Duration, reason: ClearReason) -> Self {
        // A cleared finding is shown at its peak, unless it was nearly as large at its end.
        let is_higher =
            |peak: &Snapshot| self.latest.candidate.size < peak.candidate.size - peak.candidate.size / 16;
        if let Some(peak) = self.peak.take().filter(|peak| is_higher(peak)) {
            self.latest = *peak;
        }
        Self { cleared: Some((wall, reason)), ..self }
    }

    /// Whether both are one finding, at whichever census.
    pub fn is(&self, other: &Self) -> bool {
        self.opened_at == other.opened_at && self.about == other.about
    }

    pub fn forecast(&self) -> Forecast {
        if self.cleared.is_some() { Forecast::default() } else { self.latest.candidate.forecast }
    }

    /// Muted ones last, leaks before symptoms, then the nearest to a limit, then the largest.
    pub fn rank(&self) -> (bool, Class, Duration, std::cmp::Reverse<u32>) {
        let size = std::cmp::Reverse(self.latest.candidate.size);
        (
            self.muted,
            self.about.class(),
            self.forecast().nearest().map_or(Duration::MAX, |(left, _)| left),
            size,
        )
    }
}

fn live(observation: &Observation, candidate: &Candidate) -> Vec<Process> {
    candidate.pids.iter().filter_map(|pid| Some(observation.processes.get(pid)?.1)).collect()
}
