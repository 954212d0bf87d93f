//! Tries the alerts with promtool, as they come and as the chart renders them.

pub mod scene;
pub mod scenes;

use std::{fs, process::Command};

use anyhow::{Context, Result, ensure};

use super::{chart, helm};
use crate::{
    shell::{Run, root},
    tools,
};

pub fn check() -> Result<()> {
    let promtool = tools::prometheus("promtool")?;
    let promtool = |arguments: &[&str]| {
        Command::new(&promtool).current_dir(root().join("deploy/prometheus")).args(arguments).run()
    };
    promtool(&["check", "rules", "--lint-fatal", "rules.yaml", "per-pod.yaml"])?;
    promtool(&["test", "rules", "rules.test.yaml"])?;
    every_alert_has_a_runbook_section_and_a_test()?;

    scene::play(&rendered("kleak", "")?, scenes::by_workload())?;
    let per_pod = rendered("monitoring", "prometheusRule.perPod=true,prometheusRule.ruleLabels.team=sre")?;
    scene::play(&per_pod, scenes::by_pod())?;

    let error = rendered("kleak", "prometheusRule.ruleLabels.namespace=ops").err();
    ensure!(
        error.is_some_and(|error| error.to_string().contains(r#"cannot set "namespace""#)),
        "the chart takes a rule label that would merge alerts"
    );
    Ok(())
}

/// The chart's rules, as a file for Prometheus.
fn rendered(namespace: &str, values: &str) -> Result<String> {
    let object = Command::new(helm()?)
        .args(["template", "kleak", "--namespace", namespace, "--show-only", "templates/prometheusrule.yaml"])
        .args(["--set", &format!("prometheusRule.enabled=true,{values}")])
        .arg(chart())
        .read()?;
    Ok(object.split_once("\nspec:\n").context("the PrometheusRule has no spec")?.1.into())
}

fn every_alert_has_a_runbook_section_and_a_test() -> Result<()> {
    let [rules, tests, runbook] =
        ["deploy/prometheus/rules.yaml", "deploy/prometheus/rules.test.yaml", "docs/runbook.md"]
            .map(|path| fs::read_to_string(root().join(path)));
    let (rules, tests, runbook) = (rules?, tests?, runbook?);
    let alerts: Vec<_> = rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")).collect();
    let sections: Vec<_> = runbook
        .lines()
        .filter_map(|line| line.strip_prefix("## "))
        .filter(|name| name.starts_with("Kleak"))
        .collect();
    ensure!(alerts == sections, "the runbook has sections for {sections:?}, and the alerts are {alerts:?}");
    for alert in alerts {
        // Only a case in which the alert fires lists its annotations.
        let link = format!("runbook_url: docs/runbook.md#{}\n", alert.to_lowercase());
        ensure!(tests.contains(&link), "no test sees {alert} fire with a link to its section");
    }
    Ok(())
}
