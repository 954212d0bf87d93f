//! Passes findings from the census to the cluster's tasks, and pods back. It never waits for the API server.

use std::sync::{Arc, Mutex};

use kleak_core::{
    findings::{Detector, PodNews, Uids},
    observation::{Observation, Owner},
};

use super::{
    api::Api,
    listing::{BadAnnotation, Entry, Listing},
    pod_reader::{PodId, PodReader, Wanted},
    publisher::Publisher,
    settings::Settings,
};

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

    /// What the API server has said of the pods since this was last asked.
    pub fn news<'a>(&self, uids: Uids<'a>) -> PodNews<'a> {
        let mut answers = self.pods.as_ref().map(PodReader::answers);
        let read = answers.as_mut().map(|answers| std::mem::take(&mut answers.pods)).unwrap_or_default();
        PodNews {
            read: read.into_iter().map(|(id, pod)| (id.namespace, id.name, pod)).collect(),
            awaits: Box::new(move |owner| {
                answers.as_ref().is_some_and(|answers| answers.awaits(&owner.namespace, &owner.pod))
            }),
            uids,
        }
    }

    /// Hands the findings to the task that writes them, and the pods that matter now to the task that reads them.
    pub fn publish(&self, detector: &Detector, observation: &Observation, uids: Uids) {
        let wanted = detector.pods_to_read(observation);
        let (at, wall, window) = (observation.at, observation.wall, detector.settings.window);
        if let Some(publisher) = &self.publisher {
            let findings = detector.announced().into_iter().chain(&detector.store.cleared);
            let entries = findings.map(|finding| Entry::new(finding, uids(&finding.about.owner))).collect();
            let bad_annotations = wanted.iter().filter_map(|(owner, _)| {
                let pod = detector.store.pods.of(owner)?;
                Some(BadAnnotation {
                    owner: owner.clone(),
                    pod_uid: pod.uid.clone(),
                    fault: pod.ignore.fault.clone()?,
                })
            });
            publisher.publish(Listing {
                at,
                wall,
                window,
                entries,
                bad_annotations: bad_annotations.collect(),
            });
        }
        if let Some(reader) = &self.pods {
            let id = |owner: &Owner| PodId {
                namespace: owner.namespace.clone(),
                name: owner.pod.clone(),
                uid: uids(owner),
            };
            let pods = wanted.iter().map(|(owner, is_serious)| (id(owner), *is_serious)).collect();
            reader.want(Wanted { at, window, pods });
        }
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
