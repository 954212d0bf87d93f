//! Lists of findings and of notes.

use std::time::Duration;

use ratatui::text::{Line, Span};

use super::{
    groups::pod_cell,
    prose, style,
    table::{Column, table},
};
use crate::{
    control::Listed,
    findings::{Class, ClearReason},
    report::{Finding, Note},
    text,
};

const COLUMNS: [Column; 8] = [
    Column::word("CLASS"),
    Column::word("KIND"),
    Column::name("POD"),
    Column::name("PROCESS").readable_at(10),
    Column::number("PID").spare(1),
    // The summary names it too.
    Column::name("DESTINATION").luxury(1),
    Column::number("AGE").spare(2),
    Column::word("SUMMARY"),
];

/// What `findings` and `replay` print.
pub fn listed(listed: &Listed, width: usize) -> Vec<Line<'static>> {
    let mut lines = match (listed.findings.is_empty(), &listed.notes) {
        (false, _) => findings(&listed.findings.iter().collect::<Vec<_>>(), listed.now, width),
        (true, None) => prose::paragraph("No open findings.", style::HEALTHY, width),
        (true, Some(_)) => prose::paragraph("No findings.", style::HEALTHY, width),
    };
    if let Some(all) = listed.notes.as_ref().filter(|notes| !notes.is_empty()) {
        lines.push(Line::default());
        lines.extend(prose::paragraph("Notes, which accuse nobody", style::STRONG, width));
        lines.extend(notes(all, width));
    }
    lines
}

/// `now` is the time since the Unix epoch. A cleared finding has the age at which it cleared.
pub fn findings(findings: &[&Finding], now: Duration, width: usize) -> Vec<Line<'static>> {
    let end = |finding: &Finding| finding.cleared.as_ref().map_or(now, |cleared| prose::time(&cleared.at));
    lay_out(findings, |finding| prose::age(&finding.since, end(finding)), now, width)
}

pub fn notes(notes: &[Note], width: usize) -> Vec<Line<'static>> {
    let any_pod = notes.iter().any(|note| !note.owner.pod.is_empty());
    let row = |note: &Note| {
        let cells =
            [note.owner.process.clone(), prose::pids(&note.pids), note.destination.clone(), String::new()];
        let start =
            [Span::styled("note", style::NEUTRAL), note.kind.as_str().into(), pod_cell(&note.owner, any_pod)];
        start
            .into_iter()
            .chain(cells.map(Span::raw))
            .chain([format!("{}: {}", note.summary, note.reason).into()])
            .collect()
    };
    fitted(&notes.iter().map(row).collect::<Vec<_>>(), width)
}

/// The same without ages, which one look does not know.
pub fn of_one_look(findings: &[&Finding], width: usize) -> Vec<Line<'static>> {
    lay_out(findings, |_| String::new(), Duration::ZERO, width)
}

fn lay_out(
    findings: &[&Finding],
    age: impl Fn(&Finding) -> String,
    now: Duration,
    width: usize,
) -> Vec<Line<'static>> {
    let any_pod = findings.iter().any(|finding| !finding.owner.pod.is_empty());
    let row = |finding: &&Finding| {
        let ink = style::of_finding(finding);
        vec![
            Span::styled(finding.class.as_str(), ink),
            Span::styled(finding.kind.as_str(), ink),
            pod_cell(&finding.owner, any_pod),
            finding.owner.process.clone().into(),
            prose::pids(&finding.pids).into(),
            finding.destination.clone().into(),
            age(finding).into(),
            summary(finding, now).into(),
        ]
    };
    fitted(&findings.iter().map(row).collect::<Vec<_>>(), width)
}

/// One line for each row where that fits, and else each summary under its row.
fn fitted(rows: &[Vec<Span<'static>>], width: usize) -> Vec<Line<'static>> {
    let whole = table(&COLUMNS, rows, usize::MAX);
    if whole.iter().all(|line| line.width() <= width) {
        return whole;
    }
    let summary = COLUMNS.len() - 1;
    let mut short = table(&COLUMNS[..summary], rows, width).into_iter();
    let mut lines: Vec<_> = short.next().into_iter().collect();
    for (line, row) in short.zip(rows) {
        lines.push(line);
        lines.extend(prose::labelled(
            Span::styled("  └ ", style::FAINT),
            &row[summary].content,
            style::PLAIN,
            width,
        ));
    }
    lines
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

/// Whether another finding carries on its story.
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
