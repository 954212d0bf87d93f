//! The upgrade from the last release: its own chart and binary, with a finding open.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{agent, install, timing::PATIENCE};
use crate::{
    cluster::kubectl,
    deploy, released,
    shell::{Run, eventually},
};

fn ensure_version(version: &str) -> Result<()> {
    let running = kubectl("--namespace kleak exec daemonset/kleak -- kleak --version")?;
    ensure!(running.trim() == format!("kleak {version}"), "{running} runs, and not {version}");
    Ok(())
}

/// The report about the leak of the pod `lasting`.
fn report() -> Result<Value> {
    let list: Value = serde_json::from_str(&kubectl("get leakreports --output json")?)?;
    let leak = json!({"pod": "lasting", "kind": "dead_fd"});
    let mut reports = list["items"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|it| agent::matches(&it["report"]["finding"], &leak));
    let report = reports.next().context("it has no report")?;
    ensure!(reports.next().is_none(), "it has a second report");
    Ok(report.clone())
}

pub fn the_last_release_finds_the_lasting_leak() -> Result<()> {
    install::with_every_object(&released::chart()?, "agent.ignore[0]=namespace=legacy")?;
    ensure_version(released::VERSION)?;
    eventually(PATIENCE, report).map(drop)
}

pub fn a_bad_selector_fails_the_upgrade_before_anything_changes() -> Result<()> {
    let mut upgrade = install::helm_upgrade(&deploy::chart());
    let bad = upgrade.args(["--reuse-values", "--set", "agent.ignore[0]=ns=legacy"]).read();
    let refusal = bad.err().context("a bad selector got in")?.to_string();
    ensure!(refusal.contains("unknown field `ns`"), "not the selector's fault: {refusal}");
    ensure_version(released::VERSION)
}

pub fn the_upgrade_runs_the_new_binary_and_keeps_the_finding_and_its_report() -> Result<()> {
    let before = report()?;
    install::helm_upgrade(&deploy::chart()).arg("--reuse-values").read()?;
    agent::await_rollout()?;
    ensure_version(env!("CARGO_PKG_VERSION"))?;
    ensure!(agent::field("spec.containers[0].env")?.contains("namespace=legacy"), "the values were lost");

    let old = &before["report"]["finding"];
    let same = json!({"pod": "lasting", "kind": old["kind"], "since": old["since"], "cleared": null});
    let findings = agent::findings()?;
    ensure!(findings.iter().any(|it| agent::matches(it, &same)), "no {same} among {findings:?}");
    // Only the new binary writes `expires`, and it must get past the admission policy to do so.
    eventually(PATIENCE, || {
        let after = report()?;
        let is_kept =
            after["metadata"]["uid"] == before["metadata"]["uid"] && after["report"]["state"] == "Open";
        ensure!(is_kept && after["report"]["expires"].is_string(), "the report is not kept up: {after}");
        Ok(())
    })
}
