//! The table of who holds what, for `scan`, `top` and `explain`.

use ratatui::text::{Line, Span};

use super::{
    plot::sparkline,
    prose, style,
    table::{Column, nonzero, table},
};
use crate::{
    findings::{Finding, GroupSummary},
    snapshot::{Direction, Event, SocketState},
};

const COLUMNS: [Column; 17] = [
    Column::name("POD"),
    Column::name("CONTAINER").spare(7),
    Column::name("PROCESS"),
    Column::number("PID").spare(3),
    Column::word("DIR").spare(6),
    Column::name("DESTINATION"),
    Column::number("HELD"),
    Column::number("STALE").spare(2),
    Column::number("CLOSE_WAIT").spare(4),
    Column::number("DEAD").spare(4),
    Column::number("FIN_WAIT").spare(4),
    Column::number("SYN_SENT").spare(4),
    Column::number("QUEUED").spare(4),
    Column::number("OPENED").spare(5),
    Column::number("RESETS").spare(5),
    Column::word("TREND").spare(1),
    Column::word("FINDING"),
];

/// Only the resets that hurt somebody, as `reset_storm` counts them.
const RESETS: [Event; 3] = [Event::ReceivedRefused, Event::ReceivedError, Event::SentUnreadData];

/// Whose groups a table holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Node,
    /// One pod or process, which a title has named.
    One,
}

/// The heading, and then one line per group.
pub fn groups(groups: &[&GroupSummary], scope: Scope, width: usize) -> Vec<Line<'static>> {
    let trend_columns = if width >= 120 { 16 } else { 8 };
    let any_pod = groups.iter().any(|group| !group.owner.pod.is_empty());
    let row = |group: &&GroupSummary| {
        let class = group.findings.iter().map(|kind| kind.class(Some(group.direction))).min();
        let ink = class.map_or(style::NEUTRAL, style::of_class);
        let state = |state| nonzero(group.sockets.get(&state).copied().unwrap_or(0));
        let (pod, container) = match scope {
            Scope::Node if group.owner.pod.is_empty() && any_pod => {
                (Span::styled("(host)", style::FAINT), "")
            }
            Scope::Node => (prose::pod(&group.owner).into(), group.owner.container.as_str()),
            Scope::One => (Span::default(), ""),
        };
        let kinds: Vec<_> = group.findings.iter().map(|kind| kind.as_str()).collect();
        let held_any = group.sparkline.iter().any(|&count| count > 0);
        vec![
            pod,
            container.to_owned().into(),
            group.owner.process.clone().into(),
            prose::pids(&group.pids).into(),
            if group.direction == Direction::Inbound { "in" } else { "out" }.into(),
            group.destination.clone().into(),
            Span::styled(held(group).to_string(), if class.is_some() { ink } else { style::PLAIN }),
            nonzero(stale(group)),
            state(SocketState::CloseWait),
            state(SocketState::Dead),
            state(SocketState::FinWait),
            state(SocketState::SynSent),
            nonzero(group.accept_queue.map_or(0, |queue| queue.length)),
            nonzero(group.events[Event::Opened]),
            nonzero(RESETS.iter().map(|&event| group.events[event]).sum::<u64>()),
            Span::styled(sparkline(&group.sparkline, if held_any { trend_columns } else { 0 }), ink),
            Span::styled(kinds.join(","), ink),
        ]
    };
    table(&COLUMNS, &groups.iter().map(row).collect::<Vec<_>>(), width)
}

pub fn held(group: &GroupSummary) -> u32 {
    group.sockets.values().sum()
}

pub fn stale(group: &GroupSummary) -> u32 {
    group.stale.values().sum()
}

/// As in `412 sockets in 9 groups`.
pub fn totals(groups: &[GroupSummary]) -> String {
    // `*` is the sum of a process's other groups.
    let counted = groups.iter().filter(|group| group.destination != "*");
    let sockets: usize = counted.clone().map(|group| held(group) as usize).sum();
    format!("{} in {}", prose::count(sockets, "socket"), prose::count(counted.count(), "group"))
}

/// Puts groups in the order of their findings, which are worst first, and the rest after them as they were.
pub fn worst_first(groups: &mut [GroupSummary], findings: &[Finding]) {
    groups.sort_by_cached_key(|group| {
        findings.iter().position(|finding| is_about(finding, group)).unwrap_or(usize::MAX)
    });
}

/// A finding about a whole process is about each of its groups.
pub fn is_about(finding: &Finding, group: &GroupSummary) -> bool {
    finding.owner == group.owner
        && (finding.direction.is_empty()
            || finding.direction == group.direction.as_str() && finding.destination == group.destination)
}
