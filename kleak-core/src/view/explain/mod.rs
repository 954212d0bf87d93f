//! All that is known of one pod or process, the verdict first.

mod evidence;
mod finding;
mod listing;
mod node;
pub mod origins;
mod sockets;

use std::{collections::BTreeSet, time::Duration};

pub use finding::in_full;
use listing::{MAX_ROWS, listing};
pub use node::whole_node;
use ratatui::text::{Line, Span};

use super::{
    clients, descriptors,
    document::{self, Block, Section, captioned},
    findings::{NOTES, findings, is_replaced, notes, tally},
    goroutines,
    groups::{self, Scope},
    plot::Plot,
    prose, style,
};
use crate::{
    findings::FindingKind,
    query::Explained,
    report::{Finding, FindingDetail, GroupSummary, Target, clients::by_workload, urgency},
    text,
};

/// How many findings are shown in full, at about a screen each. Further findings get a line each.
const MAX_IN_FULL: usize = 2;
/// Enough of a healthy group's past to show that it levels off or comes back down.
const HEALTHY_WINDOWS: f32 = 12.0;

/// For a terminal.
pub fn explain(explained: &Explained, width: usize) -> Vec<Line<'static>> {
    document::lines(&sections(explained, width), width)
}

/// `width` is the room for the trends of the connections.
pub(super) fn sections(explained: &Explained, width: usize) -> Vec<Section> {
    let known = &explained.explanation;
    let (full, others) = choose(&known.findings);
    let mut sections = vec![vec![title(explained)]];
    sections.push(replicas(&known.replicas, explained.now));
    if !known.findings.iter().any(|detail| detail.finding.cleared.is_none()) && !known.processes.is_empty() {
        sections.extend(health(explained, full.is_empty()));
    }
    sections.extend(full.iter().flat_map(|detail| in_full(detail, explained.now, Scope::One)));
    sections.push(listing("Other findings", &others, |others| {
        findings(&others.iter().map(|detail| &detail.finding).collect::<Vec<_>>(), explained.now)
    }));
    sections.push(listing(NOTES, &known.notes, notes));
    let caption = if known.groups.iter().any(|group| is_shared(explained, &group.summary)) {
        "Connections of all processes of this name"
    } else {
        "Connections"
    };
    sections.push(listing(caption, &known.groups, |details| {
        groups::groups(&details.iter().map(|detail| &detail.summary).collect::<Vec<_>>(), Scope::One, width)
    }));
    sections.push(listing("Clients", &by_workload(&known.clients), clients::table));
    let leaks_shown = full.iter().any(|it| it.finding.kind == FindingKind::Goroutines);
    sections.extend(goroutines::processes(&known.goroutines, leaks_shown));
    let mut busiest = known.processes.clone();
    busiest.sort_by_key(|detail| urgency(&detail.process));
    sections.push(listing("Processes", &busiest, |busiest| descriptors::processes(busiest, Scope::One)));
    sections.push(descriptors::fillings(&busiest[..busiest.len().min(MAX_ROWS)]));
    sections
}

/// The findings of a workload's other pods, all of them.
pub fn replicas(others: &[Finding], now: Duration) -> Section {
    let pods: BTreeSet<_> = others.iter().map(|finding| &finding.owner.pod).collect();
    let table = (!pods.is_empty()).then(|| Block::Table(findings(&others.iter().collect::<Vec<_>>(), now)));
    captioned(format!("Findings in {} of this workload", text::counted(pods.len(), "other pod")), table)
}

/// Whether a process is explained, and the group's counts include other processes of its name.
fn is_shared(explained: &Explained, group: &GroupSummary) -> bool {
    matches!(explained.target, Target::Pid(pid) if group.pids != [pid])
}

/// The findings to show in full, and the rest. They come worst first, and then the cleared ones, newest first.
fn choose(findings: &[FindingDetail]) -> (Vec<&FindingDetail>, Vec<&FindingDetail>) {
    let mut ranked: Vec<_> = findings.iter().collect();
    // Leaks go before symptoms even among the cleared, since a symptom often outlasts the leak that killed its pod.
    ranked.sort_by_key(|FindingDetail { finding, .. }| {
        (finding.cleared.is_some(), finding.muted, is_replaced(finding), finding.class)
    });
    let (mut full, mut others) = (Vec::<&FindingDetail>::new(), Vec::new());
    for detail in ranked {
        let finding = &detail.finding;
        // A further finding must be of another kind, and either be open or be of a worse class.
        let adds_to = |shown: &&FindingDetail| {
            let matters = finding.cleared.is_none() || finding.class < shown.finding.class;
            matters && !finding.muted && finding.kind != shown.finding.kind
        };
        if full.len() < MAX_IN_FULL && full.iter().all(adds_to) {
            full.push(detail);
        } else {
            others.push(detail);
        }
    }
    (full, others)
}

