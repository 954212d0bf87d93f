//! kleak is needed most when the API server is gone.

use std::fs;

use anyhow::{Result, ensure};

use super::{PATIENCE, agent, pods, prometheus};
use crate::{
    cluster::{APISERVER_MANIFEST, NODE, NODE_IP, kubectl},
    shell::eventually,
};

pub fn the_agent_works_through_an_outage_of_the_api_server() -> Result<()> {
    let readiness = format!("http://{}:9747/readyz", agent::field("status.podIP")?);
    let pod = agent::field("metadata.uid")?;
    let manifest = fs::read(APISERVER_MANIFEST)?;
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
    // Two watches that wait 1, 2, 4, 8, 16 and then 30 seconds at least, and one try for each Event.
    let retries = prometheus::sum(r#"kleak_resets_received_total{process="kleak", outcome="refused"}"#)?;
    ensure!(retries < 30.0, "the agent knocked {retries} times");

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
    ensure!(
        agent::field("metadata.uid")? == pod
            && agent::field("status.containerStatuses[0].restartCount")? == "0"
    );
    Ok(())
}
