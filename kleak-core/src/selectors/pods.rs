//! What the API server has said of the pods that have a finding or are about to.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    pod_names::guess_workload,
    selector::{Labels, Selector},
};
use crate::{findings::settings::Settings, observation::Owner, text::plain};

/// The annotation is bounded, because any owner of a pod can write it, and every selector in it is tried on every
/// socket at every census.
const LONGEST_ANNOTATION: usize = 1024;

/// One pod, as the API server has it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Pod {
    /// As in the kubelet's links, so for a static pod the hash of its manifest.
    pub uid: String,
    pub workload: String,
    pub workload_kind: String,
    /// By container.
    pub images: BTreeMap<String, String>,
    pub ignore: Annotation,
}

impl Pod {
    /// Whether it is the pod with this uid, as far as both are known. The name does not tell, since a `StatefulSet`
    /// reuses it for the next pod.
    pub fn has_uid(&self, uid: Option<&str>) -> bool {
        self.uid.is_empty() || uid.is_none_or(|uid| uid == self.uid)
    }
}

/// The value of `kleak.dev/ignore`. It is stored as text, so that a later release with other selectors can still read it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Annotation {
    text: String,
    selectors: Vec<Selector>,
    /// Why it mutes nothing.
    pub fault: Option<String>,
}

impl Annotation {
    pub const KEY: &str = "kleak.dev/ignore";
}

impl From<String> for Annotation {
    fn from(mut text: String) -> Self {
        // One character over the limit is enough to be refused again when it is read back.
        text.truncate(text.ceil_char_boundary(LONGEST_ANNOTATION + 1));
        let parsed = if text.len() > LONGEST_ANNOTATION {
            Err(format!("it is longer than {LONGEST_ANNOTATION} bytes"))
        } else {
            text.split([';', '\n']).map(str::trim).filter(|it| !it.is_empty()).map(str::parse).collect()
        };
        let fault = parsed.as_ref().err().map(|fault| plain(fault.as_bytes()));
        Self { text, selectors: parsed.unwrap_or_default(), fault }
    }
}

impl From<Annotation> for String {
    fn from(annotation: Annotation) -> Self {
        annotation.text
    }
}

/// What a finding keeps of its pod, which it may outlive.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Workload {
    pub name: String,
    /// Empty where `name` is only a guess, as is `image`.
    pub kind: String,
    pub image: String,
}

/// By namespace and name.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Pods(BTreeMap<String, BTreeMap<String, Pod>>);

impl Pods {
    pub fn of(&self, owner: &Owner) -> Option<&Pod> {
        self.0.get(&owner.namespace)?.get(&owner.pod)
    }

    pub fn set(&mut self, namespace: &str, name: &str, pod: Pod) {
        self.0.entry(namespace.into()).or_default().insert(name.into(), pod);
    }

    /// `keep` is given the namespace, the name and the pod.
    pub fn retain(&mut self, keep: impl Fn(&str, &str, &Pod) -> bool) {
        self.0.retain(|namespace, pods| {
            pods.retain(|name, pod| keep(namespace, name, pod));
            !pods.is_empty()
        });
    }

    pub fn workload(&self, settings: &Settings, owner: &Owner) -> Workload {
        match self.of(owner) {
            Some(pod) => Workload {
                name: pod.workload.clone(),
                kind: pod.workload_kind.clone(),
                image: pod.images.get(&owner.container).cloned().unwrap_or_default(),
            },
            None => {
                Workload { name: guess_workload(&owner.pod, &settings.node).into(), ..Workload::default() }
            }
        }
    }

    /// Whether any selector at all applies to this owner.
    pub fn may_mute(&self, settings: &Settings, owner: &Owner) -> bool {
        !settings.ignore.is_empty() || self.of(owner).is_some_and(|pod| !pod.ignore.selectors.is_empty())
    }

    /// Whether `--ignore` or the pod's annotation matches.
    pub fn mutes(&self, settings: &Settings, labels: &Labels) -> bool {
        let Some(pod) = self.of(labels.owner) else { return settings.mutes(labels) };
        settings.ignore.iter().chain(&pod.ignore.selectors).any(|it| it.matches(labels, &|| &pod.workload))
    }
}
