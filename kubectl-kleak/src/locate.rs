//! Finds the pod that a name stands for: a live one, a reported one, or one that an agent remembers.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow, bail};
use kleak_core::query::{Name, ambiguity};

use crate::{
    cluster::Cluster,
    findings,
    kubectl::{PodObject, is_forbidden},
    outcome::say,
    pod::Pod,
    reports::{self, Finding},
};

pub struct Located {
    /// Of a workload: the pod with the worst open finding, or else a live one.
    pub pod: Pod,
    /// The findings of all pods that the name may stand for, by rank, or why the reports could not be read.
    /// `None` if the pod was found without them.
    pub findings: Option<Result<Vec<Finding>>>,
}

pub fn locate(cluster: &Cluster, name: &Name) -> Result<Located> {
    if let Some(pod) = by_whole_name(cluster, name)? {
        return Ok(Located { pod, findings: None });
    }
    let (mut findings, unreadable) = match reports::read(&cluster.kubectl, name.namespace()) {
        Ok(findings) => (findings, None),
        Err(error) => (Vec::new(), Some(error)),
    };
    let listed = cluster.kubectl.list::<PodObject>("pods", name.namespace(), "");
    let mut objects: Vec<_> = listed.iter().flatten().collect();
    objects.sort_by_key(|it| !it.is_running());
    let live: Vec<_> = objects.into_iter().filter_map(Pod::of_object).collect();

    let mut pods = candidates(cluster, name, &live, &mut findings);
    // An agent also knows symptoms, and deleted pods that have no report.
    let may_know_more = if name.is_workload() {
        !findings.iter().any(|it| it.is_open) && pods.len() != 1
    } else {
        pods.is_empty() || unreadable.is_some() && !pods.iter().any(|it| it.owner.pod == name.text())
    };
    if may_know_more && let Ok(mut agents) = cluster.chosen_agents() {
        let is_of_replicas = name.is_workload() && !pods.is_empty();
        agents.retain(|agent| !is_of_replicas || pods.iter().any(|it| it.node == agent.node));
        let answers = findings::survey(&agents, if is_of_replicas { &[] } else { &["--all"] });
        findings.extend(
            answers.into_iter().filter_map(|(_, it)| it).flat_map(|it| it.findings).map(Finding::new),
        );
        findings.sort_by_cached_key(Finding::rank);
        pods = candidates(cluster, name, &live, &mut findings);
    }
    if pods.is_empty() {
        if let Err(error) = listed {
            bail!("cannot look for {name}: {error:#}");
        }
        let reports = unreadable.map_or("has no LeakReport".into(), |it| format!("{it:#}"));
        return Err(match cluster.chosen_agents() {
            Ok(_) => anyhow!("{name} is on no node, and no agent remembers a finding about it"),
            Err(obstacle) => anyhow!("{name} is on no node, and {reports}; no agent was asked: {obstacle}"),
        });
    }
    let pod = choose(&cluster.args.typed_name(), name, pods)?;
    let findings = match unreadable {
        Some(error) if findings.is_empty() => Err(error),
        _ => Ok(findings),
    };
    Ok(Located { pod, findings: Some(findings) })
}

/// Looks the name up as a pod's exact name. This is the usual case, and takes one request.
fn by_whole_name(cluster: &Cluster, name: &Name) -> Result<Option<Pod>> {
    let Some(namespace) = name.namespace().filter(|_| !name.is_workload()) else { return Ok(None) };
    if let Some(node) = &cluster.args.node {
        // That node's agent knows its pods better than the API server, which has forgotten the deleted ones.
        return Ok(cluster.chosen_agents().is_ok().then(|| Pod::new(namespace, name.text(), node)));
    }
    match cluster.kubectl.get("pod", namespace, name.text()) {
        Err(error) if is_forbidden(&error) => Ok(None),
        object => Ok(object?.as_ref().and_then(Pod::of_object)),
    }
}

/// The pods that `name` stands for, the likeliest first. It also narrows `findings` to those.
fn candidates(cluster: &Cluster, name: &Name, live: &[Pod], findings: &mut Vec<Finding>) -> Vec<Pod> {
    let node = cluster.args.node.as_deref();
    reports::narrow(findings, name, node);
    // A name may have come back on another node, as those of a StatefulSet do, and then the live pod is meant.
    let urgent = findings.iter().filter(|it| it.is_open && name.is_workload()).map(|it| &it.pod);
    let live = live.iter().filter(|it| node.is_none_or(|node| it.node == node));
    let mut pods: Vec<_> = urgent.chain(live).chain(findings.iter().map(|it| &it.pod)).cloned().collect();
    name.keep(&mut pods, Pod::describe);
    let mut seen = BTreeSet::new();
    pods.retain(|it| !it.owner.pod.is_empty() && seen.insert(it.path()));
    pods
}

/// Takes the first of `pods`, if they are replicas of one workload. Several pods or workloads make the name ambiguous.
fn choose(typed: &str, name: &Name, mut pods: Vec<Pod>) -> Result<Pod> {
    let meaning = |pod: &Pod| {
        if name.is_workload() {
            format!("{}/{}/{}", pod.owner.namespace, name.kind(), name.text())
        } else {
            pod.path()
        }
    };
    let meanings: BTreeSet<_> = pods.iter().map(meaning).collect();
    if meanings.len() > 1 {
        bail!("{}", ambiguity(typed, &meanings));
    }
    if pods.len() > 1 {
        say(format!("{typed} has {} pods; using {}", pods.len(), pods[0].path()));
    } else if pods[0].owner.pod != name.text() {
        say(format!("using pod {}", pods[0].path()));
    }
    Ok(pods.swap_remove(0))
}
