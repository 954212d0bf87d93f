//! Lists of findings and of notes.

use std::time::Duration;

use ratatui::text::{Line, Span};

use super::{
    groups::place_cells,
    prose, style,
    table::{Column, Table},
};
use crate::{
    findings::{Class, ClearReason},
    query::Listed,
    report::{Finding, Note},
    text,
};

pub const NOTES: &str = "Notes (not leaks)";

const COLUMNS: [Column; 11] = [
    Column::word("CLASS"),
    Column::word("KIND"),
    Column::name("POD"),
    Column::name("UNIT"),
    // A pod's name mostly begins with that of its workload.
    Column::name("WORKLOAD").luxury(2),
    Column::name("IMAGE").luxury(3),
    Column::name("PROCESS").readable_at(10),
    Column::number("PID").spare(1),
    // The summary names the destination too.
    Column::name("DESTINATION").luxury(1),
    Column::number("AGE").spare(2),
    Column::sentence("SUMMARY"),
];

/// What `findings` and `replay` print.
pub fn listed(listed: &Listed, width: usize) -> Vec<Line<'static>> {
    let mut lines = match (listed.findings.is_empty(), &listed.notes) {
        (false, _) => findings(&listed.findings.iter().collect::<Vec<_>>(), listed.now).lines(width),
        (true, None) => prose::paragraph("No open findings.", style::HEALTHY, width),
        (true, Some(_)) => prose::paragraph("No findings.", style::HEALTHY, width),
    };
    if let Some(all) = listed.notes.as_ref().filter(|notes| !notes.is_empty()) {
        lines.push(Line::default());
        lines.extend(prose::paragraph(NOTES, style::STRONG, width));
        lines.extend(notes(all).lines(width));
    }
    lines
}

/// `now` is the time since the Unix epoch. A cleared finding has the age at which it cleared.
pub fn findings(findings: &[&Finding], now: Duration) -> Table {
    let end = |finding: &Finding| {
        finding.cleared.as_ref().map_or(now, |cleared| text::parse_timestamp(&cleared.at).unwrap_or_default())
    };
    lay_out(findings, |finding| prose::age(&finding.since, end(finding)), now)
}

pub fn notes(notes: &[Note]) -> Table {
    let any_pod = notes.iter().any(|note| !note.owner.pod.is_empty());
    let row = |note: &Note| {
        let [pod, unit] = place_cells(&note.owner, any_pod);
        vec![
            Span::styled("note", style::NEUTRAL),
            note.kind.as_str().into(),
            pod,
            unit,
            Span::default(),
            Span::default(),
            note.owner.process.clone().into(),
            prose::pids(&note.pids, note.more_pids).into(),
            note.destination.clone().into(),
            Span::default(),
            format!("{}: {}", note.summary, note.reason).into(),
        ]
    };
    Table::new(&COLUMNS, notes.iter().map(row))
}

/// The table of findings without their ages, which one look does not know.
pub fn of_one_look(findings: &[&Finding]) -> Table {
    lay_out(findings, |_| String::new(), Duration::ZERO)
}

fn lay_out(findings: &[&Finding], age: impl Fn(&Finding) -> String, now: Duration) -> Table {
    let any_pod = findings.iter().any(|finding| !finding.owner.pod.is_empty());
    let row = |finding: &&Finding| {
        let (ink, [pod, unit]) = (style::of_finding(finding), place_cells(&finding.owner, any_pod));
        vec![
            Span::styled(finding.class.as_str(), ink),
            Span::styled(finding.kind.as_str(), ink),
            pod,
            unit,
            prose::workload(finding).into(),
            finding.image.clone().into(),
            finding.owner.process.clone().into(),
            prose::pids(&finding.pids, finding.more_pids).into(),
            finding.destination.clone().into(),
            age(finding).into(),
            summary(finding, now).into(),
        ]
    };
    Table::new(&COLUMNS, findings.iter().map(row))
}

fn summary(finding: &Finding, now: Duration) -> String {
    match status(finding, now) {
        Some(status) => format!("[{status}] {}", finding.summary),
        None => finding.summary.clone(),
    }
}

/// What sets a finding apart from an open one.
pub fn status(finding: &Finding, now: Duration) -> Option<String> {
    let cleared = finding
        .cleared
        .as_ref()
        .map(|it| format!("cleared {} ago: {}", prose::age(&it.at, now), it.reason.as_str()));
    match cleared {
        Some(cleared) if finding.muted => Some(format!("muted, {cleared}")),
        None if finding.muted => Some("muted".into()),
        cleared => cleared,
    }
}

/// Whether it cleared only because another finding took its place.
pub fn is_replaced(finding: &Finding) -> bool {
    finding.cleared.as_ref().is_some_and(|cleared| cleared.reason == ClearReason::Replaced)
}

/// As in `2 leaks, 1 symptom`, in the colour of the worst.
pub fn tally<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Span<'static> {
    let classes: Vec<_> = findings.into_iter().map(|finding| finding.class).collect();
    let Some(&worst) = classes.iter().min() else { return Span::styled("no findings", style::HEALTHY) };
    let counts =
        [Class::Leak, Class::Symptom].map(|class| (classes.iter().filter(|&&it| it == class).count(), class));
    let counts = counts.iter().filter(|(count, _)| *count > 0);
    let words: Vec<_> = counts.map(|(count, class)| text::counted(*count, class.as_str())).collect();
    Span::styled(words.join(", "), style::of_class(worst))
}
