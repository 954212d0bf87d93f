//! Passes findings from the census to the cluster's tasks, and pods back. It never waits for the API server.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use kleak_core::{
    findings::{Detector, PodNews, StoredFinding},
    observation::{Observation, Owner},
};

use super::{
    api::Api,
    listing::{BadAnnotation, Entry, Listing},
    pod_reader::{PodId, PodReader, Wanted},
    publisher::Publisher,
    settings::Settings,
};

/// Gives the uid in the kubelet's link for an owner's pod.
type Uids<'a> = &'a dyn Fn(&Owner) -> Option<String>;

pub struct Reporter {
    pods: Option<PodReader>,
    publisher: Option<Publisher>,
}

impl Reporter {
    pub(super) fn start(api: Option<&Api>, settings: &Settings, detector: Arc<Mutex<Detector>>) -> Self {
        Self {
            pods: api.filter(|_| settings.pods).cloned().map(PodReader::start),
            publisher: api
                .filter(|_| settings.events || settings.reports)
                .map(|api| Publisher::start(api, settings, detector)),
        }
    }

    /// Judges an observation with what is known of the pods. Returns the findings whose change is to be told now.
    pub fn evaluate(
        &self,
        detector: &mut Detector,
        observation: &Observation,
        uids: Uids,
    ) -> Vec<StoredFinding> {
        let mut answers = self.pods.as_ref().map(PodReader::answers);
        let read = answers.as_mut().map(|answers| std::mem::take(&mut answers.pods)).unwrap_or_default();
        let news = PodNews {
            read: read.into_iter().map(|(id, pod)| (id.namespace, id.name, pod)).collect(),
            awaits: &|owner| {
                answers.as_ref().is_some_and(|answers| answers.awaits(&owner.namespace, &owner.pod))
            },
        };
        let told = detector.announce(observation, news);

        let wanted = wanted(detector, observation, uids);
        let bad_annotations = wanted.iter().filter_map(|(owner, ..)| {
            let pod = detector.store.pods.of(owner)?;
            Some(BadAnnotation {
                owner: owner.clone(),
                pod_uid: pod.uid.clone(),
                fault: pod.ignore.fault.clone()?,
            })
        });
        let (at, wall, window) = (observation.at, observation.wall, detector.settings.window);
        if let Some(publisher) = &self.publisher {
            let findings = detector.announced().into_iter().chain(detector.store.cleared.iter());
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

/// The pods to read: those with an open finding, muted or not, or with a suspected process. For each it gives one of
/// its owners, its id, and whether it has a serious finding. The serious ones come first.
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
