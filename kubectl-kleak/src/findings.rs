//! `kubectl kleak findings`.

use anyhow::{Result, bail, ensure};
use kleak_core::{
    query::{Name, UNKNOWN_NAME_MARK},
    view,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    agents::{self, Agent},
    cluster::Cluster,
    kubectl::is_forbidden,
    outcome::{say, silent},
    reports,
};

/// The JSON of `kleak findings`.
#[derive(Default, Serialize, Deserialize)]
pub struct Listed {
    pub findings: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    notes: Option<Vec<Value>>,
}

pub fn run(cluster: &Cluster) -> Result<()> {
    let name = cluster.name()?;
    let namespace = name.as_ref().map_or(cluster.args.namespace(), Name::namespace);
    match cluster.chosen_agents() {
        Ok(agents) => of_agents(cluster, &agents, name.as_ref(), namespace),
        Err(obstacle) if cluster.is_limited_to_reports(&obstacle) => {
            of_reports(cluster, name.as_ref(), namespace, &obstacle)
        }
        Err(obstacle) => Err(obstacle),
    }
}

/// Asks each agent for its findings, and leaves out those that fail. An agent that does not know the name gives
/// `None`. That is no failure, since a pod is on only one node.
pub fn survey<'a>(agents: &[&'a Agent], options: &[&str]) -> Vec<(&'a Agent, Option<Listed>)> {
    let answers = agents.iter().zip(agents::ask_each(agents, "findings", options));
    let answered = answers.filter_map(|(agent, answer)| match answer {
        Err(error) if !error.to_string().contains(UNKNOWN_NAME_MARK) => {
            say(format!("no answer from node {}: {error:#}", agent.node));
            None
        }
        answer => Some((*agent, answer.ok())),
    });
    answered.collect()
}

fn of_agents(
    cluster: &Cluster,
    agents: &[&Agent],
    name: Option<&Name>,
    namespace: Option<&str>,
) -> Result<()> {
    let word =
        name.map(|it| if it.is_unit() { it.text().into() } else { format!("{}/{}", it.kind(), it.text()) });
    let mut options = Vec::from_iter(cluster.args.all.then_some("--all"));
    options.extend(namespace.iter().flat_map(|it| ["--namespace", it]).chain(word.as_deref()));
    let typed = cluster.args.typed_name();
    let place = namespace.map(|it| format!(" in namespace {it}")).unwrap_or_default();

    let answers = survey(agents, &options);
    let mut is_whole = answers.len() == agents.len();
    ensure!(!is_whole || answers.iter().any(|(_, it)| it.is_some()), "no agent knows {typed}{place}");
    let (mut all, mut quiet) = (Listed { notes: cluster.args.all.then(Vec::new), ..Listed::default() }, 0);
    for (agent, answer) in answers {
        let Listed { findings, notes } = answer.unwrap_or_default();
        if findings.is_empty() && notes.as_ref().is_none_or(Vec::is_empty) {
            quiet += 1;
        } else if cluster.args.output == "table" {
            view::print(&format!("Node {}\n", agent.node))?;
            is_whole &= agent.show(&[&["findings"], &options[..]].concat()).is_ok();
            view::print("\n")?;
        }
        all.findings.extend(findings);
        if let Some(all) = &mut all.notes {
            all.extend(notes.unwrap_or_default());
        }
    }
    if cluster.args.output == "json" {
        view::print(&view::json(&all)?)?;
    } else if quiet > 0 {
        view::print(&format!(
            "No findings{}{place} on {quiet} of {} nodes.\n",
            of_name(cluster),
            agents.len()
        ))?;
    }
    if is_whole { Ok(()) } else { Err(silent(1)) }
}

/// ` of NAME`, if there is a name.
fn of_name(cluster: &Cluster) -> String {
    if cluster.args.words.is_empty() { String::new() } else { format!(" of {}", cluster.args.typed_name()) }
}

fn of_reports(
    cluster: &Cluster,
    name: Option<&Name>,
    namespace: Option<&str>,
    obstacle: &anyhow::Error,
) -> Result<()> {
    let args = cluster.args;
    ensure!(!name.is_some_and(Name::is_unit), "a unit has no LeakReport, and no agent was asked: {obstacle}");
    let mut namespace = namespace.map(String::from);
    let mut read = reports::read(&cluster.kubectl, namespace.as_deref());
    if namespace.is_none() && !args.all_namespaces && read.as_ref().is_err_and(is_forbidden) {
        namespace = cluster.default_namespace();
        read = reports::read(&cluster.kubectl, namespace.as_deref());
    }
    let mut findings = match read {
        Ok(findings) => findings,
        Err(error) => {
            say(format!("no agent was asked: {obstacle}"));
            let hint = if is_forbidden(&error) { "; name a namespace of yours with -n" } else { "" };
            bail!("no report could be read: {error:#}{hint}");
        }
    };
    let place = namespace.map_or("all namespaces".into(), |it| format!("namespace {it}"));
    say(format!(
        "these are only the LeakReports of {place}: leaks and limits of pods, without other symptoms, notes or host processes"
    ));
    reports::narrow(&mut findings, &name.cloned().unwrap_or_default(), args.node.as_deref());
    findings.retain(|it| args.all || it.is_open && !it.is_muted());
    reports::warn_of_stale(&findings);
    if args.output == "json" {
        let findings = findings.into_iter().map(|it| it.json).collect();
        view::print(&view::json(&Listed { findings, notes: args.all.then(Vec::new) })?)
    } else if findings.is_empty() {
        view::print(&format!(
            "No {}reports{} in {place}.\n",
            if args.all { "" } else { "open " },
            of_name(cluster)
        ))
    } else {
        view::show(|width| reports::table(&findings).lines(width))
    }
}
