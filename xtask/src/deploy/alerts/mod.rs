//! Tries the alerts with promtool, as they come and as the chart renders them.

mod outages;
mod replicas;
pub mod scene;
pub mod scenes;

use std::{fs, process::Command};

use anyhow::{Context, Result, ensure};

use super::paths::{chart, helm};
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

    let rules = rendered("kleak", "")?;
    scene::play(
        &rules,
        scenes::by_workload().into_iter().chain(outages::scenes()).chain(replicas::scenes()),
    )?;
    scene::play(&without_staleness(&rules), outages::without_staleness())?;
    let per_pod = rendered("monitoring", "prometheusRule.perPod=true,prometheusRule.ruleLabels.team=sre")?;
    scene::play(&per_pod, scenes::by_pod().into_iter().chain([replicas::by_pod()]))?;
    scene::play(&without_staleness(&per_pod), [outages::single_samples().without_staleness()])?;
    for rules in [&rules, &per_pod] {
        no_label_is_a_template(rules)?;
    }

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

/// Models Google's Prometheus, where the result of a recording rule stays visible for five minutes. promtool would mark
/// it as stale at once, so each rule here reads the last five minutes instead.
fn without_staleness(rules: &str) -> String {
    let records = rules.lines().filter_map(|line| line.split_once("record: ")).map(|(_, name)| name);
    records.fold(rules.to_owned(), |rules, name| {
        let mut pieces = rules.split(name);
        let mut text = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let matchers = piece.find('}').filter(|_| piece.starts_with('{')).map_or(0, |end| end + 1);
            let (matchers, rest) = piece.split_at(matchers);
            // Its definition, a range of it, and a longer name stay as they are.
            if text.ends_with("record: ") || rest.starts_with(['[', '_']) {
                text.extend([name, piece]);
            } else {
                text.extend(["last_over_time(", name, matchers, "[5m])", rest]);
            }
        }
        text
    })
}

/// From version 2.53 until a fix of March 2026, Prometheus does not restore an alert's `for` after a restart if one of
/// its labels is a template.
fn no_label_is_a_template(rules: &str) -> Result<()> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let lines: Vec<_> = rules.lines().collect();
    let mut labels = lines.iter().enumerate().filter(|(_, line)| line.trim() == "labels:").peekable();
    ensure!(labels.peek().is_some(), "the rules have no labels");
    for (index, heading) in labels {
        let mut own = lines[index + 1..].iter().take_while(|line| indent(line) > indent(heading));
        let template = own.find(|line| line.contains("{{"));
        ensure!(
            template.is_none(),
            "a restart of Prometheus would lose the alert with the label {template:?}"
        );
    }
    Ok(())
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
