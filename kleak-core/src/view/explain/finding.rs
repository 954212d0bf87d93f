//! One finding in full: what, since when, how fast, how long is left, and what to do.

use std::{net::SocketAddr, time::Duration};

use super::{evidence, origins, sockets};
use crate::{
    findings::FindingKind,
    kinds::limits::evidence::Resource,
    report::{Evidence, Finding, FindingDetail},
    view::{
        document::{Block, Section, captioned},
        findings::status,
        goroutines,
        groups::Scope,
        plot::Plot,
        prose, style,
    },
};

const FOLLOW_THE_ORIGIN: &str =
    "Open the code that is marked above, and find the path on which it releases nothing.";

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
    if finding.evidence.threads.is_some() {
        return vec![captioned("Threads", chart)];
    }
    if finding.destination.is_empty() {
        let of_type = finding.evidence.descriptor_type.map(|name| format!(" of type {}", name.0.as_str()));
        return vec![captioned(format!("Descriptors{}", of_type.unwrap_or_default()), chart)];
    }
    // A rate has no sockets behind it, and the few that are held say nothing about it.
    if detail.samples.is_empty() {
        return Vec::new();
    }
    // The plot is of all the addresses on a port, which may be more than the one that the finding goes by.
    let is_spread =
        finding.evidence.destinations > Some(1) && finding.destination.parse::<SocketAddr>().is_ok();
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
    if finding.more_pids > 0 {
        holder = format!("{holder} and {} more", finding.more_pids);
    }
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
    // The descriptor limit is beside the point where another limit is the one that is hit.
    let Evidence { goroutines, threads, waiting, resource, .. } = finding.evidence;
    let uses_descriptors = goroutines.or(threads).or(waiting).is_none() && resource != Some(Resource::Server);
    if let Some(headroom) = headroom(detail).filter(|_| uses_descriptors) {
        add("Headroom", &headroom);
    }
    // The kind of workload comes only from the pod's object. If it is missing, the agent has not read the pod.
    if !finding.owner.pod.is_empty() && finding.workload_kind.is_empty() {
        let words = "not read, nor is the annotation `kleak.dev/ignore`; see the chart's `agent.readPods`";
        blocks.push(Block::Advice("Image", vec![words]));
    }
    blocks.extend(evidence::fields(&finding.evidence));
    blocks.extend(origins::clues(&finding.evidence));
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

/// The free descriptors of the process that has the fewest.
fn headroom(detail: &FindingDetail) -> Option<String> {
    let process =
        detail.processes.iter().min_by_key(|it| it.descriptor_limit.saturating_sub(it.descriptors.into()))?;
    let percent = u64::from(process.descriptors) * 100 / process.descriptor_limit.max(1);
    let used =
        format!("{} of {} descriptors in use ({percent}%)", process.descriptors, process.descriptor_limit);
    Some(match detail.finding.exhaustion.get(&Resource::Fds) {
        Some(&left) if left > 0.0 => format!("{used}; full in {}", prose::seconds(left)),
        _ if detail.finding.cleared.is_some() => format!("{used} when last seen"),
        _ => used,
    })
}

fn advice(finding: &Finding) -> Section {
    let advice = finding.advice();
    // A cause that is marked for the other direction would mislead.
    let causes =
        advice.causes.iter().filter(|it| finding.direction == "inbound" || !it.starts_with("Inbound:"));
    let origin = finding.evidence.origins.is_some().then_some(FOLLOW_THE_ORIGIN);
    vec![
        Block::Advice("Meaning", vec![advice.meaning]),
        Block::Advice("Causes", causes.copied().collect()),
        Block::Advice("Next step", origin.into_iter().chain([advice.next_step]).collect()),
    ]
}
