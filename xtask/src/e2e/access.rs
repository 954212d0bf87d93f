//! What the token of a running agent is good for, by default and once pods may be read.

use std::{fs, process::Command};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{agent, events, pods};
use crate::{
    cluster::{NODE, NODE_IP, kubectl},
    shell::Run,
};

const OTHER_NODE: &str = "node-2";
const REPORTS: &str = "/apis/kleak.dev/v1alpha1/namespaces/default/leakreports";
const EVENTS: &str = "/api/v1/namespaces/default/events";

/// Calls the API server with the agent's token, and returns the answer. kubectl would make other calls first.
fn as_the_agent(method: &str, path: &str, body: Option<&Value>) -> Result<Value> {
    let account = agent::process("kleak", "agent")?.join("root/var/run/secrets/kubernetes.io/serviceaccount");
    let mut curl = Command::new("curl");
    curl.args(["--silent", "--show-error", "--cacert", "/etc/kubernetes/pki/ca.crt", "--request", method])
        .args(["--oauth2-bearer", &fs::read_to_string(account.join("token"))?])
        .arg(format!("https://{NODE_IP}:6443{path}"));
    if let Some(body) = body {
        let form = if method == "PATCH" { "merge-patch+json" } else { "json" };
        curl.args([
            "--header",
            &format!("Content-Type: application/{form}"),
            "--data-binary",
            &body.to_string(),
        ]);
    }
    Ok(serde_json::from_str(&curl.read()?)?)
}

fn ensure_refused(method: &str, path: &str, body: Option<&Value>, cause: &str) -> Result<()> {
    let answer = as_the_agent(method, path, body)?;
    let has_cause = answer["message"].as_str().is_some_and(|message| message.contains(cause));
    ensure!(answer["code"] == 403 && has_cause, "{method} {path} is not refused with {cause:?}: {answer}");
    Ok(())
}

/// The agent may create this object. So when a copy that names another node is refused, the node is the reason.
fn ensure_accepted(collection: &str, object: &Value) -> Result<()> {
    let answer = as_the_agent("POST", &format!("{collection}?dryRun=All"), Some(object))?;
    ensure!(answer["kind"] == object["kind"], "the agent's own node is refused: {answer}");
    Ok(())
}

fn ensure_pod_is_refused(namespace: &str, pod: &str) -> Result<()> {
    ensure_refused(
        "GET",
        &format!("/api/v1/namespaces/{namespace}/pods/{pod}"),
        None,
        r#"cannot get resource "pods""#,
    )
}

pub fn the_default_token_is_refused_a_pod() -> Result<()> {
    ensure_pod_is_refused("default", "lasting")
}

fn report_of(node: &str) -> Result<Value> {
    let uid = kubectl(&format!("get node {node} --output jsonpath={{.metadata.uid}}"))?;
    Ok(json!({
        "apiVersion": "kleak.dev/v1alpha1",
        "kind": "LeakReport",
        "metadata": {
            "name": format!("of-{node}"), "namespace": "default", "labels": {"kleak.dev/node": node},
            "ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": node, "uid": uid}],
        },
        "report": {"formatVersion": 1, "state": "Open", "updated": "2026-01-02T15:04:05Z", "finding": {"node": node}},
    }))
}

pub fn the_token_is_refused_another_nodes_report() -> Result<()> {
    let cause = "only the LeakReports of its own node";
    // Without labels, so that the DaemonSet leaves it out.
    pods::apply(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": OTHER_NODE}}))?;
    let (own, other) = (report_of(NODE)?, report_of(OTHER_NODE)?);
    ensure_accepted(REPORTS, &own)?;
    for part in ["/report/finding/node", "/metadata/labels", "/metadata/ownerReferences"] {
        let mut forged = own.clone();
        *forged.pointer_mut(part).context(part)? = other.pointer(part).context(part)?.clone();
        ensure_refused("POST", REPORTS, Some(&forged), cause)?;
    }

    pods::apply(&other)?;
    let path = format!("{REPORTS}/of-{OTHER_NODE}");
    let mut taken_over = own;
    taken_over["metadata"]["name"] = other["metadata"]["name"].clone();
    for patch in [json!({"report": {"state": "Cleared"}}), taken_over] {
        ensure_refused("PATCH", &path, Some(&patch), cause)?;
    }
    ensure_refused("DELETE", &path, None, cause)?;
    kubectl(&format!("delete leakreport/of-{OTHER_NODE} node/{OTHER_NODE}")).map(drop)
}

fn event_from(node: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": format!("from-{node}"), "namespace": "default"},
        "involvedObject": {"apiVersion": "v1", "kind": "Node", "name": node},
        "source": {"component": "kleak", "host": node},
        "reportingComponent": "kleak",
        "reportingInstance": node,
    })
}

pub fn the_token_is_refused_the_events_of_another_node_and_of_the_kubelet() -> Result<()> {
    let cause = "only the Events of its own node";
    let (own, other) = (event_from(NODE), event_from(OTHER_NODE));
    ensure_accepted(EVENTS, &own)?;
    for part in ["involvedObject", "source", "reportingInstance"] {
        let mut forged = own.clone();
        forged[part] = other[part].clone();
        ensure_refused("POST", EVENTS, Some(&forged), cause)?;
    }
    let kubelets =
        kubectl("get events --field-selector source=kubelet --output jsonpath={.items[0].metadata.name}")?;
    let patch = json!({"message": "forged", "source": own["source"], "reportingComponent": "kleak"});
    ensure_refused("PATCH", &format!("{EVENTS}/{kubelets}"), Some(&patch), cause)
}

/// With the command in the chart's notes. The chart itself grants only `shop`.
pub fn a_team_lets_the_agents_read_its_own_pods_and_no_others() -> Result<()> {
    ensure_pod_is_refused("default", "lasting")?;
    kubectl(
        "--as team-lead --namespace default create rolebinding kleak --clusterrole kleak:kleak:read-pods \
         --serviceaccount kleak:kleak",
    )?;
    ensure_pod_is_refused("kube-system", &format!("kube-apiserver-{NODE}"))
}

pub fn a_leak_in_a_pod_that_may_not_be_read_says_so_and_nothing_warns() -> Result<()> {
    let explain = format!("kleak explain kube-system/kube-apiserver-{NODE}");
    agent::await_output(&explain, &["kube-apiserver", "not read, nor is the annotation"])?;
    ensure!(!events::about_leaks("kube-system", "source=kleak")?.is_empty(), "it has no Event");
    let log = agent::log()?;
    ensure!(!log.contains("forbids"), "the agent complains:\n{log}");
    Ok(())
}
