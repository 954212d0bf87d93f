//! Calls of kubectl, and the parts of Kubernetes' objects that the plugin reads.

use std::{
    collections::BTreeMap,
    fmt::Display,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, de::DeserializeOwned};

/// Runs kubectl. It holds the flags that every call gets, such as `--context` and `--as`.
#[derive(Clone)]
pub struct Kubectl(pub Vec<String>);

#[derive(Deserialize)]
pub struct Metadata {
    pub name: String,
    #[serde(default)]
    pub namespace: String,
    #[serde(default)]
    pub uid: String,
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    #[serde(default, rename = "ownerReferences")]
    pub owners: Vec<OwnerReference>,
    #[serde(rename = "creationTimestamp")]
    pub created: Option<String>,
    #[serde(rename = "deletionTimestamp")]
    pub deleted: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct OwnerReference {
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub controller: bool,
}

#[derive(Deserialize)]
pub struct PodObject {
    pub metadata: Metadata,
    pub spec: PodSpec,
    pub status: PodStatus,
}

#[derive(Deserialize)]
pub struct PodSpec {
    #[serde(rename = "nodeName")]
    pub node: Option<String>,
}

#[derive(Deserialize)]
pub struct PodStatus {
    phase: Option<String>,
}

impl PodObject {
    pub fn is_running(&self) -> bool {
        self.status.phase.as_deref() == Some("Running") && self.metadata.deleted.is_none()
    }
}

impl Kubectl {
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("kubectl");
        command.args(&self.0).args(arguments);
        command
    }

    /// Its standard output, or else why it failed.
    pub fn read(&self, arguments: &[&str]) -> Result<String> {
        let output = self.command(arguments).stdin(Stdio::null()).output().context("cannot run kubectl")?;
        if !output.status.success() {
            // kubectl may log its retries before it says why, and ends a failed exec with the status.
            let errors = String::from_utf8_lossy(&output.stderr);
            let cause = errors.lines().rfind(|it| !it.is_empty() && !it.starts_with("command terminated"));
            let cause = cause.unwrap_or("kubectl failed");
            let refusal = cause.strip_prefix("Error from server (Forbidden): ");
            bail!("{}", refusal.filter(is_forbidden).unwrap_or(cause));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    /// The objects in `namespace`, or in all. `selector` is of labels, and may be empty.
    pub fn list<T: DeserializeOwned>(
        &self,
        resource: &str,
        namespace: Option<&str>,
        selector: &str,
    ) -> Result<Vec<T>> {
        #[derive(Deserialize)]
        struct List<T> {
            items: Vec<T>,
        }
        let scope = namespace.map_or("--all-namespaces".into(), |it| format!("--namespace={it}"));
        let list = self.read(&["get", resource, &scope, "--selector", selector, "--output=json"])?;
        Ok(serde_json::from_str::<List<T>>(&list)
            .with_context(|| format!("cannot read the {resource}"))?
            .items)
    }

    /// `None` if there is no such object.
    pub fn get<T: DeserializeOwned>(&self, resource: &str, namespace: &str, name: &str) -> Result<Option<T>> {
        let object = self.read(&[
            "get",
            resource,
            "--namespace",
            namespace,
            "--ignore-not-found",
            "--output=json",
            "--",
            name,
        ])?;
        Ok((!object.trim().is_empty()).then(|| serde_json::from_str(&object)).transpose()?)
    }
}

pub fn is_forbidden(cause: &impl Display) -> bool {
    cause.to_string().to_lowercase().contains("forbidden")
}
