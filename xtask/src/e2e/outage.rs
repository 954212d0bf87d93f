//! kleak is needed most when the API server is gone.

use std::{fs, time::Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use serde_json::Value;

use super::{agent, events, install, pods, prometheus, timing::PATIENCE};
use crate::{
    cluster::{APISERVER_MANIFEST, NODE, NODE_IP, kubectl},
    shell::eventually,
};

pub fn the_agent_works_through_an_outage_of_the_api_server() -> Result<()> {
    let readiness = format!("http://{}:9747/readyz", agent::field("status.podIP")?);
    let pod = agent::field("metadata.uid")?;
    let manifest = fs::read(APISERVER_MANIFEST)?;
    let began = Instant::now();
    fs::remove_file(APISERVER_MANIFEST)?;
    eventually(PATIENCE, || {
        ensure!(agent::process("kube-apiserver", "").is_err(), "the API server still runs");
        Ok(())
    })?;

    // The API server has never heard of this pod.
    let script =
        format!("({}) & while true; do nc {NODE_IP} 6443; sleep 0.05; done", pods::holder("10.96.0.50", 80));
    let file = "/etc/kubernetes/manifests/impatient.json";
    fs::write(file, pods::pod("impatient", &script).to_string())?;
    let leaker = "/etc/kubernetes/manifests/leaker.json";
    fs::write(leaker, events::quick_leak("leaker").to_string())?;
    let impatient = format!(r#"namespace="default", pod="impatient-{NODE}""#);
    prometheus::await_true(&format!(
        r#"kleak_sockets{{{impatient}, destination="default/database:80"}} == 1"#
    ))?;
    for client in [&impatient, r#"process="kubelet""#] {
        prometheus::await_true(&format!(
            r#"kleak_resets_received_total{{{client}, destination="apiserver", outcome="refused"}} >= 10"#
        ))?;
    }
    prometheus::await_alert("KleakApiServerResetStorm", r#"destination="apiserver""#)?;
    ureq::get(&readiness).call()?;
    let log = agent::log()?;
    ensure!(log.matches("API server is unavailable").count() == 1, "not one line about the outage:\n{log}");
    let retries = prometheus::sum(r#"kleak_resets_received_total{process="kleak", outcome="refused"}"#)?;
    // Two watches and the calls for pods, reports and Events each wait at least 1, 2, 4, 8, 16 and then 30 seconds.
    // So each of the five makes five tries, and then one in every half minute.
    let outage = began.elapsed();
    let most = 5.0 * (5.0 + (outage.as_secs_f64() / 30.0).max(1.0));
    ensure!(retries < most, "the agent tried {retries} times in {outage:.0?}");
    a_leak_is_found_and_outlasts_a_crash()?;

    fs::remove_file(file)?;
    fs::write(APISERVER_MANIFEST, manifest)?;
    eventually(PATIENCE, || kubectl("get --raw /readyz"))?;
    pods::serve("newcomer", "10.96.0.51")?;
    eventually(PATIENCE, || {
        ensure!(agent::log()?.contains("API server is available again"), "the agent has not come back");
        Ok(())
    })?;
    pods::start(&pods::pod("latecomer", &pods::holder("10.96.0.51", 80)))?;
    prometheus::await_true(r#"kleak_sockets{pod="latecomer", destination="default/newcomer:80"} == 1"#)?;
    agent::await_output("get leakreports", &["leaker"])?;
    fs::remove_file(leaker)?;
    eventually(PATIENCE, || {
        let restarts = agent::field("status.containerStatuses[0].restartCount")?;
        ensure!(agent::field("metadata.uid")? == pod && restarts == "1", "{restarts} restarts, for one kill");
        Ok(())
    })
}

/// The kubelet restarts a container without the API server.
fn a_leak_is_found_and_outlasts_a_crash() -> Result<()> {
    let pod = format!("leaker-{NODE}");
    prometheus::await_true(&format!(
        r#"kleak_finding{{pod="{pod}", class="leak"}} == 1 and on (pod) kleak_workload_info{{workload!=""}}"#
    ))?;
    let since = || -> Result<Value> {
        let findings = agent::findings_on_the_node()?;
        let leak = findings.iter().find(|it| it["pod"] == pod && it["class"] == "leak");
        Ok(leak.context("the leak has no finding")?["since"].clone())
    };
    let before = since()?;

    // A save that is under way may be of a moment before the finding, so wait for the one after it.
    let saved = || fs::metadata(install::STATE)?.modified();
    for _ in 0..2 {
        let last = saved()?;
        eventually(PATIENCE, || {
            ensure!(saved()? > last, "the state is not being saved");
            Ok(())
        })?;
    }
    let killed = agent::process("kleak", "agent")?;
    agent::signal(&killed, Signal::KILL)?;
    let after = eventually(PATIENCE, || {
        ensure!(agent::process("kleak", "agent")? != killed, "the agent is still there");
        since()
    })?;
    ensure!(after == before, "the finding was open since {before}, and now since {after}");
    Ok(())
}
