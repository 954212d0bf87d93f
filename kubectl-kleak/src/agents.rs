//! Finds the agents, tells them from pods that only pose as one, and runs `kleak` in them.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, IsTerminal},
    thread,
};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, de::DeserializeOwned};

use crate::{
    kubectl::{Kubectl, Metadata, PodObject},
    outcome::{say, silent},
};

const LABEL: &str = "app.kubernetes.io/name=kleak";
const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Each call holds a connection of the API server and one of a kubelet.
const CALLS_AT_ONCE: usize = 16;

pub struct Agent {
    pub node: String,
    pod: Metadata,
    kubectl: Kubectl,
}

impl Agent {
    fn exec<'a>(&'a self, terminal: &[&'a str], arguments: &[&'a str]) -> Vec<&'a str> {
        let place =
            ["--namespace", &self.pod.namespace, &self.pod.name, "--container", "kleak", "--", "kleak"];
        [&["exec"], terminal, &place, arguments].concat()
    }

    /// Runs `kleak` with its output on ours. On a terminal it gets a TTY, from which it takes colour and width.
    pub fn show(&self, arguments: &[&str]) -> Result<()> {
        let is_plain = std::env::var_os("NO_COLOR").is_some_and(|it| !it.is_empty()) && arguments[0] != "top";
        let has_terminal = io::stdin().is_terminal() && io::stdout().is_terminal() && !is_plain;
        let terminal: &[&str] = if has_terminal { &["--stdin", "--tty"] } else { &[] };
        let status =
            self.kubectl.command(&self.exec(terminal, arguments)).status().context("cannot run kubectl")?;
        ensure!(status.success(), silent(status.code().and_then(|it| it.try_into().ok()).unwrap_or(1)));
        Ok(())
    }

    /// Runs a command of `kleak` with `--output json`, and parses the answer.
    pub fn ask<T: DeserializeOwned>(&self, command: &str, arguments: &[&str]) -> Result<T> {
        let answer =
            self.kubectl.read(&self.exec(&[], &[&[command, "--output", "json"], arguments].concat()))?;
        serde_json::from_str(&answer).context("its answer cannot be read")
    }
}

/// Asks several agents at a time. The answers are in their order.
pub fn ask_each<T: DeserializeOwned + Send>(
    agents: &[&Agent],
    command: &str,
    arguments: &[&str],
) -> Vec<Result<T>> {
    let ask = |batch: &[&Agent]| {
        thread::scope(|scope| {
            let calls: Vec<_> = batch.iter().map(|it| scope.spawn(|| it.ask(command, arguments))).collect();
            calls.into_iter().map(|call| call.join().expect("a call does not panic")).collect::<Vec<_>>()
        })
    };
    agents.chunks(CALLS_AT_ONCE).flat_map(ask).collect()
}

/// The agent of each node, by the node's name.
pub fn find(kubectl: &Kubectl) -> Result<Vec<Agent>> {
    #[derive(Deserialize)]
    struct DaemonSet {
        metadata: Metadata,
    }
    let mut agents = BTreeMap::new();
    for home in namespaces(kubectl)? {
        let mut question =
            kubectl.command(&["auth", "can-i", "create", "pods", "--subresource=exec", "-n", &home]);
        ensure!(!question.output()?.stdout.starts_with(b"no"), "exec is forbidden in namespace {home}");
        // An account needs no right to list DaemonSets. Without it, the pods' owner references are trusted unchecked.
        let sets = kubectl.list::<DaemonSet>("daemonsets", Some(&home), LABEL).ok();
        let is_genuine =
            |uid: &str| sets.as_ref().is_none_or(|sets| sets.iter().any(|it| it.metadata.uid == uid));
        for pod in claimants(kubectl, Some(&home))? {
            let is_owned = pod.metadata.owners.iter().any(|it| it.kind == "DaemonSet" && is_genuine(&it.uid));
            if let Some(node) = pod.spec.node.filter(|_| is_owned) {
                agents.entry(node.clone()).or_insert(Agent {
                    node,
                    pod: pod.metadata,
                    kubectl: kubectl.clone(),
                });
            }
        }
    }
    let versions = agents.values().filter_map(|it| it.pod.labels.get("app.kubernetes.io/version"));
    let others: BTreeSet<_> = versions.map(String::as_str).filter(|it| *it != VERSION).collect();
    if !others.is_empty() {
        let others = Vec::from_iter(others).join(" and ");
        say(format!(
            "this plugin is version {VERSION} and agents are {others}, so answers may fail or lack parts"
        ));
    }
    Ok(agents.into_values().collect())
}

/// The pods that claim to be of a `DaemonSet` of kleak. Those that run come first, and among them the oldest.
fn claimants(kubectl: &Kubectl, namespace: Option<&str>) -> Result<Vec<PodObject>> {
    let mut pods: Vec<PodObject> = kubectl.list("pods", namespace, LABEL)?;
    pods.retain(|pod| pod.spec.node.is_some() && pod.metadata.owners.iter().any(|it| it.kind == "DaemonSet"));
    pods.sort_by_key(|pod| (!pod.is_running(), pod.metadata.created.clone()));
    Ok(pods)
}

/// The namespaces that kleak is installed in.
///
/// In their own namespace anybody can make the label, an owner reference and a whole `DaemonSet`, and a false agent
/// would hide the findings of its node. So the namespaces come from the first of these that gives any:
///
/// 1. `KLEAK_NAMESPACE`.
/// 2. The chart's `ClusterRoleBinding`, which only an administrator can make.
/// 3. The pods that claim to be agents, if they are all in one namespace. A tenant cannot remove the true agents,
///    so false ones would show as a second namespace.
fn namespaces(kubectl: &Kubectl) -> Result<BTreeSet<String>> {
    #[derive(Deserialize)]
    struct Binding {
        metadata: Metadata,
        #[serde(default)]
        subjects: Vec<Metadata>,
    }
    let given = std::env::var("KLEAK_NAMESPACE").unwrap_or_default();
    let mut found: BTreeSet<_> = given.split_whitespace().map(String::from).collect();
    if found.is_empty() {
        for Binding { metadata, subjects } in
            kubectl.list("clusterrolebindings", None, LABEL).unwrap_or_default()
        {
            let own =
                subjects.into_iter().filter(|it| metadata.name == format!("{}:{}", it.namespace, it.name));
            found.extend(own.map(|it| it.namespace));
        }
    }
    if found.is_empty() {
        found.extend(claimants(kubectl, None)?.into_iter().map(|pod| pod.metadata.namespace));
        if found.len() > 1 {
            let found = Vec::from_iter(found).join(", ");
            bail!(
                "pods in the namespaces {found} claim to be kleak's agents; set KLEAK_NAMESPACE to the true one"
            );
        }
    }
    Ok(found)
}
