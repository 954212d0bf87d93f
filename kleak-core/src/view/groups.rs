//! The table of who holds what, for `scan`, `top` and `explain`.

use std::collections::BTreeMap;

use ratatui::text::Span;

use super::{
    plot::sparkline,
    prose, style,
    table::{Column, Table, nonzero},
};
use crate::{
    kinds::symptoms::track::RESETS,
    observation::{Direction, Event, Owner, SocketState},
    report::{Finding, GroupSummary, Note},
    text,
};

const COLUMNS: [Column; 18] = [
    Column::name("POD"),
    Column::name("UNIT").spare(3),
    Column::name("CONTAINER").luxury(5),
    Column::name("PROCESS").readable_at(10),
    Column::number("PID").luxury(1),
    Column::word("DIR").luxury(4),
    Column::name("DESTINATION").readable_at(15),
    Column::number("HELD"),
    Column::number("STALE").spare(2),
    Column::number("CLOSE_WAIT").luxury(2),
    Column::number("DEAD").luxury(2),
    Column::number("FIN_WAIT").luxury(2),
    Column::number("SYN_SENT").luxury(2),
    Column::number("QUEUED").luxury(2),
    Column::number("OPENED").luxury(3),
    Column::number("RESETS").luxury(3),
    Column::word("TREND").spare(1),
    Column::word("FINDING"),
];

/// From this width on, a screen has room for a trend of twice the usual length.
const WIDE_SCREEN: usize = 120;
const TREND_COLUMNS: usize = 8;

/// Whose groups a table holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Node,
    /// One pod or process, which a title has named.
    One,
}

/// One row for each group, with trends that suit `width`.
pub fn groups(groups: &[&GroupSummary], scope: Scope, width: usize) -> Table {
    let trend_columns = if width >= WIDE_SCREEN { 2 * TREND_COLUMNS } else { TREND_COLUMNS };
    let any_pod = groups.iter().any(|group| !group.owner.pod.is_empty());
    let row = |group: &&GroupSummary| {
        let class = group.findings.iter().map(|kind| kind.class(Some(group.direction))).min();
        let ink = class.map_or(style::NEUTRAL, style::of_class);
        let state = |state| nonzero(group.sockets.get(&state).copied().unwrap_or(0));
        let ([pod, unit], container) = match scope {
            Scope::Node => (place_cells(&group.owner, any_pod), group.owner.container.as_str()),
            Scope::One => Default::default(),
        };
        let direction = match group.direction {
            _ if is_whole_process(group) => "",
            Direction::Inbound => "in",
            Direction::Outbound => "out",
        };
        let count = if is_whole_process(group) { String::new() } else { held(group).to_string() };
        let kinds: Vec<_> = group.findings.iter().map(|kind| kind.as_str()).collect();
        let held_any = group.sparkline.iter().any(|&count| count > 0);
        vec![
            pod,
            unit,
            container.to_owned().into(),
            group.owner.process.clone().into(),
            prose::pids(&group.pids, group.more_pids).into(),
            direction.into(),
            group.destination.clone().into(),
            Span::styled(count, if class.is_some() { ink } else { style::PLAIN }),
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
    Table::new(&COLUMNS, groups.iter().map(row))
}

/// The cells of the columns POD and UNIT. If the table has `any_pod`, a host process puts its unit under POD, so that
/// no table needs both columns.
pub(super) fn place_cells(owner: &Owner, any_pod: bool) -> [Span<'static>; 2] {
    if owner.pod.is_empty() && any_pod {
        let host = format!("(host) {}", owner.unit).trim_end().to_owned();
        [Span::styled(host, style::FAINT), Span::default()]
    } else {
        [prose::pod(owner).into(), owner.unit.clone().into()]
    }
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
    let counted = groups.iter().filter(|group| group.destination != "*" && !is_whole_process(group));
    let sockets: usize = counted.clone().map(|group| held(group) as usize).sum();
    format!("{} in {}", text::counted(sockets, "socket"), text::counted(counted.count(), "group"))
}

/// Puts groups in the order of their findings, which are worst first, and the rest after them as they were.
pub fn worst_first(groups: &mut [GroupSummary], findings: &[Finding]) {
    groups.sort_by_cached_key(|group| {
        findings.iter().position(|finding| is_about(finding, group)).unwrap_or(usize::MAX)
    });
}

/// Adds a row for each process that has a finding or a note about the whole process. Those belong to no group, and the
/// process may have no socket at all.
pub fn add_whole_processes(groups: &mut Vec<GroupSummary>, findings: &[Finding], notes: &[Note]) {
    let findings =
        findings.iter().map(|it| (&it.owner, &it.destination, (&it.pids, it.more_pids), Some(it.kind)));
    let notes = notes.iter().map(|it| (&it.owner, &it.destination, (&it.pids, it.more_pids), None));
    let mut rows = BTreeMap::new();
    for (owner, _, (pids, more_pids), kind) in
        findings.chain(notes).filter(|(_, destination, ..)| destination.is_empty())
    {
        let row = rows.entry(owner).or_insert_with(|| GroupSummary {
            pids: pids.clone(),
            more_pids,
            ..GroupSummary::empty(owner.clone(), Direction::Outbound, String::new())
        });
        row.findings.extend(kind);
    }
    groups.extend(rows.into_values());
}

fn is_whole_process(group: &GroupSummary) -> bool {
    group.destination.is_empty()
}

pub fn is_about(finding: &Finding, group: &GroupSummary) -> bool {
    is_named(group, &finding.owner, &finding.direction, &finding.destination)
}

/// A note on several destinations goes with each of its process's groups in that direction.
pub fn has_note(group: &GroupSummary, note: &Note) -> bool {
    let destination = if note.destination == "*" { &group.destination } else { &note.destination };
    is_named(group, &note.owner, &note.direction, destination)
}

fn is_named(group: &GroupSummary, owner: &Owner, direction: &str, destination: &str) -> bool {
    (owner, destination) == (&group.owner, &*group.destination)
        && (is_whole_process(group) || direction == group.direction.as_str())
}
