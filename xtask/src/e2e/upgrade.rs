//! An upgrade in the middle of open findings and of a slow leak.
//!
//! A second agent, outside any pod, is never restarted. It shows when the slow leak would be found without the upgrade.

use std::{
    collections::{BTreeMap, BTreeSet},
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{
    agent, events, goroutines, pods, prometheus, shop,
    timing::{PATIENCE, WINDOW},
};
use crate::{
    cluster::{self, daemon},
    shell::{Run, eventually},
};

/// The second agent has another name, so that it is not taken for the first.
const CONTROL: &str = "/run/control";
const CONTROL_SOCKET: &str = "/run/control.sock";

/// The agents' default: a 60th of the window.
const CENSUS: Duration = WINDOW.checked_div(60).expect("not zero");

/// Starts the second agent, and a leak so slow that it takes five windows of history to show.
pub fn a_slow_leak_is_two_windows_old() -> Result<()> {
    // With `fs::copy`, a child that another case forks could inherit the file while it is open for writing, and the
    // kernel refuses to run such a file.
    Command::new("cp").arg(agent::binary()?).arg(CONTROL).run()?;
    daemon(&format!(
        "{CONTROL} agent --window {}s --listen 127.0.0.1:9748 --socket {CONTROL_SOCKET} --cgroup {}",
        WINDOW.as_secs(),
        cluster::cgroup()?.display(),
    ))?;
    eventually(PATIENCE, || Ok(ureq::get("http://127.0.0.1:9748/readyz").call()?))?;
    pods::start(&pods::pod("slow", &pods::fetcher(shop::CATALOG, 80, WINDOW / 7, "keep")))?;
    prometheus::await_true(r#"sum(kleak_sockets{pod="slow"}) >= 14"#)
}

/// When each open leak began, by pod and kind.
fn open_leaks() -> Result<BTreeMap<String, Value>> {
    let findings = agent::findings_on_the_node()?;
    let open = findings.iter().filter(|it| it["class"] == "leak" && it["cleared"].is_null());
    Ok(open.map(|it| (format!("{} {}", it["pod"], it["kind"]), it["since"].clone())).collect())
}

/// When each alert about the shop or the API server's leak became active.
fn alerts() -> Result<BTreeMap<String, Value>> {
    let mut alerts = prometheus::firing()?;
    alerts.retain(|it| {
        it["labels"]["alertname"] == "KleakConnectionLeak" && it["labels"]["namespace"] != "default"
    });
    Ok(alerts.iter().map(|it| (it["labels"].to_string(), it["activeAt"].clone())).collect())
}

pub fn open_findings_and_their_alerts_outlast_an_upgrade() -> Result<()> {
    prometheus::await_alert("KleakConnectionLeak", r#"namespace="kube-system""#)?;
    let (old_agent, leaks, firing) = (agent::field("metadata.uid")?, open_leaks()?, alerts()?);
    ensure!(leaks.len() > shop::REPLICAS && firing.len() == 2, "too little is open: {leaks:?}, {firing:?}");
    ensure!(!leaks.keys().any(|leak| leak.contains("slow")), "the slow leak was found before the upgrade");
    ensure!(
        !events::about_leaks("shop", "source=kleak")?.is_empty(),
        "no Event was posted before the upgrade"
    );

    goroutines::the_chart_adds_one_capability_for_goroutines()?;
    ensure!(agent::field("metadata.uid")? != old_agent, "the agent was not replaced");
    ensure!(open_leaks()? == leaks, "the findings were {leaks:?}, and are {:?}", open_leaks()?);
    // Only the new agent counts goroutines.
    prometheus::await_true("kleak_goroutines")?;
    prometheus::await_evaluation()?;
    ensure!(alerts()? == firing, "the alerts were {firing:?}, and are {:?}", alerts()?);
    Ok(())
}

pub fn the_upgrade_has_not_delayed_the_slow_leaks_finding() -> Result<()> {
    let found = |findings: Vec<Value>| {
        let finding = findings.iter().find(|it| it["pod"] == "slow").context("the slow leak is not found")?;
        Ok(humantime::parse_rfc3339(finding["since"].as_str().unwrap_or_default())?)
    };
    let due = eventually(PATIENCE, || found(agent::ask(CONTROL.as_ref(), CONTROL_SOCKET.as_ref())?))?;
    let opened = eventually(PATIENCE, || found(agent::findings_on_the_node()?))?;
    agent::signal(&agent::process("control", "agent")?, rustix::process::Signal::TERM)?;
    // `since` has whole seconds, and the two agents take their censuses at different moments.
    let delay = opened.duration_since(due).unwrap_or_default();
    println!("        found {delay:?} after the agent that was never restarted");
    ensure!(delay <= 2 * CENSUS + Duration::from_secs(1), "found {delay:?} late");
    pods::delete("slow")
}

/// The new agent has been at work for a while by now.
pub fn no_finding_has_had_a_second_event() -> Result<()> {
    eventually(PATIENCE, || {
        let events = events::about_leaks("shop", "source=kleak")?;
        let pods: BTreeSet<_> = events.iter().map(|it| it["involvedObject"]["name"].as_str()).collect();
        ensure!([pods.len(), events.len()] == [shop::REPLICAS; 2], "{} Events about {pods:?}", events.len());
        Ok(())
    })
}
