//! What the chart allows the agents, and who may reach them. `cargo xtask e2e` tries the rights on a real API server.

use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::render::{has, lacks, template, with_values};
use crate::deploy::paths::{chart, helm};

pub fn check() -> Result<()> {
    only_the_named_namespaces_get_a_binding_to_read_pods()?;
    the_admission_policy_comes_wherever_the_cluster_has_its_api()?;
    the_metrics_are_open_to_namespaces_by_name_unless_peers_are_given()
}

fn one_file(file: &str, values: &Value) -> Result<String> {
    let mut helm = Command::new(helm()?);
    helm.args(["template", "--namespace", "ops", "kleak", "--show-only", &format!("templates/{file}")]);
    with_values(helm.arg(chart()), values)
}

fn only_the_named_namespaces_get_a_binding_to_read_pods() -> Result<()> {
    lacks(&one_file("rbac.yaml", &json!({}))?, &["pods"])?;
    for (namespaces, expected) in
        [(json!([]), [0, 0]), (json!(["shop", "007", "shop"]), [2, 0]), (json!(["shop", "*"]), [0, 1])]
    {
        let manifest = one_file("readpods.yaml", &json!({"agent": {"readPods": namespaces}}))?;
        has(&manifest, &["name: \"ops:kleak:read-pods\"", "resources: [pods]\n    verbs: [get]\n"])?;
        let bindings =
            ["kind: RoleBinding", "kind: ClusterRoleBinding"].map(|kind| manifest.matches(kind).count());
        ensure!(bindings == expected, "for {namespaces}, the chart gave:\n{manifest}");
    }
    Ok(())
}

fn the_admission_policy_comes_wherever_the_cluster_has_its_api() -> Result<()> {
    for (version, expected) in [("1.29.9", false), ("1.30.0-eks-1", true)] {
        let mut helm = Command::new(helm()?);
        let manifest =
            with_values(helm.args(["template", "--kube-version", version]).arg(chart()), &json!({}))?;
        ensure!(
            manifest.contains("ValidatingAdmissionPolicy") == expected,
            "for {version}, the chart gave:\n{manifest}"
        );
    }
    lacks(&template(&json!({"admissionPolicy": {"enabled": false}}))?, &["ValidatingAdmissionPolicy"])
}

fn the_metrics_are_open_to_namespaces_by_name_unless_peers_are_given() -> Result<()> {
    let policy = |values: Value| one_file("networkpolicy.yaml", &json!({"networkPolicy": values}));
    let usual = policy(json!({}))?;
    has(&usual, &["key: kubernetes.io/metadata.name", "- ops\n", "- monitoring\n"])?;
    ensure!(usual.matches("podSelector").count() == 1, "a pod's labels admit it:\n{usual}");
    let given = policy(json!({"from": [{"ipBlock": {"cidr": "10.1.0.0/16"}}]}))?;
    has(&given, &["cidr: 10.1.0.0/16"])?;
    lacks(&given, &["namespaceSelector"])?;
    lacks(&policy(json!({"from": []}))?, &["ingress:"])
}
