//! Three real leaks, in the releases that had them, each beside a sound twin, and one that others only relay.

use std::{
    process::Command,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{
    agent, pods, prometheus,
    timing::{PATIENCE, WINDOW},
};
use crate::{
    cluster::{NODE, kubectl},
    shell::{Run, eventually},
};

pub fn the_old_informer_doubles_and_the_fixed_one_does_not() -> Result<()> {
    for (name, release) in [("fixed-informer", "1.4.0"), ("old-informer", "0.12.0")] {
        // The limit also keeps the leak from taking the machine.
        let script = format!(
            "ulimit -n 1024; exec node /programs/informer.cjs /clients/node_modules/client-{release}"
        );
        pods::apply(&pods::pod(name, &script))?;
    }
    let labels = r#"namespace="default", workload="old-informer""#;
    agent::await_finding(&json!({
        "kind": "doubling", "class": "leak", "node": NODE, "namespace": "default", "pod": "old-informer",
        "container": "app", "process": "node", "direction": "outbound", "destination": "apiserver",
    }))?;
    for alert in ["KleakConnectionsDoubling", "KleakDescriptorExhaustionNear"] {
        prometheus::await_alert(alert, labels)?;
    }
    agent::await_output(
        "describe pod old-informer",
        &["Warning", "ConnectionLeak", "doubling in process node"],
    )?;
    agent::await_output("kleak findings", &[NODE, "old-informer", "doubling"])?;
    agent::await_output("kleak explain old-informer", &["doubling", "apiserver"])?;
    let events =
        kubectl("get events --field-selector involvedObject.name=old-informer,source=kleak --no-headers")?;
    ensure!(events.matches("doubling in process").count() == 1, "not one Event:\n{events}");

    pods::delete("old-informer")?;
    agent::await_output("kleak explain default/old-informer", &["doubling", "apiserver"])?;

    // The fixed informer has also seen its watches expire, and has raised no alert.
    prometheus::await_true(
        r#"kleak_connections_opened_total{pod="fixed-informer", destination="apiserver"} >= 5"#,
    )?;
    prometheus::ensure_empty(r#"max_over_time(ALERTS{workload="fixed-informer"}[1h])"#)
}

/// A pod that runs `exec` without a pause, on spdystream 0.2.0.
pub fn spdy_pod(name: &str) -> Value {
    pods::pod(name, "exec /programs/kubeexec default web")
}

pub fn spdystream_writes_after_fin() -> Result<()> {
    pods::start(&pods::pod(
        "python",
        "PYTHONPATH=/clients/python exec python3 /programs/exec_loop.py default web 0.2",
    ))?;
    pods::start(&spdy_pod("spdy"))?;
    agent::await_finding(
        &json!({"kind": "write_after_fin", "class": "symptom", "pod": "spdy", "destination": "apiserver"}),
    )?;
    prometheus::await_alert("KleakConnectionTrouble", r#"destination="apiserver""#)?;
    prometheus::await_true(
        r#"kleak_connections_opened_total{pod="python", destination="apiserver"} >= 100"#,
    )?;
    for pod in ["spdy", "python"] {
        let count =
            |metric, labels| prometheus::sum(&format!(r#"kleak_{metric}_total{{pod="{pod}", {labels}}}"#));
        println!(
            "        {pod}: {} connections, {} resets, {} with a write after FIN, {} with a broken pipe",
            count("connections_opened", "")?,
            count("resets_received", "")? + count("resets_sent", "")?,
            count("writes_after_fin", "")?,
            count("writes_after_fin", r#"outcome="broken_pipe""#)?,
        );
    }
    pods::delete("spdy python")
}

/// The finding about the client that keeps its `exec` handles.
fn exec_handles_leak() -> Value {
    json!({"class": "leak", "pod": "exec-handles", "direction": "outbound", "destination": "apiserver"})
}

/// Each handle holds one connection in the client, and one in and one out in both the API server and the kubelet.
pub fn kept_exec_handles_are_the_clients_leak_and_not_the_relays() -> Result<()> {
    const HANDLES_PER_WINDOW: f64 = 40.0;
    let period = WINDOW.as_secs_f64() / HANDLES_PER_WINDOW;
    let script = format!(
        "PYTHONPATH=/clients/python exec python3 /programs/exec_handles.py default web {period} keep"
    );
    pods::start(&pods::pod("exec-handles", &script))?;
    let finding = agent::await_finding(&exec_handles_leak())?;
    its_report_names_no_pod_of_another_namespace(&finding)?;

    // The relays grow as fast as the client does, so a finding against one would open at about the same time.
    std::thread::sleep(WINDOW / 2);
    let relayed = r#"sum(kleak_sockets{process="kube-apiserver", destination="kubelet"})"#;
    prometheus::await_true(&format!("{relayed} >= {HANDLES_PER_WINDOW}"))?;
    pods::delete("exec-handles")?;
    prometheus::await_true(&format!("({relayed} or vector(0)) < 10"))?;
    for finding in agent::findings()? {
        let is_relay = finding["process"] == "kube-apiserver" || finding["process"] == "kubelet";
        ensure!(!is_relay || finding["class"] != "leak", "a relay is blamed: {finding}");
    }
    Ok(())
}

/// The agent knows who holds the other end, which is the API server's pod.
fn its_report_names_no_pod_of_another_namespace(finding: &Value) -> Result<()> {
    ensure!(
        finding.to_string().contains("kube-apiserver"),
        "the finding does not name the other end: {finding}"
    );
    let report = eventually(PATIENCE, || {
        let names = kubectl("get leakreports --output name")?;
        let name = names.lines().find(|name| name.contains("exec-handles")).context("no report")?;
        kubectl(&format!("get {name} --output json"))
    })?;
    ensure!(
        !report.contains("kube-apiserver") && !report.contains("kube-system"),
        "the report names it: {report}"
    );
    Ok(())
}

/// The API server's finding about the connections that it keeps.
fn api_server_leak() -> Value {
    json!({
        "class": "leak", "namespace": "kube-system", "pod": format!("kube-apiserver-{NODE}"),
        "process": "kube-apiserver", "direction": "outbound", "destination": "kubelet",
    })
}

pub fn failed_execs_make_the_api_server_leak() -> Result<()> {
    pods::start_stuck()?;
    let found = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !found.load(Ordering::Relaxed) && kubectl("exec stuck -- echo").is_err() {
                std::thread::sleep(Duration::from_millis(200));
            }
        });
        let finding = agent::await_finding(&api_server_leak());
        found.store(true, Ordering::Relaxed);
        finding
    })?;
    // A static pod's Events are looked up by the hash of its manifest, not by its mirror's uid.
    agent::await_output(
        &format!("--namespace kube-system describe pod kube-apiserver-{NODE}"),
        &["ConnectionLeak"],
    )
}

pub fn nothing_else_has_a_finding() -> Result<()> {
    let expected = [
        json!({"pod": "old-informer"}),
        json!({"class": "leak", "namespace": "shop", "workload": "checkout"}),
        json!({"pod": "lasting"}),
        exec_handles_leak(),
        api_server_leak(),
        json!({"class": "symptom", "pod": "spdy"}),
        // The other ends of those connections.
        json!({"class": "symptom", "process": "kube-apiserver"}),
        json!({"class": "symptom", "process": "kubelet"}),
        json!({"class": "symptom", "process": "containerd"}),
    ];
    for finding in agent::findings()? {
        ensure!(expected.iter().any(|pattern| agent::matches(&finding, pattern)), "false alarm: {finding}");
    }
    Ok(())
}

/// The kubelet gives up on each leaked connection, and about three minutes after the exec the kernel does too.
pub fn descriptors_are_counted_after_ss_has_lost_them() -> Result<()> {
    let leaked = r#"process="kube-apiserver", destination="kubelet""#;
    eventually(2 * PATIENCE, || {
        let dead = prometheus::sum(&format!(r#"kleak_sockets{{{leaked}, state="dead"}}"#))?;
        let server = agent::process("kube-apiserver", "")?;
        let links =
            std::fs::read_dir(server.join("fd"))?.flatten().flat_map(|entry| entry.path().read_link());
        let inodes: Vec<_> = links
            .filter_map(|link| {
                Some(link.to_str()?.strip_prefix("socket:[")?.trim_end_matches(']').to_owned())
            })
            .collect();
        let listed = Command::new("ss").args(["--tcp", "--all", "--numeric", "--extended"]).read()?;
        let lost = inodes.iter().filter(|inode| !listed.contains(&format!(" ino:{inode} "))).count() as f64;
        ensure!(
            dead >= 10.0 && (dead - lost).abs() < 0.5,
            "kleak counts {dead} dead descriptors, and ss misses {lost}"
        );
        println!("        kube-apiserver holds {dead} descriptors that ss does not list");
        Ok(())
    })
}
