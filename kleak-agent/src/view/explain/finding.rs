//! One finding in full: what, since when, how fast, how long is left, and what to do.

use std::{net::SocketAddr, time::Duration};

use ratatui::text::Span;
use serde::Deserialize;
use serde_json::Value;

use super::{Section, captioned, join, origins, sockets};
use crate::{
    findings::{FindingKind, limits::Resource},
    naming::Owner,
    report::{Finding, FindingDetail},
    view::{descriptors::targets, findings::status, goroutines, plot, prose, style},
};

/// `now` is the time since the Unix epoch.
pub fn in_full(detail: &FindingDetail, now: Duration, width: usize) -> Section {
    let finding = &detail.finding;
    let mut sections = vec![facts(detail, now, width)];
    sections.extend(origins::stacks(&finding.evidence, width));
    sections.extend(exhibits(detail, width));
    sections.push(advice(finding, width));
    join(sections)
}

/// What stands between the facts and the advice. A kind whose evidence is not sockets adds its sections here.
fn exhibits(detail: &FindingDetail, width: usize) -> Vec<Section> {
    if detail.finding.kind == FindingKind::Goroutines {
        return goroutines::exhibits(detail, width);
    }
    let finding = &detail.finding;
    let chart = plot::of_finding(detail, style::of_class(finding.class), width);
    if finding.destination.is_empty() {
        let of_type =
            finding.evidence.get("type").and_then(Value::as_str).map(|name| format!(" of type {name}"));
        return vec![captioned(&format!("Descriptors{}", of_type.unwrap_or_default()), chart, width)];
    }
    // A rate has no sockets behind it, and the few that are held say nothing about it.
    if detail.samples.is_empty() {
        return Vec::new();
    }
    // The plot is of all the addresses on a port, which may be more than the one that the finding goes by.
    let is_spread = finding.evidence.get("destinations").and_then(Value::as_u64) > Some(1)
        && finding.destination.parse::<SocketAddr>().is_ok();
    let caption = format!(
        "Sockets held{}",
        if is_spread { String::new() } else { prose::place(&finding.direction, &finding.destination) }
    );
    vec![captioned(&caption, chart, width), sockets::samples(&detail.samples, width)]
}

fn facts(detail: &FindingDetail, now: Duration, width: usize) -> Section {
    let finding = &detail.finding;
    let over = if finding.cleared.is_some() { " (cleared)" } else { "" };
    let verdict = format!("{} {}{over}", finding.class.as_str().to_uppercase(), finding.kind.as_str());
    let mut lines = prose::paragraph(&verdict, style::of_finding(finding), width);
    let mut add = |label, text: &str| lines.extend(field(label, text, width));
    add("What", &finding.summary);

    let pids: Vec<_> = finding.pids.iter().map(u32::to_string).collect();
    let mut holder = format!("{}, pid {}", finding.owner.process, pids.join(", "));
    if !finding.owner.container.is_empty() {
        holder = format!("{holder}, in container {}", finding.owner.container);
    }
    add("Process", &holder);
    add("Since", &since(detail, now));
    if let Some(status) = status(finding, now) {
        add("Status", &status);
    }
    if let Some(headroom) = headroom(detail).filter(|_| finding.kind != FindingKind::Goroutines) {
        add("Headroom", &headroom);
    }
    if let Some(evidence) = evidence(finding) {
        add("Evidence", &evidence);
    }
    for (label, key) in [("Clients", "top_clients"), ("Peers", "top_destinations")] {
        if let Some(peers) = finding.evidence.get(key).and_then(Value::as_array) {
            let peer = |peer: &Value| {
                let address = peer["address"].as_str().unwrap_or_default().to_owned();
                format!(
                    "{} ({})",
                    Owner::deserialize(peer).map_or(address, |holder| holder.to_string()),
                    peer["sockets"]
                )
            };
            add(label, &peers.iter().map(peer).collect::<Vec<_>>().join(", "));
        }
    }
    if let Some(targets) = finding.evidence.get("targets").and_then(targets) {
        add("Targets", &targets);
    }
    for companion in finding.evidence.get("along_with").and_then(Value::as_array).into_iter().flatten() {
        let place = targets(&companion["targets"]).map(|targets| format!(": {targets}")).unwrap_or_default();
        add(
            "With",
            &format!(
                "{} more of type {}{place}",
                companion["gained"],
                companion["type"].as_str().unwrap_or_default()
            ),
        );
    }
    lines.extend(origins::clues(&finding.evidence, &finding.owner.process, width));
    lines
}

fn since(detail: &FindingDetail, now: Duration) -> String {
    let reported =
        format!("reported {} ago ({})", prose::age(&detail.finding.since, now), detail.finding.since);
    match detail.rising_since {
        Some(onset) => format!("rising from {} ago; {reported}", prose::seconds(onset.into())),
        None => reported,
    }
}

/// Of the process that has the least.
fn headroom(detail: &FindingDetail) -> Option<String> {
    let process =
        detail.processes.iter().min_by_key(|it| it.descriptor_limit.saturating_sub(it.descriptors.into()))?;
    let percent = u64::from(process.descriptors) * 100 / process.descriptor_limit.max(1);
    let used =
        format!("{} of {} descriptors in use ({percent}%)", process.descriptors, process.descriptor_limit);
    Some(match detail.finding.exhaustion.get(&Resource::Fds) {
        Some(&left) if left > 0.0 => format!("{used}; the rest in {} at this pace", prose::seconds(left)),
        _ if detail.finding.cleared.is_some() => format!("{used} when last seen"),
        _ => used,
    })
}

/// Every count in the evidence, whatever the rule, under the name of its JSON key.
fn evidence(finding: &Finding) -> Option<String> {
    let mut items = Vec::new();
    let [states, types] = ["states", "types"].map(|key| finding.evidence.get(key).and_then(Value::as_object));
    items.extend(finding.evidence.get("type").and_then(Value::as_str).map(|name| format!("type: {name}")));
    items.extend(states.or(types).into_iter().flatten().map(|(name, count)| format!("{name}: {count}")));
    for (key, value) in &finding.evidence {
        let Some(number) = value.as_f64().filter(|&it| it != 0.0 && !(key == "sockets" && states.is_some()))
        else {
            continue;
        };
        let (name, value) = match key.strip_suffix("_seconds") {
            Some(name) => (name, prose::seconds(number)),
            None if number >= 10.0 => (key.as_str(), format!("{number:.0}")),
            None => (key.as_str(), ((number * 10.0).round() / 10.0).to_string()),
        };
        items.push(format!("{}: {value}", name.replace('_', " ")));
    }
    (!items.is_empty()).then(|| items.join(", "))
}

fn advice(finding: &Finding, width: usize) -> Section {
    let advice = finding.advice();
    let mut lines = field("Meaning", advice.meaning, width);
    // A cause that is marked for the other direction would mislead.
    let causes =
        advice.causes.iter().filter(|it| finding.direction == "inbound" || !it.starts_with("Inbound:"));
    for (index, cause) in causes.enumerate() {
        let label = format!("{:LABEL$}- ", if index == 0 { "Causes" } else { "" });
        lines.extend(prose::labelled(Span::styled(label, style::STRONG), cause, style::PLAIN, width));
    }
    lines.extend(field("Next step", advice.next_step, width));
    lines
}

const LABEL: usize = "Next step  ".len();

pub fn field(label: &str, text: &str, width: usize) -> Section {
    prose::labelled(Span::styled(format!("{label:LABEL$}"), style::STRONG), text, style::PLAIN, width)
}
