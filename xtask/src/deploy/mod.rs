//! `cargo xtask deploy`: renders deploy/kleak.yaml, or checks everything under deploy/ that needs no cluster.

mod chart;
mod doubling;

use std::{fs, path::PathBuf, process::Command};

use anyhow::{Result, ensure};

use crate::{
    shell::{Run, root},
    tools,
};

/// What the chart cannot create for itself.
const PREAMBLE: &str = "\
# Rendered from deploy/helm/kleak by `cargo xtask deploy`. Change the chart, not this file.
apiVersion: v1
kind: Namespace
metadata:
  name: kleak
  labels:
    # No lesser level admits hostPID, a hostPath volume or the BPF capability.
    pod-security.kubernetes.io/enforce: privileged
";

/// Brings deploy/kleak.yaml up to date.
pub fn render() -> Result<()> {
    Ok(fs::write(root().join("deploy/kleak.yaml"), manifest()?)?)
}

/// Checks the chart, the manifest, the alerts with their runbook, and the plugin's style.
pub fn check() -> Result<()> {
    tools::apt(&["shellcheck"])?;
    let promtool = tools::prometheus("promtool")?;
    ensure!(
        fs::read_to_string(root().join("deploy/kleak.yaml"))? == manifest()?,
        "deploy/kleak.yaml differs from the chart: run `cargo xtask deploy`"
    );
    chart::check()?;
    let promtool = || {
        let mut command = Command::new(&promtool);
        command.current_dir(root().join("deploy/prometheus"));
        command
    };
    promtool().args(["check", "rules", "--lint-fatal", "rules.yaml"]).run()?;
    promtool().args(["test", "rules", "rules.test.yaml"]).run()?;
    every_alert_has_a_runbook_section_and_a_test()?;
    doubling::check()?;
    Command::new("shellcheck").arg(root().join("deploy/kubectl-kleak")).run()?;
    println!("deploy/ is in order");
    Ok(())
}

/// The `helm` program.
pub fn helm() -> Result<PathBuf> {
    Ok(tools::conda("helm-4.2.0", &["kubernetes-helm=4.2.0"])?.join("bin/helm"))
}

/// The chart's folder.
pub fn chart() -> PathBuf {
    root().join("deploy/helm/kleak")
}

fn manifest() -> Result<String> {
    Ok(PREAMBLE.to_owned() + &chart::template(&serde_json::json!({}))?)
}

fn every_alert_has_a_runbook_section_and_a_test() -> Result<()> {
    let [rules, tests, runbook] =
        ["deploy/prometheus/rules.yaml", "deploy/prometheus/rules.test.yaml", "docs/runbook.md"]
            .map(|path| fs::read_to_string(root().join(path)));
    let (rules, tests, runbook) = (rules?, tests?, runbook?);
    let alerts: Vec<_> = rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")).collect();
    let sections: Vec<_> = runbook.lines().filter_map(|line| line.strip_prefix("## ")).collect();
    ensure!(alerts == sections, "the runbook has sections for {sections:?}, and the alerts are {alerts:?}");
    for alert in alerts {
        // Only a case in which the alert fires lists its annotations.
        let link = format!("runbook_url: docs/runbook.md#{}\n", alert.to_lowercase());
        ensure!(tests.contains(&link), "no test sees {alert} fire with a link to its section");
    }
    Ok(())
}
