//! All that is known of one pod or process, the verdict first.

mod finding;
pub mod origins;
mod sockets;

pub use finding::in_full;
use ratatui::text::{Line, Span};

use super::{
    descriptors,
    findings::{findings, is_replaced, notes, tally},
    goroutines,
    groups::{self, Scope},
    plot::plot,
    prose, style,
};
use crate::{
    control::Explained,
    findings::FindingKind,
    report::{FindingDetail, Target, urgency},
    text,
};

/// Each takes about a screen. Further findings get a line each.
const MAX_IN_FULL: usize = 2;
const MAX_ROWS: usize = 8;
/// Enough of a healthy group's past to show that it levels off or comes back down.
const HEALTHY_WINDOWS: f32 = 12.0;

type Section = Vec<Line<'static>>;

pub fn explain(explained: &Explained, width: usize) -> Vec<Line<'static>> {
    let known = &explained.explanation;
    let (full, others) = choose(&known.findings);
    let mut sections = vec![title(explained, width)];
    if !known.findings.iter().any(|detail| detail.finding.cleared.is_none()) && !known.processes.is_empty() {
        sections.extend(health(explained, full.is_empty(), width));
    }
    sections.extend(full.iter().map(|detail| in_full(detail, explained.now, width)));
    sections.push(listing("Other findings", &others, width, |others| {
        findings(&others.iter().map(|detail| &detail.finding).collect::<Vec<_>>(), explained.now, width)
    }));
    sections.push(listing("Notes, which accuse nobody", &known.notes, width, |some| notes(some, width)));
    sections.push(listing("Connections", &known.groups, width, |details| {
        groups::groups(&details.iter().map(|detail| &detail.summary).collect::<Vec<_>>(), Scope::One, width)
    }));
    let leaks_shown = full.iter().any(|it| it.finding.kind == FindingKind::Goroutines);
    sections.extend(goroutines::processes(&known.goroutines, leaks_shown, width));
    let mut busiest = known.processes.clone();
    busiest.sort_by_key(|detail| urgency(&detail.process));
    sections.push(listing("Processes", &busiest, width, |busiest| {
        descriptors::processes(busiest, Scope::One, width)
    }));
    join(sections)
}

/// The findings to show in full, and the rest. They come worst first, and then the cleared ones, newest first.
fn choose(findings: &[FindingDetail]) -> (Vec<&FindingDetail>, Vec<&FindingDetail>) {
    let mut ranked: Vec<_> = findings.iter().collect();
    // A symptom often outlasts the leak that killed its pod.
    ranked.sort_by_key(|FindingDetail { finding, .. }| {
        (finding.cleared.is_some(), finding.muted, is_replaced(finding), finding.class)
    });
    let (mut full, mut others) = (Vec::<&FindingDetail>::new(), Vec::new());
    for detail in ranked {
        let finding = &detail.finding;
        let adds = |shown: &&FindingDetail| {
            let matters = finding.cleared.is_none() || finding.class < shown.finding.class;
            matters && !finding.muted && finding.kind != shown.finding.kind
        };
        if full.len() < MAX_IN_FULL && full.iter().all(adds) { &mut full } else { &mut others }.push(detail);
    }
    (full, others)
}

fn title(explained: &Explained, width: usize) -> Section {
    let known = &explained.explanation;
    let name = match &explained.target {
        Target::Pod { namespace, pod } => format!("{namespace}/{pod}"),
        Target::Pid(pid) => {
            let mut owners = known
                .processes
                .iter()
                .map(|it| &it.owner)
                .chain(known.findings.iter().map(|it| &it.finding.owner));
            match owners.next().map(prose::pod).filter(|pod| !pod.is_empty()) {
                Some(pod) => format!("pid {pid} of {pod}"),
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
    prose::headline(&format!("{name} on {}: ", explained.node), verdict, width)
}

/// Why there is nothing to report, with the largest group to show for it.
fn health(explained: &Explained, illustrated: bool, width: usize) -> Vec<Section> {
    let details = &explained.explanation.groups;
    let Some(largest) = details.first() else {
        return vec![prose::paragraph("It holds no TCP connection.", style::PLAIN, width)];
    };
    let summaries: Vec<_> = details.iter().map(|detail| detail.summary.clone()).collect();
    let watched = details
        .iter()
        .filter_map(|detail| detail.history.first())
        .map(|point| point.seconds_ago)
        .fold(0.0, f32::max);
    let (holds, seen, needed) =
        (groups::totals(&summaries), prose::seconds(watched.into()), explained.window * 5 / 2);
    let mut words = if watched < needed.as_secs_f32() {
        format!(
            "It holds {holds}. kleak has seen them for {seen}, and growth takes up to {} to judge.",
            text::duration(needed)
        )
    } else {
        format!(
            "It holds {holds}. kleak has watched them for {seen}, and no rule finds a leak or a symptom now."
        )
    };
    if summaries.iter().any(|group| groups::stale(group) > 0) {
        words += " Stale sockets alone are no leak: a pool is idle too.";
    }
    let mut sections = vec![prose::paragraph(&words, style::PLAIN, width)];
    if illustrated {
        let group = &largest.summary;
        let span = explained.window.as_secs_f32() * HEALTHY_WINDOWS;
        let chart = plot(&largest.history, span, style::NEUTRAL, width);
        let place = prose::place(group.direction.as_str(), &group.destination);
        sections.push(captioned(&format!("Sockets that {} holds{place}", group.owner.process), chart, width));
        sections.push(sockets::samples(&largest.samples, width));
    }
    sections
}

/// The first few `items` under a caption.
fn listing<T>(caption: &str, items: &[T], width: usize, lay_out: impl FnOnce(&[T]) -> Section) -> Section {
    match items.len() {
        0 => Vec::new(),
        1..=MAX_ROWS => captioned(caption, lay_out(items), width),
        all => {
            let caption = format!("{caption} ({MAX_ROWS} of {all}; --output json has all)");
            captioned(&caption, lay_out(&items[..MAX_ROWS]), width)
        }
    }
}

/// Empty if `body` is.
fn captioned(caption: &str, body: Section, width: usize) -> Section {
    if body.is_empty() { body } else { [prose::paragraph(caption, style::STRONG, width), body].concat() }
}

/// With a blank line between those that are not empty.
fn join(mut sections: Vec<Section>) -> Section {
    sections.retain(|section| !section.is_empty());
    sections.join(&Line::default())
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
                "node": "", "namespace": "", "pod": "", "container": "", "process": "", "direction": "",
                "destination": "", "pids": [], "since": "", "summary": "", "evidence": {},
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
