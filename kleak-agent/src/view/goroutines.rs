//! Go processes and their groups of goroutines.

use ratatui::text::{Line, Span};
use serde::Deserialize;

use super::{
    plot, prose, style,
    table::{Column, nonzero, table},
};
use crate::{
    report::{FindingDetail, GoDetail, GoGroupDetail, GroupEvidence},
    symbols::Frame,
    text,
};

type Section = Vec<Line<'static>>;

const MAX_STACKS: usize = 3;
const MAX_PROCESSES: usize = 3;
/// A group outside a finding gets its stack shown once it has grown by more than requests come and go.
const NOTABLE_GROWTH: u32 = 20;

/// The growth of a finding's largest group, and the stacks. They outlive the process.
pub fn exhibits(detail: &FindingDetail, width: usize) -> Vec<Section> {
    let groups = detail
        .finding
        .evidence
        .get("groups")
        .and_then(|groups| Vec::<GroupEvidence>::deserialize(groups).ok());
    let groups = groups.unwrap_or_default();
    let mut sections = Vec::new();
    let chart = plot::of_finding(detail, style::LEAK, width);
    if let Some(largest) = groups.first().filter(|_| !chart.is_empty()) {
        let caption = format!("Goroutines in {}", largest.blocked_in);
        sections.push([prose::paragraph(&caption, style::STRONG, width), chart].concat());
    }
    sections.extend(groups.iter().take(MAX_STACKS).map(|group| {
        let blamed = (&*group.blocked_in, &*group.blocked_at);
        stack(
            group.count,
            &group.wait_reason,
            &group.stack,
            blamed,
            (&group.created_by, &group.created_at),
            width,
        )
    }));
    sections
}

/// For `explain`: the groups of each process, and the stacks of those that grow.
/// `leaks_shown` leaves out the stacks that [`exhibits`] has given.
pub fn processes(processes: &[GoDetail], leaks_shown: bool, width: usize) -> Vec<Section> {
    let mut sections = Vec::new();
    for process in processes.iter().take(MAX_PROCESSES) {
        let name = format!("Goroutines of {}, pid {}", process.owner.process, process.pid);
        let caption = match &process.unsupported {
            Some(unsupported) => format!("{name}: {unsupported}"),
            None => format!("{name}: {} in all", process.count.unwrap_or_default()),
        };
        let mut lines = prose::paragraph(&caption, style::STRONG, width);
        if !process.groups.is_empty() {
            lines.extend(groups(&process.groups, width));
        }
        sections.push(lines);
        let wanted =
            |group: &&GoGroupDetail| if group.leaking { !leaks_shown } else { group.grown >= NOTABLE_GROWTH };
        sections.extend(process.groups.iter().filter(wanted).take(MAX_STACKS).map(|group| {
            let (blamed, creator) = (&group.blocked_in, &group.created_by);
            let (blamed, creator) =
                ((&*blamed.function, &*blamed.position()), (&*creator.function, &*creator.position()));
            stack(group.count, &group.wait_reason, &group.stack, blamed, creator, width)
        }));
    }
    if let Some(more @ 1..) = processes.len().checked_sub(MAX_PROCESSES) {
        let note = format!("--output json has {} more.", text::counted(more, "Go process"));
        sections.push(prose::paragraph(&note, style::FAINT, width));
    }
    sections
}

/// For `scan`: a line for each process, with its largest group or the reason why it has no count.
pub fn overview(processes: &[GoDetail], width: usize) -> Section {
    const COLUMNS: [Column; 5] = [
        Column::name("POD"),
        Column::name("PROCESS"),
        Column::number("PID").spare(1),
        Column::number("GOROUTINES"),
        Column::name("LARGEST GROUP"),
    ];
    let row = |process: &GoDetail| {
        let largest = process.groups.iter().rev().max_by_key(|group| group.count);
        let words = match (&process.unsupported, largest) {
            (Some(unsupported), _) => Span::styled(unsupported.to_string(), style::SYMPTOM),
            (None, Some(group)) => {
                let words = format!("{} in {} at {}", group.count, group.wait_reason, group.blocked_in);
                Span::styled(words, if group.leaking { style::LEAK } else { style::PLAIN })
            }
            (None, None) => Span::default(),
        };
        let names = [prose::pod(&process.owner), process.owner.process.clone(), process.pid.to_string()];
        names.into_iter().map(Span::raw).chain([nonzero(process.count.unwrap_or_default()), words]).collect()
    };
    table(&COLUMNS, &processes.iter().map(row).collect::<Vec<_>>(), width)
}

fn groups(groups: &[GoGroupDetail], width: usize) -> Section {
    const COLUMNS: [Column; 5] = [
        Column::number("COUNT"),
        Column::number("GROWN"),
        Column::word("WAITING IN"),
        Column::name("AT"),
        Column::name("STARTED BY").spare(1),
    ];
    let row = |group: &GoGroupDetail| {
        vec![
            Span::styled(group.count.to_string(), if group.leaking { style::LEAK } else { style::PLAIN }),
            nonzero(group.grown),
            Span::raw(group.wait_reason.clone()),
            Span::raw(group.blocked_in.to_string()),
            Span::raw(group.created_by.short_function().to_owned()),
        ]
    };
    table(&COLUMNS, &groups.iter().map(row).collect::<Vec<_>>(), width)
}

/// Laid out as Go's own tracebacks are. `blamed` and `creator` are each a function and its `FILE:LINE`.
fn stack(
    count: u32,
    wait_reason: &str,
    frames: &[Frame],
    blamed: (&str, &str),
    creator: (&str, &str),
    width: usize,
) -> Section {
    let caption = format!("{} [{wait_reason}]", text::counted(count, "goroutine"));
    let mut lines = prose::paragraph(&caption, style::STRONG, width);
    let mut add = |label: &'static str, function: &str, position: &str, ink| {
        lines.extend(prose::labelled(Span::raw(label), function, ink, width));
        lines.extend(prose::labelled(Span::raw("      "), position, style::FAINT, width));
    };
    for frame in frames {
        let position = frame.position();
        let (label, ink) = if (&*frame.function, &*position) == blamed {
            ("> ", style::STRONG)
        } else {
            ("  ", style::PLAIN)
        };
        add(label, &frame.function, &position, ink);
    }
    add("  created by ", creator.0, creator.1, style::PLAIN);
    lines
}
