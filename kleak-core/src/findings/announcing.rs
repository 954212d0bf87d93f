//! Decides when people are told of a finding: once its pod has been read, or the read has taken too long.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use super::{
    detector::Detector,
    store::{FindingStore, StoredFinding},
};
use crate::{
    observation::{Observation, Owner},
    selectors::pods::Pod,
};

/// A new finding is held back until its pod has been read, so that it comes with its workload, or not at all if the pod
/// mutes it. The first census after this long lets it through in any case.
const PATIENCE: Duration = Duration::from_secs(2);

/// Gives the uid in the kubelet's link for an owner's pod.
pub type Uids<'a> = &'a dyn Fn(&Owner) -> Option<String>;

/// What the API server has said since the previous census.
pub struct PodNews<'a> {
    /// Each pod with its namespace and name.
    pub read: Vec<(String, String, Pod)>,
    /// Whether the first read of an owner's pod has yet to be answered.
    pub awaits: Box<dyn Fn(&Owner) -> bool>,
    pub uids: Uids<'a>,
}

impl Detector {
    /// Judges an observation with what is known of the pods. Returns the findings whose change is to be told now.
    pub fn announce(&mut self, observation: &Observation, news: PodNews) -> Vec<StoredFinding> {
        for (namespace, name, pod) in news.read {
            self.store.pods.set(&namespace, &name, pod);
        }
        if self.wall.is_none() || self.has_gap {
            // The previous run's reads ended with it, so the findings that it held back start their wait again.
            self.store.unannounced.iter_mut().for_each(|held| held.confirmed_at = observation.at);
        }
        let changed = self.evaluate(observation);
        let wanted = self.pods_to_read(observation);
        self.store.pods.retain(|namespace, name, pod| {
            wanted.iter().any(|(owner, _)| {
                owner.namespace == namespace
                    && owner.pod == name
                    && pod.has_uid((news.uids)(owner).as_deref())
            })
        });
        hold_back(&mut self.store, changed, |finding| {
            let owner = &finding.about.owner;
            observation.at < finding.confirmed_at + PATIENCE && !owner.pod.is_empty() && (news.awaits)(owner)
        })
    }

    /// The pods with an open finding, muted or not, or with a suspected process. All others are forgotten. For each it
    /// gives one of its owners, and whether it has a serious finding. The serious ones come first.
    pub fn pods_to_read(&self, observation: &Observation) -> Vec<(Arc<Owner>, bool)> {
        let findings = self.store.open().map(|finding| (&finding.about.owner, finding.about.is_serious()));
        let suspects = self.suspects.armed.iter().filter_map(|id| observation.processes.get(&id.pid));
        let mut pods = BTreeMap::new();
        for (owner, is_serious) in findings.chain(suspects.map(|(owner, _)| (owner, false))) {
            if !owner.pod.is_empty() {
                pods.entry(owner.tenant()).or_insert((owner.clone(), false)).1 |= is_serious;
            }
        }
        let mut pods: Vec<_> = pods.into_values().collect();
        pods.sort_by_key(|(_, is_serious)| !is_serious);
        pods
    }

    /// The open findings that are not held back, worst first and muted last.
    pub fn announced(&self) -> Vec<&StoredFinding> {
        let mut open: Vec<_> =
            self.store.open().filter(|it| !self.store.unannounced.iter().any(|held| held.is(it))).collect();
        open.sort_by_cached_key(|finding| finding.rank());
        open
    }
}

fn hold_back(
    store: &mut FindingStore,
    mut changed: Vec<StoredFinding>,
    must_wait: impl Fn(&StoredFinding) -> bool,
) -> Vec<StoredFinding> {
    // Nobody has heard of a finding that is held back, so nobody needs to hear that it has been muted.
    changed.retain(|it| it.cleared.is_some() || !store.unannounced.iter().any(|held| held.is(it)));
    let mut told = Vec::new();
    for held in std::mem::take(&mut store.unannounced) {
        let open = store.of(&held.about.owner).find(|open| open.is(&held));
        if open.is_some() && must_wait(&held) {
            store.unannounced.push(held);
        } else if let Some(latest) = open.or_else(|| changed.iter().find(|cleared| cleared.is(&held))) {
            let mut opened = latest.clone();
            opened.cleared = None;
            told.push(opened);
        }
    }
    store.unannounced.extend(changed.extract_if(.., |it| it.cleared.is_none() && must_wait(it)));
    told.extend(changed);
    told
}
