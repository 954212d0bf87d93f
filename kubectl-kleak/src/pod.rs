//! A pod, as the API server has it or as a finding names it.

use kleak_core::{observation::Owner, query::Controller};
use serde_json::Value;

use crate::kubectl::PodObject;

#[derive(Clone)]
pub struct Pod {
    /// Only its namespace and its name.
    pub owner: Owner,
    pub node: String,
    /// The kind and the name of its workload, if they are known.
    controller: Option<(String, String)>,
}

impl Pod {
    pub fn new(namespace: &str, name: &str, node: &str) -> Self {
        let owner = Owner { namespace: namespace.into(), pod: name.into(), ..Owner::default() };
        Self { owner, node: node.into(), controller: None }
    }

    pub fn of_finding(finding: &Value) -> Self {
        let key = |name: &str| finding[name].as_str().unwrap_or_default();
        let controller =
            Some((key("workload_kind").to_owned(), key("workload").into())).filter(|it| !it.0.is_empty());
        Self { controller, ..Self::new(key("namespace"), key("pod"), key("node")) }
    }

    /// `None` if it is on no node.
    pub fn of_object(PodObject { metadata, spec, .. }: &PodObject) -> Option<Self> {
        let owner = metadata.owners.iter().find(|it| it.controller);
        let (kind, name) = owner.map_or(("Pod", &*metadata.name), |it| (&it.kind, &it.name));
        // A ReplicaSet is named after its own controller, with the hash that its pods have as a label.
        let labels = [("Deployment", "pod-template-hash"), ("Rollout", "rollouts-pod-template-hash")];
        let parent = labels.iter().filter(|_| kind == "ReplicaSet").find_map(|(kind, label)| {
            Some((*kind, name.strip_suffix(metadata.labels.get(*label)?)?.strip_suffix('-')?))
        });
        let (kind, name) = parent.unwrap_or((kind, name));
        let pod = Self::new(&metadata.namespace, &metadata.name, spec.node.as_ref()?);
        Some(Self { controller: Some((kind.into(), name.into())), ..pod })
    }

    pub fn describe(&self) -> (&Owner, Controller<'_>) {
        (&self.owner, self.controller.as_ref().map(|(kind, name)| (&**kind, &**name)))
    }

    /// `NAMESPACE/POD`
    pub fn path(&self) -> String {
        format!("{}/{}", self.owner.namespace, self.owner.pod)
    }
}
