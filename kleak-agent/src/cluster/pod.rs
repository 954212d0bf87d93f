//! The few fields of a pod that give a finding its workload, its image and its selectors. The rest is never kept.

use std::collections::BTreeMap;

use kleak_core::{
    selectors::{
        pod_names::{cron_job, static_name},
        pods::{Annotation, Pod},
    },
    text::plain,
};
use serde::Deserialize;

/// On the API server's copy of a static pod, which has a uid of its own, this is the uid that the kubelet uses.
const MIRROR: &str = "kubernetes.io/config.mirror";

/// The kinds that own pods through a `ReplicaSet`, and the label whose value they add to their name to name it.
const TEMPLATE_HASHES: [(&str, &str); 2] =
    [("Deployment", "pod-template-hash"), ("Rollout", "rollouts-pod-template-hash")];

/// The API server does not limit the length of an image's name. This fits a registry, a repository of 255 bytes,
/// a tag and a digest.
const LONGEST_TEXT: usize = 700;

#[derive(Deserialize)]
pub struct PodObject {
    metadata: Metadata,
    #[serde(default)]
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    uid: String,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
    owner_references: Vec<Reference>,
}

#[derive(Deserialize)]
struct Reference {
    kind: String,
    name: String,
    controller: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    ephemeral_containers: Vec<Container>,
}

#[derive(Deserialize)]
struct Container {
    name: String,
    #[serde(default)]
    image: String,
}

impl From<PodObject> for Pod {
    fn from(PodObject { metadata, spec }: PodObject) -> Self {
        let text = |text: &str| plain(&text.as_bytes()[..text.floor_char_boundary(LONGEST_TEXT)]);
        let (kind, workload) = metadata.workload();
        let containers =
            spec.containers.iter().chain(&spec.init_containers).chain(&spec.ephemeral_containers);
        Self {
            uid: text(metadata.annotations.get(MIRROR).unwrap_or(&metadata.uid)),
            workload: text(workload),
            workload_kind: text(kind),
            images: containers.map(|container| (text(&container.name), text(&container.image))).collect(),
            ignore: metadata.annotations.get(Annotation::KEY).cloned().unwrap_or_default().into(),
        }
    }
}

impl Metadata {
    /// The kind and the name of the pod's workload. A Deployment or a `CronJob` is inferred from the name of the
    /// `ReplicaSet` or the Job, which saves a call and the right to make it.
    fn workload(&self) -> (&str, &str) {
        let Some(Reference { kind, name, .. }) =
            self.owner_references.iter().find(|owner| owner.controller == Some(true))
        else {
            return ("Pod", &self.name);
        };
        let above = match kind.as_str() {
            "ReplicaSet" => TEMPLATE_HASHES.iter().find_map(|(kind, label)| {
                Some((*kind, name.strip_suffix(self.labels.get(*label)?)?.strip_suffix('-')?))
            }),
            "Job" => cron_job(name).map(|name| ("CronJob", name)),
            "Node" => Some(("StaticPod", static_name(&self.name, name).unwrap_or(&self.name))),
            _ => None,
        };
        above.unwrap_or((kind, name))
    }
}
