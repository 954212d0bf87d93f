//! What a census leaves for the task that writes Events and reports. It lists all findings, not their changes, so
//! that nothing is lost while the API server is down and nothing is repeated after a restart.

use std::{sync::Arc, time::Duration};

use kleak_core::{
    findings::{StoredFinding, candidate::About},
    observation::Owner,
    selectors::pods::Workload,
};

/// Leaves room for a kind and a checksum in the 253 bytes of an object's name.
const LONGEST_STEM: usize = 200;

#[derive(Default)]
pub struct Listing {
    /// The time of the census, since boot.
    pub at: Duration,
    /// The same time, since the Unix epoch.
    pub wall: Duration,
    pub window: Duration,
    /// The open findings, worst first, and then the cleared ones, newest first.
    pub entries: Vec<Entry>,
    pub bad_annotations: Vec<BadAnnotation>,
}

/// A finding, less its evidence, which is fetched only when it is to be written.
#[derive(Clone)]
pub struct Entry {
    pub about: About,
    pub workload: Workload,
    pub muted: bool,
    /// Since the Unix epoch.
    pub opened_at: Duration,
    pub cleared_at: Option<Duration>,
    /// The uid in the kubelet's link. For a static pod that is the hash of its manifest, which is also what
    /// `kubectl describe pod` looks its Events up by.
    pub pod_uid: Option<String>,
}

/// A pod whose annotation is wrong.
pub struct BadAnnotation {
    pub owner: Arc<Owner>,
    pub pod_uid: String,
    pub fault: String,
}

impl Entry {
    pub fn new(finding: &StoredFinding, pod_uid: Option<String>) -> Self {
        Self {
            about: finding.about.clone(),
            workload: finding.workload.clone(),
            muted: finding.muted,
            opened_at: finding.opened_at,
            cleared_at: finding.cleared.map(|(at, _)| at),
            pod_uid,
        }
    }

    pub fn is(&self, finding: &StoredFinding) -> bool {
        self.opened_at == finding.opened_at && self.about == finding.about
    }

    /// A finding that opens again gets the same name, and so renews its Event.
    pub fn event_name(&self, node: &str) -> String {
        let object = Some(self.about.owner.pod.as_str()).filter(|pod| !pod.is_empty()).unwrap_or(node);
        name(&format!("kleak-{object}"), self.about.kind.as_str(), &self.identity(node))
    }

    /// Two releases may open the same finding in the same second, and each has a report of its own.
    pub fn report_name(&self, node: &str, release: &str) -> String {
        let identity = format!("{}\n{}{release}", self.identity(node), self.opened_at.as_secs());
        name(&self.about.owner.pod, self.about.kind.as_str(), &identity)
    }

    /// The text whose checksum ends an object's name. Never change it: a later version of kleak must find these objects.
    fn identity(&self, node: &str) -> String {
        let Owner { namespace, pod, container, unit, process } = &*self.about.owner;
        let group = self.about.group.as_ref().map(|(direction, to)| format!("{} {to}", direction.as_str()));
        [node, namespace, pod, container, unit, process, &group.unwrap_or_default()].join("\n")
    }
}

/// A valid name for an object, from a pod's or a node's name of any length.
pub fn name(stem: &str, kind: &str, identity: &str) -> String {
    let stem = &stem[..stem.floor_char_boundary(LONGEST_STEM)];
    let words = format!("{stem}-{kind}").to_ascii_lowercase();
    let words: Vec<_> =
        words.split(|it: char| !it.is_ascii_alphanumeric()).filter(|it| !it.is_empty()).collect();
    format!("{}-{:08x}", words.join("-"), crc32fast::hash(identity.as_bytes()))
}
