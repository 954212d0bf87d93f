//! One finding in full: what, since when, how fast, how long is left, and what to do.

use std::{net::SocketAddr, time::Duration};

use serde::Deserialize;
use serde_json::Value;

use super::{origins, sockets};
use crate::{
    findings::{FindingKind, limits::Resource},
    naming::Owner,
    report::{Finding, FindingDetail},
    view::{
        descriptors::targets,
        document::{Block, Section, captioned},
        findings::status,
        goroutines,
        groups::Scope,
        plot::Plot,
        prose, style,
    },
};

/// `now` is the time since the Unix epoch.
pub fn in_full(detail: &FindingDetail, now: Duration, scope: Scope) -> Vec<Section> {
    let finding = &detail.finding;
    let mut sections = vec![facts(detail, now, scope)];
    sections.extend(origins::stacks(&finding.evidence));
    sections.extend(evidence_sections(detail));
    sections.push(advice(finding));
    sections
}

/// What stands between the facts and the advice. A kind whose evidence is not sockets adds its sections here.
fn evidence_sections(detail: &FindingDetail) -> Vec<Section> {
    if detail.finding.kind == FindingKind::Goroutines {
        return goroutines::evidence_sections(detail);
    }
    let finding = &detail.finding;
    let chart = Plot::of_finding(detail, style::of_class(finding.class)).map(Block::Plot);
    if finding.destination.is_empty() {
        let of_type =
            finding.evidence.get("type").and_then(Value::as_str).map(|name| format!(" of type {name}"));
        return vec![captioned(format!("Descriptors{}", of_type.unwrap_or_default()), chart)];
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
    vec![captioned(caption, chart), sockets::samples(&detail.samples)]
}

fn facts(detail: &FindingDetail, now: Duration, scope: Scope) -> Section {
    let finding = &detail.finding;
    let over = if finding.cleared.is_some() { " (cleared)" } else { "" };
    let verdict = format!("{} {}{over}", finding.class.as_str().to_uppercase(), finding.kind.as_str());
    let mut blocks = vec![Block::Heading(verdict, style::of_finding(finding))];
    let mut add =
        |label, text: &str| blocks.extend((!text.is_empty()).then(|| Block::Field(label, text.into())));
    add("What", &finding.summary);
    if scope == Scope::Node {
        add("Pod", &prose::pod(&finding.owner));
    }
    add("Workload", &prose::workload(finding));
    add("Image", &finding.image);

    let pids: Vec<_> = finding.pids.iter().map(u32::to_string).collect();
    let mut holder = format!("{}, pid {}", finding.owner.process, pids.join(", "));
    for (place, name) in [("container", &finding.owner.container), ("unit", &finding.owner.unit)] {
        if !name.is_empty() {
            holder = format!("{holder}, in {place} {name}");
        }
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
    blocks.extend(origins::clues(&finding.evidence, &finding.owner.process));
    blocks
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

fn advice(finding: &Finding) -> Section {
    let advice = finding.advice();
    // A cause that is marked for the other direction would mislead.
    let causes =
        advice.causes.iter().filter(|it| finding.direction == "inbound" || !it.starts_with("Inbound:"));
    vec![
        Block::Field("Meaning", advice.meaning.into()),
        Block::List("Causes", causes.copied().collect()),
        Block::Field("Next step", advice.next_step.into()),
    ]
}
