//! Reading goroutines from a pod: of another user's container, and of a host process.

use std::fs;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::{agent, install, leaks, pods, prometheus, timing::PATIENCE};
use crate::{
    cluster::{NODE, kubectl},
    shell::eventually,
};

const SYS_PTRACE: u32 = 19;

/// The two counts are seconds apart on a process at work.
const TOLERANCE: f64 = 0.03;

pub fn the_chart_adds_one_capability_for_goroutines() -> Result<()> {
    install::chart("agent.goroutines=true,agent.stacks=true")?;
    install::ensure_capabilities(&[SYS_PTRACE])
}

/// In a whole run, the case of the upgrade has already turned that on.
pub fn the_agent_reads_goroutines() -> Result<()> {
    if agent::field("spec.containers[0].env")?.contains("KLEAK_GOROUTINES") {
        return Ok(());
    }
    the_chart_adds_one_capability_for_goroutines()
}

pub fn counts_agree_with_the_api_servers_and_the_kubelets_own() -> Result<()> {
    let kubelet = format!("/api/v1/nodes/{NODE}/proxy/metrics");
    for (process, path) in [("kube-apiserver", "/metrics"), ("kubelet", &kubelet)] {
        eventually(PATIENCE, || {
            let metrics = kubectl(&format!("get --raw {path}"))?;
            let own = metrics.lines().find_map(|line| line.strip_prefix("go_goroutines "));
            let own: f64 = own.context("no go_goroutines")?.parse()?;
            let read = prometheus::sum(&format!(r#"kleak_goroutines{{process="{process}"}}"#))?;
            ensure!(
                (read - own).abs() <= own * TOLERANCE,
                "{process} has {own} goroutines, and kleak says {read}"
            );
            println!("        {process}: go_goroutines {own}, kleak_goroutines {read}");
            Ok(())
        })?;
    }
    Ok(())
}

pub fn spdystreams_stranded_goroutines_are_found() -> Result<()> {
    pods::start(&leaks::spdy_pod("spdy-goroutines"))?;
    let finding = agent::await_finding(&json!({"kind": "goroutines", "pod": "spdy-goroutines"}))?;
    let creator = finding["evidence"]["groups"][0]["created_by"].as_str().unwrap_or_default();
    ensure!(creator.ends_with("spdystream.(*Connection).Close"), "the wrong function: {finding}");
    prometheus::await_alert("KleakGoroutineLeak", r#"workload="spdy-goroutines""#)?;
    agent::await_output("describe pod spdy-goroutines", &["GoroutineLeak"])?;
    // The dashboard's queries are tried later, and the finding ends with its pod. It must last for two of their steps.
    let step = prometheus::DASHBOARD_STEP;
    prometheus::await_true(&format!(
        r#"count_over_time(kleak_finding{{kind="goroutines"}}[1m:{step}]) > 1"#
    ))?;
    pods::delete("spdy-goroutines")
}

pub fn forgotten_watches_are_named_by_their_line_and_their_resource() -> Result<()> {
    let source = include_str!("../../go/src/watches/main.go");
    let line = 1 + source.lines().position(|it| it.ends_with("// site: pods")).context("no site")?;
    pods::start(&pods::pod("watcher", "exec /programs/watches 500ms"))?;
    let pattern = json!({"kind": "goroutines", "pod": "watcher"});
    agent::await_finding(&pattern)?;
    let finding = eventually(PATIENCE, || {
        let finding = agent::findings_on_the_node()?.into_iter().find(|it| agent::matches(it, &pattern));
        finding.filter(|it| it["evidence"]["origins"].is_array()).context("it has no origin")
    })?;
    println!("        {}", finding["summary"].as_str().unwrap_or_default());
    let origin = json!({"function": "main.auditPods", "line": line, "streams": "watches of pods"});
    let evidence = &finding["evidence"];
    ensure!(
        agent::matches(&evidence["origins"][0], &origin)
            && evidence["streams"][0]["destination"] == "apiserver",
        "the wrong origin or destination: {finding}"
    );
    pods::delete("watcher")
}

pub fn the_agent_stayed_within_its_memory_limit() -> Result<()> {
    ensure!(agent::field("spec.containers[0].resources.limits.memory")? == "128Mi");
    let restarts = agent::field("status.containerStatuses[0].restartCount")?;
    ensure!(restarts == "0", "the agent was restarted {restarts} times");
    let status = fs::read_to_string(agent::process("kleak", "agent")?.join("status"))?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no VmHWM")?;
    println!("        the agent's resident memory peaked at {}", peak.trim());
    Ok(())
}
