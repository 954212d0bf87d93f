//! Findings as they come from `LeakReport`s, and from agents.
//!
//! Either may be of another release, with kinds and keys that this one does not know. So a finding stays JSON, and
//! only the keys that the plugin goes by have a type.

use std::{cmp::Reverse, collections::BTreeSet, time::SystemTime};

use anyhow::{Result, anyhow};
use kleak_core::{
    query::Name,
    report::leak_report::{FORMAT_VERSION, Report, State, UNSTATED_LIFETIME},
    text,
    view::table::{Column, Table},
};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    kubectl::{Kubectl, Metadata},
    outcome::say,
    pod::Pod,
};

pub struct Finding {
    pub pod: Pod,
    pub json: Value,
    pub is_open: bool,
    /// Whether it is open but its report has expired, because no agent rewrites that any more.
    pub is_stale: bool,
    /// Its report's name, and that report, unless it came from an agent.
    pub report: Option<(String, Report<Value, Value>)>,
}

impl Finding {
    pub fn new(json: Value) -> Self {
        Self {
            pod: Pod::of_finding(&json),
            is_open: json["cleared"].is_null(),
            is_stale: false,
            report: None,
            json,
        }
    }

    fn of_report(name: String, report: Report<Value, Value>) -> Self {
        let is_open = report.state == State::Open;
        let expiry = match &report.expires {
            Some(time) => text::parse_timestamp(time),
            None => text::parse_timestamp(&report.updated).map(|it| it + UNSTATED_LIFETIME),
        };
        let is_stale = is_open && expiry < SystemTime::UNIX_EPOCH.elapsed().ok();
        let json = marked(&report.finding, is_stale);
        Self { is_open, is_stale, report: Some((name, report)), ..Self::new(json) }
    }

    pub fn is_muted(&self) -> bool {
        self.json["muted"] == true
    }

    fn updated(&self) -> &str {
        self.report.as_ref().map_or("", |(_, report)| &report.updated)
    }

    /// The open ones come first, and among them the leaks that are nearest to a limit.
    pub fn rank(&self) -> impl Ord + use<> {
        // `f64` is not `Ord`, but positive floats sort as their bits do.
        let left =
            self.json["exhaustion_seconds"].as_f64().filter(|_| self.is_open).map_or(u64::MAX, f64::to_bits);
        let standing = (!self.is_open, self.is_stale, self.is_muted(), self.json["class"] != "leak");
        (standing, left, Reverse(self.updated().to_owned()), self.pod.owner.clone())
    }
}

/// A copy of a finding, with the key `stale` if it is stale.
pub fn marked(finding: &Value, is_stale: bool) -> Value {
    let mut finding = finding.clone();
    if let Some(keys) = finding.as_object_mut().filter(|_| is_stale) {
        keys.insert("stale".into(), true.into());
    }
    finding
}

/// The reports in `namespace`, or in all, by rank. One that cannot be read is left out with a warning.
pub fn read(kubectl: &Kubectl, namespace: Option<&str>) -> Result<Vec<Finding>> {
    #[derive(Deserialize)]
    struct Object {
        metadata: Metadata,
        report: Value,
    }
    let objects: Vec<Object> = kubectl.list("leakreports.kleak.dev", namespace, "").map_err(|error| {
        if error.to_string().contains("have a resource type") {
            anyhow!("this cluster has no LeakReports")
        } else {
            error
        }
    })?;
    let (known, newer): (Vec<_>, Vec<_>) =
        objects.into_iter().partition(|it| it.report["formatVersion"] == FORMAT_VERSION);
    if !newer.is_empty() {
        say(format!("left out {} of the reports, whose format needs a newer plugin", newer.len()));
    }
    let mut findings = Vec::new();
    for Object { metadata: Metadata { namespace, name, .. }, report } in known {
        match serde_json::from_value(report) {
            Ok(report) => {
                let mut finding = Finding::of_report(name, report);
                // Whoever may write reports in one namespace must not speak for another.
                finding.pod.owner.namespace = namespace;
                findings.push(finding);
            }
            Err(error) => {
                say(format!("left out the report {namespace}/{name}, which cannot be read: {error}"));
            }
        }
    }
    findings.sort_by_cached_key(Finding::rank);
    Ok(findings)
}

/// Keeps the findings of the pods that `name` stands for, on `node` if there is one.
pub fn narrow(findings: &mut Vec<Finding>, name: &Name, node: Option<&str>) {
    findings.retain(|it| node.is_none_or(|node| it.pod.node == node));
    name.keep(findings, |it| it.pod.describe());
}

pub fn warn_of_stale<'a>(findings: impl IntoIterator<Item = &'a Finding>) {
    let nodes: BTreeSet<_> = findings.into_iter().filter(|it| it.is_stale).map(|it| &*it.pod.node).collect();
    if !nodes.is_empty() {
        let nodes = Vec::from_iter(nodes).join(", ");
        say(format!("no agent keeps up the stale reports of node {nodes}, so their findings may have ended"));
    }
}

pub fn table<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Table {
    const COLUMNS: [Column; 8] = [
        Column::word("CLASS"),
        Column::word("KIND"),
        Column::name("POD"),
        Column::name("WORKLOAD").luxury(1),
        Column::name("PROCESS"),
        Column::name("NODE").spare(1),
        Column::word("UPDATED").spare(2),
        Column::sentence("SUMMARY"),
    ];
    let row = |it: &Finding| {
        let key = |name: &str| it.json[name].as_str().unwrap_or_default();
        let marks = [(it.is_muted(), "[muted] "), (!it.is_open, "[cleared] "), (it.is_stale, "[stale] ")];
        let summary: String = marks.iter().filter(|it| it.0).map(|it| it.1).chain([key("summary")]).collect();
        [
            key("class"),
            key("kind"),
            &it.pod.path(),
            key("workload"),
            key("process"),
            key("node"),
            it.updated(),
            &summary,
        ]
        .map(|cell| cell.replace(char::is_control, "").into())
        .to_vec()
    };
    Table::new(&COLUMNS, findings.into_iter().map(row))
}
