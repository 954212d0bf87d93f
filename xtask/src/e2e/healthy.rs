//! Before anything but the pod `lasting` leaks: silence, and the right names.

use std::{
    fs,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde_json::json;

use super::{
    agent, pods, prometheus,
    timing::{PATIENCE, WINDOW},
};
use crate::{
    cluster::{NODE, NODE_IP, kubectl},
    shell::eventually,
};

/// Runs for the two windows within which a leak must be reported. The probes go on to the end of the test.
pub fn a_sound_cluster_with_probes_and_kubectl_exec_has_no_leak() -> Result<()> {
    // The kubelet reads only the start of a page this large, and so resets the connection.
    let mut web =
        pods::pod("web", "head -c 65536 /dev/zero >/dev/shm/page; exec httpd -f -p 8080 -h /dev/shm");
    let container = &mut web["spec"]["containers"][0];
    container["readinessProbe"] = json!({"httpGet": {"port": 8080, "path": "/page"}, "periodSeconds": 1});
    container["livenessProbe"] =
        json!({"tcpSocket": {"port": 8080}, "periodSeconds": 1, "failureThreshold": 60});
    pods::start(&web)?;

    let start = Instant::now();
    let mut execs = 0;
    while start.elapsed() < 2 * WINDOW {
        ensure!(kubectl("exec web -- echo hello")? == "hello\n");
        execs += 1;
        std::thread::sleep(Duration::from_millis(100));
    }
    prometheus::await_true(&format!(
        r#"sum(kleak_connections_opened_total{{process="kubectl", destination="apiserver"}}) >= {execs}"#
    ))?;
    for finding in agent::findings()?.iter().filter(|finding| finding["pod"] != "lasting") {
        ensure!(finding["class"] != "leak" && finding["process"] != "kubectl", "false alarm: {finding}");
    }
    prometheus::ensure_empty(
        r#"max_over_time(ALERTS{alertstate="firing", alertname!="KleakConnectionTrouble", workload!="lasting"}[1h])"#,
    )
}

pub fn static_pods_host_networks_host_processes_and_services_are_named() -> Result<()> {
    pods::serve("database", "10.96.0.50")?;
    let script = pods::holder("10.96.0.50", 80);
    fs::write("/etc/kubernetes/manifests/static.json", pods::pod("static", &script).to_string())?;
    let mut on_host_network = pods::pod("host-network", &script);
    on_host_network["spec"]["hostNetwork"] = true.into();
    pods::start(&on_host_network)?;

    let client = r#"namespace="default", container="app", process="nc", destination="default/database:80""#;
    for labels in [
        format!(r#"pod="static-{NODE}", {client}"#),
        format!(r#"pod="host-network", {client}"#),
        // These three dial loopback, the endpoint and the ClusterIP.
        r#"process="kube-apiserver", destination="apiserver""#.to_owned(),
        r#"process="kubelet", namespace="", pod="", container="", destination="apiserver""#.to_owned(),
        r#"process="kleak", namespace="kleak", destination="apiserver""#.to_owned(),
        format!(r#"namespace="kube-system", pod="kube-apiserver-{NODE}", destination=":6443""#),
    ] {
        prometheus::await_true(&format!(
            r#"kleak_sockets{{{labels}, node="{NODE}", state="established"}} > 0"#
        ))?;
    }
    prometheus::ensure_empty(r#"kleak_sockets{destination=~".+:6443|10.96.0.1:443"}"#)
}

pub fn a_deleted_pods_series_go() -> Result<()> {
    pods::start(&pods::pod("brief", &pods::holder(NODE_IP, 10250)))?;
    prometheus::await_true(r#"kleak_sockets{pod="brief", destination="kubelet"}"#)?;
    pods::delete("brief")?;
    eventually(PATIENCE, || prometheus::ensure_empty(r#"{__name__=~"kleak_.*", pod="brief"}"#))
}
