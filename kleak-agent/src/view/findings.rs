//! A list of findings.

use ratatui::text::{Line, Span};

use super::{
    groups::pod_cell,
    prose, style,
    table::{Column, table},
};
use crate::{
    findings::{Class, ClearReason, Finding},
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

/// One line per finding where that fits, and else each summary under its row.
pub fn findings(findings: &[&Finding], width: usize) -> Vec<Line<'static>> {
    lay_out(findings, |finding| prose::age(&finding.since), width)
}

/// The same without ages, which one look does not know.
pub fn of_one_look(findings: &[&Finding], width: usize) -> Vec<Line<'static>> {
    lay_out(findings, |_| String::new(), width)
}

fn lay_out(findings: &[&Finding], age: fn(&Finding) -> String, width: usize) -> Vec<Line<'static>> {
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
            summary(finding).into(),
        ]
    };
    let rows: Vec<_> = findings.iter().map(row).collect();
    let whole = table(&COLUMNS, &rows, usize::MAX);
    if whole.iter().all(|line| line.width() <= width) {
        return whole;
    }
    let mut rows = table(&COLUMNS[..COLUMNS.len() - 1], &rows, width).into_iter();
    let mut lines: Vec<_> = rows.next().into_iter().collect();
    for (row, finding) in rows.zip(findings) {
        lines.push(row);
        lines.extend(prose::labelled(
            Span::styled("  └ ", style::FAINT),
            &summary(finding),
            style::PLAIN,
            width,
        ));
    }
    lines
}

fn summary(finding: &Finding) -> String {
    match status(finding) {
        Some(status) => format!("[{status}] {}", finding.summary),
        None => finding.summary.clone(),
    }
}

/// What sets a finding apart from an open one.
pub fn status(finding: &Finding) -> Option<String> {
    let cleared = finding
        .cleared
        .as_ref()
        .map(|it| format!("cleared {} ago: {}", prose::age(&it.at), it.reason.as_str()));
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