fn title(explained: &Explained) -> Block {
    let known = &explained.explanation;
    let name = match &explained.target {
        Target::Pod { namespace, pod } => format!("{namespace}/{pod}"),
        Target::Unit(unit) => unit.clone(),
        Target::Pid(pid) => {
            let mut owners = known
                .processes
                .iter()
                .map(|it| &it.owner)
                .chain(known.findings.iter().map(|it| &it.finding.owner));
            // Only a host process has a unit, so at most one of the two is there.
            match owners.next().map(|it| prose::pod(it) + &it.unit).filter(|place| !place.is_empty()) {
                Some(place) => format!("pid {pid} of {place}"),
                None => format!("pid {pid}"),
            }
        }
    };
    let open =
        known.findings.iter().map(|detail| &detail.finding).filter(|it| it.cleared.is_none() && !it.muted);
    let verdict = if known.processes.is_empty() {
        Span::styled("no longer running", style::STRONG)
    } else if open.clone().next().is_none() && !known.findings.is_empty() {
        let muted = known.findings.iter().any(|detail| detail.finding.cleared.is_none());
        Span::styled(if muted { "only muted findings" } else { "no open findings" }, style::HEALTHY)
    } else {
        tally(open)
    };
    Block::Title(format!("{name} on {}", explained.node), verdict)
}

/// Says why there is nothing to report. If `illustrated`, it also plots the largest group.
fn health(explained: &Explained, illustrated: bool) -> Vec<Section> {
    let details = &explained.explanation.groups;
    if details.is_empty() {
        return vec![vec![Block::Paragraph("It holds no TCP connection.".into(), style::PLAIN)]];
    }
    let summaries: Vec<_> = details.iter().map(|detail| detail.summary.clone()).collect();
    let watched = details
        .iter()
        .filter_map(|detail| detail.history.first())
        .map(|point| point.seconds_ago)
        .fold(0.0, f32::max);
    let (totals, seen) = (groups::totals(&summaries), prose::seconds(watched.into()));
    let has_company = details.iter().any(|group| is_shared(explained, &group.summary));
    let holds =
        format!("{} {totals}", if has_company { "All processes of its name here hold" } else { "It holds" });
    let mut words = match explained.window.map(|window| window * 5 / 2) {
        _ if explained.is_one_look => {
            format!("{holds}. This is one look; start an agent to see whether they grow.")
        }
        Some(needed) if watched < needed.as_secs_f32() => {
            let needed = text::duration(needed);
            format!("{holds}. kleak has seen them for {seen}, and growth takes up to {needed} to judge.")
        }
        _ => {
            let whose = if has_company { " in this process" } else { "" };
            format!(
                "{holds}. kleak has watched them for {seen}, and no rule finds a leak or a symptom{whose} now."
            )
        }
    };
    if summaries.iter().any(|group| groups::stale(group) > 0) {
        words += " Stale sockets alone are no leak: a pool is idle too.";
    }
    let mut sections = vec![vec![Block::Paragraph(words, style::PLAIN)]];
    // The plot of a shared group could show the leak of another process of this name.
    if let Some(largest) = details.iter().find(|group| illustrated && !is_shared(explained, &group.summary)) {
        let group = &largest.summary;
        let span = explained.window.map_or(f32::INFINITY, |window| window.as_secs_f32() * HEALTHY_WINDOWS);
        let chart = Plot::new(&largest.history, span, style::NEUTRAL).map(Block::Plot);
        let place = prose::place(group.direction.as_str(), &group.destination);
        sections.push(captioned(format!("Sockets that {} holds{place}", group.owner.process), chart));
        sections.push(sockets::samples(&largest.samples));
    }
    sections
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Of findings given as kind, class and why they cleared, the kinds that are shown in full.
    fn shown(findings: &[(&str, &str, Option<&str>)]) -> Vec<&'static str> {
        let details = findings.iter().map(|(kind, class, reason)| {
            let finding = json!({
                "kind": kind, "class": class, "cleared": reason.map(|reason| json!({"at": "", "reason": reason})),
                "node": "", "namespace": "", "pod": "", "container": "", "unit": "", "process": "", "direction": "",
                "destination": "", "pids": [], "since": "", "summary": "", "evidence": {}, "workload": "",
                "workload_kind": "", "image": "",
            });
            serde_json::from_value(json!({"finding": finding, "history": [], "samples": [], "processes": []})).unwrap()
        });
        choose(&details.collect::<Vec<_>>()).0.iter().map(|detail| detail.finding.kind.as_str()).collect()
    }

    #[test]
    fn a_dead_pod_is_explained_by_its_leak_and_not_by_what_cleared_last() {
        let findings = [
            ("reset_storm", "symptom", Some("recovered")),
            ("abandoned", "leak", Some("replaced")),
            ("doubling", "leak", Some("process_exited")),
        ];
        assert_eq!(shown(&findings), ["doubling"]);
    }

    #[test]
    fn each_kind_is_shown_in_full_once() {
        let findings = [("dead_fd", "leak", None), ("dead_fd", "leak", None), ("churn", "symptom", None)];
        assert_eq!(shown(&findings), ["dead_fd", "churn"]);
    }
}
