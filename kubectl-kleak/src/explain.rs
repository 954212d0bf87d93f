//! `kubectl kleak explain`: the evidence on one pod, and for a workload the findings of its other pods.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow};
use kleak_core::{
    report::{Target, leak_report::State},
    text,
    view::{self, html, schema},
};
use serde_json::Value;

use crate::{
    agents::Agent,
    cluster::{Cluster, NAME_A_POD},
    locate::{Located, locate},
    outcome::{misuse, printable, say},
    pod::Pod,
    reports::{self, Finding},
};

pub fn run(cluster: &Cluster) -> Result<()> {
    let (name, output) = (cluster.name()?.ok_or_else(|| misuse(NAME_A_POD))?, &*cluster.args.output);
    if name.is_unit() {
        return cluster.on_one_node(&["explain", "--output", output, name.text()]);
    }
    let Located { pod, findings } = locate(cluster, &name)?;
    let of_workload = findings.iter().flatten().flatten().filter(|_| name.is_workload());
    let (own, mut others): (Vec<_>, Vec<_>) = of_workload.partition(|it| it.pod.owner == pod.owner);

    // After a rollout the live pods are fresh, and what happened is in the reports of the old ones.
    if let Some(last) =
        others.iter().find(|it| it.report.is_some()).filter(|_| own.is_empty()).map(|it| &it.pod)
    {
        let (its, rest): (Vec<_>, Vec<_>) = others.iter().partition(|it| it.pod.owner == last.owner);
        say(format!(
            "no pod of {name} has an open finding, so this begins with the reports of {}",
            last.path()
        ));
        from_reports(output, last, &its, &rest)?;
        if output != "table" || cluster.agents(Some(&pod.node)).is_err() {
            return Ok(());
        }
        view::print("\n")?;
        others.clear();
    }

    // If the agent cannot explain the pod, `obstacle` says why, and the pod's reports are shown instead.
    let obstacle = match cluster.agents(Some(&pod.node)) {
        Ok(agents) => match from_agent(output, agents[0], &pod, &others) {
            Ok(()) => return Ok(()),
            Err(error) if error.to_string().is_empty() => {
                anyhow!("the agent on node {} could not explain it", pod.node)
            }
            Err(error) => anyhow!("the agent on node {} could not explain it: {error:#}", pod.node),
        },
        Err(obstacle) => obstacle,
    };
    let read;
    let all = if let Some(findings) = &findings {
        findings
    } else {
        read = reports::read(&cluster.kubectl, Some(&pod.owner.namespace));
        &read
    };
    // The reports of an earlier pod of this name count too, on whichever node it was.
    let own: Vec<_> =
        all.iter().flatten().filter(|it| it.pod.owner == pod.owner && it.report.is_some()).collect();
    if own.is_empty() {
        let lack = match all {
            Ok(_) => format!("{} has no LeakReport, which a leak or a limit would give it", pod.path()),
            Err(error) => format!("{error:#}"),
        };
        return Err(anyhow!("{lack}; only an agent can tell more: {obstacle}"));
    }
    let cause =
        if cluster.is_limited_to_reports(&obstacle) { String::new() } else { format!("{obstacle}, so ") };
    say(format!(
        "{cause}this is only what the pod's LeakReports hold: its leaks and limits, as last written"
    ));
    from_reports(output, &pod, &own, &others)
}

fn from_agent(output: &str, agent: &Agent, pod: &Pod, others: &[&Finding]) -> Result<()> {
    if output == "table" || others.is_empty() {
        agent.show(&["explain", "--output", output, &pod.path()])?;
        list_others(others)
    } else {
        print(output, pod, agent.ask("explain", &[&pod.path()])?, others)
    }
}

/// Shows the pod's reports. Each explains one finding, so the JSON and the page take the findings of all of them, and
/// every other key from the first.
fn from_reports(output: &str, pod: &Pod, own: &[&Finding], others: &[&Finding]) -> Result<()> {
    reports::warn_of_stale(own.iter().chain(others).copied());
    let (mut texts, mut whole, mut findings) = (Vec::new(), None, Vec::new());
    for (is_stale, (name, report)) in own.iter().filter_map(|it| Some((it.is_stale, it.report.as_ref()?))) {
        let state = match report.state {
            State::Open if is_stale => "Open but stale",
            State::Open => "Open",
            State::Cleared => "Cleared",
        };
        let (namespace, updated) = (&pod.owner.namespace, &report.updated);
        texts.push(format!("LeakReport {namespace}/{name}: {state}, as of {updated}\n\n{}", report.text));
        whole = whole.or(report.explanation.as_ref());
        for finding in report.explanation.iter().filter_map(|it| it["findings"].as_array()).flatten() {
            findings.push(reports::marked(finding, is_stale));
        }
    }
    if output == "table" {
        view::print(&printable(&texts.join("\n")))?;
        return list_others(others);
    }
    let mut whole =
        whole.and_then(Value::as_object).context("these reports hold only text; use --output table")?.clone();
    whole.insert("findings".into(), findings.into());
    print(output, pod, whole, others)
}

/// Lists the findings of the workload's other pods, under the text about one pod.
fn list_others(others: &[&Finding]) -> Result<()> {
    if others.is_empty() {
        return Ok(());
    }
    let pods: BTreeSet<_> = others.iter().map(|it| &it.pod.owner).collect();
    view::print(&format!("\nFindings in {} of this workload\n", text::counted(pods.len(), "other pod")))?;
    view::show(|width| reports::table(others.iter().copied()).lines(width))
}

/// Prints an explanation as JSON or as an HTML page.
fn print(
    output: &str,
    pod: &Pod,
    mut explanation: serde_json::Map<String, Value>,
    others: &[&Finding],
) -> Result<()> {
    if !others.is_empty() {
        explanation.insert("replicas".into(), others.iter().map(|it| it.json.clone()).collect());
    }
    if output == "json" {
        return view::print(&view::json(&explanation)?);
    }
    let explanation: schema::Explain = serde_json::from_value(explanation.into()).context(
        "this plugin cannot make a page of that evidence; use the agents' version of it, or --output table",
    )?;
    let target = Target::Pod { namespace: pod.owner.namespace.clone(), pod: pod.owner.pod.clone() };
    view::print(&html::explained(&explanation.restore(target, pod.node.clone())))
}
