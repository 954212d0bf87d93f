//! One bug in every replica of a Deployment, as its team meets it: the alert, muting, the fix, and the post-mortem.

use std::{
    fs,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{
    pods, prometheus,
    timing::{PATIENCE, WINDOW},
};
use crate::{
    cluster::{NODE, NODE_IP, kubectl},
    shell::{Run, eventually},
};

/// The ClusterIP of the Service `default/catalog`, which answers each request and hangs up.
pub const CATALOG: &str = "10.96.0.60";
pub const REPLICAS: usize = 6;
const LEAKY_IMAGE: &str = "localhost/checkout:1.0";
const FIXED_IMAGE: &str = "localhost/checkout:1.1";

pub fn a_server_is_ready_for_the_shop() -> Result<()> {
    pods::serve_with("catalog", CATALOG, "exec httpd -f -p 8080 -h /dev/shm")
}

fn roll_out(image: &str, ending: &str) -> Result<()> {
    Command::new("ctr")
        .args(["--namespace", "k8s.io", "images", "tag", "localhost/toolbox:1", image])
        .read()?;
    let mut pod = pods::pod("checkout", &pods::fetcher(CATALOG, 80, Duration::from_millis(400), ending));
    pod["spec"]["containers"][0]["image"] = image.into();
    pods::roll_out("shop", &pod, REPLICAS)
}

fn replicas() -> Result<Vec<String>> {
    let names = kubectl("--namespace shop get pods --output jsonpath={.items[*].metadata.name}")?;
    Ok(names.split_whitespace().map(String::from).collect())
}

pub fn six_leaking_replicas_give_one_alert_with_the_deployment_and_the_image() -> Result<()> {
    roll_out(LEAKY_IMAGE, "keep")?;
    let named = format!("{REPLICAS} pods of Deployment shop/checkout ({LEAKY_IMAGE})");
    let alert = eventually(PATIENCE, || {
        let mut alerts = prometheus::firing()?;
        alerts.retain(|alert| alert.to_string().contains("checkout"));
        let [alert] = alerts.try_into().ok().context("not one alert about checkout")?;
        ensure!(alert["annotations"].to_string().contains(&named), "{alert} lacks {named:?}");
        Ok(alert)
    })?;
    let labels = json!({
        "alertname": "KleakConnectionLeak", "severity": "warning", "namespace": "shop", "workload": "checkout",
    });
    ensure!(alert["labels"] == labels, "the wrong labels: {alert}");
    println!("        {}", alert["annotations"]["description"].as_str().unwrap_or_default().trim());

    eventually(PATIENCE, || {
        let table = kubectl("get leak --all-namespaces")?;
        ensure!(table.lines().all(|row| row.chars().count() <= 160), "the table is too wide:\n{table}");
        let chosen =
            "get leak -A -o name --field-selector report.state=Open,report.finding.workload=checkout";
        ensure!(kubectl(chosen)?.lines().count() == REPLICAS, "the selector does not pick the replicas");
        ensure!(
            table.lines().filter(|row| row.starts_with("shop ") && row.contains("Open")).count() == REPLICAS,
            "not a report for each replica:\n{table}"
        );
        Ok(())
    })
}

pub fn an_annotation_mutes_one_replica_within_a_window() -> Result<()> {
    let replicas = replicas()?;
    kubectl(&format!(
        "--namespace shop annotate pod {} kleak.dev/ignore=destination=default/catalog:80",
        replicas[0]
    ))?;
    let start = Instant::now();
    prometheus::await_true(r#"sum(kleak_muted_findings{namespace="shop"}) == 1"#)?;
    let delay = start.elapsed();
    ensure!(delay <= WINDOW, "muted only after {delay:?}");
    println!("        muted after {delay:.1?}");
    // The rollout ends the muted pod at once, and the dashboard has no other to show.
    let earlier = format!("kleak_muted_findings offset {}", prometheus::DASHBOARD_STEP);
    prometheus::await_true(&format!("kleak_muted_findings and {earlier}"))?;
    prometheus::ensure_empty(&format!(r#"kleak_finding{{pod="{}"}} == 1"#, replicas[0]))?;
    prometheus::await_true(&format!(r#"sum(kleak_finding{{namespace="shop"}}) == {}"#, REPLICAS - 1))
}

pub fn a_fixed_rollout_clears_the_alert() -> Result<()> {
    let alerts = r#"ALERTS{namespace="shop"}"#;
    ensure!(prometheus::query(alerts)?.len() == 1, "the alert is not firing before the fix");
    roll_out(FIXED_IMAGE, "close")?;
    eventually(PATIENCE, || prometheus::ensure_empty(alerts))?;
    // It is silent although the new replicas are at work.
    prometheus::await_true(&format!(
        r#"count(kleak_connections_opened_total{{namespace="shop", destination="default/catalog:80"}} >= 50) == {REPLICAS}"#
    ))?;
    prometheus::ensure_empty(r#"kleak_finding{namespace="shop"} == 1"#)?;

    // The value of this series is the time at which the alert became active.
    let ever = r#"changes(ALERTS_FOR_STATE{namespace="shop"}[1h])"#;
    ensure!(
        prometheus::query(ever)?.len() == 1 && prometheus::sum(ever)? == 0.0,
        "through the upgrade and the rollout, the shop had more than one alert: {}",
        Value::from(prometheus::query(ever)?)
    );
    Ok(())
}

/// Runs kubectl with only the token of the account that setup.yaml binds to `view` in `shop`.
fn as_the_team() -> Result<impl Fn(&str) -> Result<String>> {
    let cluster = json!({
        "server": format!("https://{NODE_IP}:6443"), "certificate-authority": "/etc/kubernetes/pki/ca.crt",
    });
    let token = kubectl("--namespace shop create token on-call")?;
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "on-call", "user": {"token": token.trim()}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "on-call", "namespace": "shop"}}],
        "current-context": "test",
    });
    let file = "/run/on-call.conf";
    fs::write(file, kubeconfig.to_string())?;
    Ok(move |arguments: &str| {
        Command::new("kubectl").args(arguments.split_whitespace()).env("KUBECONFIG", file).read()
    })
}

pub fn view_reads_a_deleted_pods_explanation_and_nothing_of_another_namespace() -> Result<()> {
    let team = as_the_team()?;
    // The replica that was muted has kept its report.
    eventually(PATIENCE, || {
        let listed: Value = serde_json::from_str(&team("kleak findings --all -o json")?)?;
        let findings = listed["findings"].as_array().context("no findings")?;
        ensure!(
            findings.len() == REPLICAS
                && findings.iter().any(|finding| finding["muted"] == true)
                && findings.iter().all(|finding| finding["namespace"] == "shop"),
            "the team sees {listed}"
        );
        Ok(())
    })?;
    let pod = team("get leakreports --output jsonpath={.items[0].report.finding.pod}")?;
    ensure!(!replicas()?.contains(&pod), "{pod} still exists");
    eventually(PATIENCE, || {
        let text = team(&format!("kleak explain {pod}"))?;
        for part in ["Cleared", "close_wait", "default/catalog:80", LEAKY_IMAGE] {
            ensure!(text.contains(part), "the explanation of {pod} lacks {part}:\n{text}");
        }
        Ok(())
    })?;
    let explanation: Value = serde_json::from_str(&team(&format!("kleak explain po/{pod} -o json"))?)?;
    ensure!(explanation["findings"][0]["workload"] == "checkout", "a wrong explanation: {explanation}");
    // The Deployment's pods are fresh ones by now.
    let others = format!("Findings in {} other pods of this workload", REPLICAS - 1);
    for (format, part) in [("table", "LeakReport shop/checkout-"), ("html", "</html>")] {
        let text = team(&format!("kleak explain deploy/checkout -o {format}"))?;
        ensure!(
            [part, &others, LEAKY_IMAGE].iter().all(|it| text.contains(it)),
            "a wrong explanation:\n{text}"
        );
    }

    // An administrator gets an answer to each of these.
    for question in [
        "get leakreports --all-namespaces".to_owned(),
        "kleak findings --all --all-namespaces".to_owned(),
        "kleak findings --all --reports --namespace kube-system".to_owned(),
        format!("kleak explain kube-system/kube-apiserver-{NODE}"),
    ] {
        ensure!(
            kubectl(&question)?.contains("kube-apiserver"),
            "`{question}` does not show the API server's leak"
        );
        let refusal = team(&question).err().with_context(|| format!("the team may `{question}`"))?;
        ensure!(refusal.to_string().contains("forbidden"), "`{question}` does not say why: {refusal}");
    }
    Ok(())
}
