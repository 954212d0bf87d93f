//! Stands between the census and the cluster's tasks. It only leaves and takes values, so it never waits for a call.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use super::{
    Settings,
    api::Api,
    listing::{BadAnnotation, Entry, Listing},
    pod_reader::{PodId, PodReader, Wanted},
    publisher::Publisher,
};
use crate::{
    findings::{Detector, FindingStore, StoredFinding},
    naming::Owner,
    observation::Observation,
};

/// A new finding is held back until its pod has been read, so that it comes with its workload, or not at all if the pod
/// mutes it. The first census after this long lets it through in any case.
const PATIENCE: Duration = Duration::from_secs(2);

/// Gives the uid in the kubelet's link for an owner's pod.
type Uids<'a> = &'a dyn Fn(&Owner) -> Option<String>;

pub struct Reporter {
    pods: Option<PodReader>,
    publisher: Option<Publisher>,
    has_begun: bool,
}

impl Reporter {
    pub(super) fn start(api: Option<&Api>, settings: &Settings, detector: Arc<Mutex<Detector>>) -> Self {
        Self {
            pods: api.filter(|_| settings.pods).cloned().map(PodReader::start),
            publisher: api
                .filter(|_| settings.events || settings.reports)
                .map(|api| Publisher::start(api, settings, detector)),
            has_begun: false,
        }
    }

    /// Judges an observation with what is known of the pods. Returns the findings whose change is to be told now.
    pub fn evaluate(
        &mut self,
        detector: &mut Detector,
        observation: &Observation,
        uids: Uids,
    ) -> Vec<StoredFinding> {
        let mut answers = self.pods.as_ref().map(PodReader::answers);
        for (id, pod) in answers.iter_mut().flat_map(|answers| std::mem::take(&mut answers.pods)) {
            detector.store.pods.set(&id.namespace, &id.name, pod);
        }
        if !std::mem::replace(&mut self.has_begun, true) {
            // What the last run held back waits again, since the answer that it waited for went with that run.
            detector.store.held.iter_mut().for_each(|held| held.confirmed_at = observation.at);
        }
        let changed = detector.evaluate(observation);
        let must_wait = |finding: &StoredFinding| {
            let Owner { namespace, pod, .. } = &*finding.about.owner;
            observation.at < finding.confirmed_at + PATIENCE
                && !pod.is_empty()
                && answers.as_ref().is_some_and(|answers| answers.awaits(namespace, pod))
        };
        let told = hold_back(&mut detector.store, changed, must_wait);

        let wanted = wanted(detector, observation, uids);
        let bad_annotations = wanted.iter().filter_map(|(owner, ..)| {
            let pod = detector.store.pods.of(owner)?;
            Some(BadAnnotation {
                owner: owner.clone(),
                pod_uid: pod.uid.clone(),
                fault: pod.ignore.fault.clone()?,
            })
        });
        let (at, wall, window) = (observation.at, observation.wall, detector.settings().window);
        if let Some(publisher) = &self.publisher {
            let findings = Self::open(detector).into_iter().chain(detector.store.cleared());
            let entries = findings.map(|finding| Entry::new(finding, uids(&finding.about.owner))).collect();
            publisher.publish(Listing {
                at,
                wall,
                window,
                entries,
                bad_annotations: bad_annotations.collect(),
            });
        }
        detector.store.pods.retain(|namespace, name, pod| {
            wanted.iter().any(|(_, id, _)| id.namespace == namespace && id.name == name && id.fits(pod))
        });
        if let Some(reader) = &self.pods {
            let pods = wanted.into_iter().map(|(_, id, is_serious)| (id, is_serious)).collect();
            reader.want(Wanted { at, window, pods });
        }
        told
    }

    /// The open findings that are not held back, worst first and muted last.
    pub fn open(detector: &Detector) -> Vec<&StoredFinding> {
        let mut open: Vec<_> =
            detector.store.open().filter(|it| !detector.store.held.iter().any(|held| held.is(it))).collect();
        open.sort_by_cached_key(|finding| finding.rank());
        open
    }

    /// How often a census had a finding for which there was no room among the node's reports.
    pub fn refused_reports(&self) -> u64 {
        self.publisher.as_ref().map_or(0, Publisher::refused_reports)
    }

    #[cfg(test)]
    pub(super) fn is_busy(&self) -> bool {
        self.pods.as_ref().is_some_and(PodReader::is_busy)
            || self.publisher.as_ref().is_some_and(Publisher::is_busy)
    }
}

fn hold_back(
    store: &mut FindingStore,
    mut changed: Vec<StoredFinding>,
    must_wait: impl Fn(&StoredFinding) -> bool,
) -> Vec<StoredFinding> {
    // Nobody has heard of a held finding, so that it has just been muted is no change.
    changed.retain(|it| it.cleared.is_some() || !store.held.iter().any(|held| held.is(it)));
    let mut told = Vec::new();
    for held in std::mem::take(&mut store.held) {
        let open = store.of(&held.about.owner).find(|open| open.is(&held));
        if open.is_some() && must_wait(&held) {
            store.held.push(held);
        } else if let Some(latest) = open.or_else(|| changed.iter().find(|cleared| cleared.is(&held))) {
            let mut opened = latest.clone();
            opened.cleared = None;
            told.push(opened);
        }
    }
    store.held.extend(changed.extract_if(.., |it| it.cleared.is_none() && must_wait(it)));
    told.extend(changed);
    told
}

/// Each pod with an open finding, muted or not, or with a suspect: an owner in it, its id, and whether a finding is serious.
fn wanted(detector: &Detector, observation: &Observation, uids: Uids) -> Vec<(Arc<Owner>, PodId, bool)> {
    let findings = detector.store.open().map(|finding| (&finding.about.owner, finding.about.is_serious()));
    let suspects = detector.suspects.armed.iter().filter_map(|id| observation.processes.get(&id.pid));
    let mut pods = BTreeMap::new();
    for (owner, is_serious) in findings.chain(suspects.map(|(owner, _)| (owner, false))) {
        if !owner.pod.is_empty() {
            pods.entry((&owner.namespace, &owner.pod)).or_insert((owner, false)).1 |= is_serious;
        }
    }
    let id = |owner: &Owner| PodId {
        namespace: owner.namespace.clone(),
        name: owner.pod.clone(),
        uid: uids(owner),
    };
    let mut wanted: Vec<_> =
        pods.into_values().map(|(owner, is_serious)| (owner.clone(), id(owner), is_serious)).collect();
    wanted.sort_by_key(|(.., is_serious)| !is_serious);
    wanted
}
