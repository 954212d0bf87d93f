//! The two ways to install kleak, and what the agent is then allowed.

use std::{fs, path::Path, process::Command};

use anyhow::{Result, ensure};

use super::{
    agent, prometheus,
    timing::{PATIENCE, WINDOW},
};
use crate::{
    cluster::{NODE, kubectl},
    deploy,
    shell::{Run, eventually, root},
};

const PERFMON: u32 = 38;
const BPF: u32 = 39;

/// Where the chart's defaults put the state of this release.
pub const STATE: &str = "/var/lib/kleak/kleak_kleak/state";

pub fn helm_upgrade(chart: &Path) -> Command {
    let mut helm = Command::new("helm");
    helm.args(["upgrade", "--install", "--namespace", "kleak", "kleak"]).arg(chart);
    helm
}

/// Upgrades the release, with every optional object, the right to read the pods of `shop`, and these further values.
pub fn chart(values: &str) -> Result<()> {
    with_every_object(&deploy::chart(), &format!("agent.readPods[0]=shop,{values}"))
}

pub fn with_every_object(chart: &Path, values: &str) -> Result<()> {
    helm_upgrade(chart)
        .args(["--set", "podMonitor.enabled=true,podMonitor.interval=500ms,prometheusRule.enabled=true"])
        .args(["--set", "dashboard.enabled=true"])
        .args(["--set", &format!("agent.window={}s,{values}", WINDOW.as_secs())])
        .read()?;
    agent::await_rollout()
}

/// Fails unless the running agent has `CAP_BPF`, `CAP_PERFMON`, those numbered in `more`, and no other.
pub fn ensure_capabilities(more: &[u32]) -> Result<()> {
    let mask: u64 = [BPF, PERFMON].iter().chain(more).map(|bit| 1 << bit).sum();
    let status = fs::read_to_string(agent::process("kleak", "agent")?.join("status"))?;
    for line in
        [&format!("CapEff:\t{mask:016x}"), &format!("CapBnd:\t{mask:016x}"), "NoNewPrivs:\t1", "Seccomp:\t2"]
    {
        ensure!(status.contains(line), "the agent's status lacks {line}:\n{status}");
    }
    Ok(())
}

pub fn the_plain_manifest_gives_a_ready_agent() -> Result<()> {
    Command::new("kubectl").args(["apply", "--filename"]).arg(root().join("deploy/kleak.yaml")).read()?;
    agent::await_rollout()?;
    agent::await_output("kleak findings", &["No findings on 1 of 1 nodes."])?;
    kubectl(
        "--namespace kleak delete daemonsets,serviceaccounts,clusterroles,clusterrolebindings,crds,networkpolicies,\
         validatingadmissionpolicies,validatingadmissionpolicybindings --selector app.kubernetes.io/name=kleak \
         --cascade=foreground",
    )?;
    // The last release is installed next, and could not read the state of this one.
    Ok(fs::remove_file(STATE)?)
}

pub fn the_chart_gives_a_confined_agent_that_prometheus_scrapes() -> Result<()> {
    chart("agent.logLevel=info")?;
    prometheus::start()?;
    ensure_capabilities(&[])?;
    let files = agent::process("kleak", "agent")?.join("root");
    ensure!(fs::write(files.join("written"), "").is_err(), "the agent's root is writable");
    ensure!(fs::write(files.join("var/log/containers/written"), "").is_err(), "the links are writable");
    ensure!(!files.join("var/log/pods").exists(), "the agent can reach the logs");
    prometheus::await_true(&format!(r#"up{{job="kleak", node="{NODE}"}} == 1"#))
}

pub fn reports_go_with_their_node() -> Result<()> {
    let reports = || kubectl("get leakreports --all-namespaces --output name");
    ensure!(!reports()?.is_empty(), "there is no report to begin with");
    kubectl(&format!("delete node {NODE}"))?;
    eventually(PATIENCE, || {
        let left = reports()?;
        ensure!(left.is_empty(), "left behind:\n{left}");
        Ok(())
    })
}

pub fn the_least_permissions_suffice_and_none_are_survived() -> Result<()> {
    let has_named_the_endpoint = || {
        let start = prometheus::sum("vector(time())")?;
        prometheus::await_true(&format!("kleak_last_census_timestamp_seconds > {start}"))?;
        prometheus::await_true(r#"kleak_sockets{process="kubelet", destination="apiserver"} > 0"#)
    };
    chart("agent.serviceNames=false,agent.events=false,agent.reports=false")?;
    ensure!(kubectl("auth can-i list services --as system:serviceaccount:kleak:kleak").is_err());
    has_named_the_endpoint()?;
    let log = agent::log()?;
    ensure!(!log.contains("forbids"), "the agent asked for too much:\n{log}");

    kubectl("delete clusterrolebinding kleak:kleak")?;
    kubectl("--namespace kleak rollout restart daemonset/kleak")?;
    agent::await_rollout()?;
    eventually(PATIENCE, || {
        let log = agent::log()?;
        let watches = log.lines().filter(|line| line.contains("forbids"));
        ensure!(watches.count() == 2, "not one line for each of the two watches:\n{log}");
        Ok(())
    })
}
