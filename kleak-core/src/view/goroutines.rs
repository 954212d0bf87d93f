//! Go processes and their groups of goroutines.

use ratatui::text::Span;

use super::{
    document::{Block, Section, StackLine, captioned},
    groups::place_cells,
    plot::Plot,
    style,
    table::{Column, Table, nonzero},
};
use crate::{
    code::Frame,
    report::{FindingDetail, GoDetail, GoGroupDetail},
    text,
};

const MAX_STACKS: usize = 3;
const MAX_PROCESSES: usize = 3;
/// A group outside a finding gets its stack shown once it has grown by more than requests come and go.
const NOTABLE_GROWTH: u32 = 20;

/// The growth of a finding's largest group, and the stacks. Both come from the finding, so they outlive the process.
pub fn evidence_sections(detail: &FindingDetail) -> Vec<Section> {
    let groups = detail.finding.evidence.goroutine_groups();
    let mut sections = Vec::new();
    if let Some(largest) = groups.first() {
        let chart = Plot::of_finding(detail, style::LEAK).map(Block::Plot);
        sections.push(captioned(format!("Goroutines in {}", largest.blocked_in), chart));
    }
    sections.extend(groups.iter().take(MAX_STACKS).map(|group| {
        let blamed = (&*group.blocked_in, &*group.blocked_at);
        stack(group.count, &group.wait_reason, &group.stack, blamed, (&group.created_by, &group.created_at))
    }));
    sections
}

/// For `explain`: the groups of each process, and the stacks of those that grow.
/// `leaks_shown` leaves out the stacks that [`evidence_sections`] has given.
pub fn processes(processes: &[GoDetail], leaks_shown: bool) -> Vec<Section> {
    let mut sections = Vec::new();
    for process in processes.iter().take(MAX_PROCESSES) {
        let name = format!("Goroutines of {}, pid {}", process.owner.process, process.pid);
        let caption = match &process.unsupported {
            Some(unsupported) => format!("{name}: {unsupported}"),
            None => format!("{name}: {} in all", process.count.unwrap_or_default()),
        };
        let mut blocks = vec![Block::Heading(caption, style::STRONG)];
        if !process.groups.is_empty() {
            blocks.push(Block::Table(groups(&process.groups)));
        }
        sections.push(blocks);
        let wanted =
            |group: &&GoGroupDetail| if group.leaking { !leaks_shown } else { group.grown >= NOTABLE_GROWTH };
        sections.extend(process.groups.iter().filter(wanted).take(MAX_STACKS).map(|group| {
            let (blamed, creator) = (&group.blocked_in, &group.created_by);
            let (blamed, creator) =
                ((&*blamed.function, &*blamed.position()), (&*creator.function, &*creator.position()));
            stack(group.count, &group.wait_reason, &group.stack, blamed, creator)
        }));
    }
    if let Some(more @ 1..) = processes.len().checked_sub(MAX_PROCESSES) {
        let note = format!("--output json has {} more.", text::counted(more, "Go process"));
        sections.push(vec![Block::Paragraph(note, style::FAINT)]);
    }
    sections
}

/// For `scan`: a line for each process, with its largest group or the reason why it has no count.
pub fn overview(processes: &[GoDetail]) -> Table {
    const COLUMNS: [Column; 6] = [
        Column::name("POD"),
        Column::name("UNIT").spare(2),
        Column::name("PROCESS"),
        Column::number("PID").spare(1),
        Column::number("GOROUTINES"),
        Column::name("LARGEST GROUP"),
    ];
    let any_pod = processes.iter().any(|process| !process.owner.pod.is_empty());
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
        let ([pod, unit], count) = (place_cells(&process.owner, any_pod), process.count.unwrap_or_default());
        vec![
            pod,
            unit,
            process.owner.process.clone().into(),
            process.pid.to_string().into(),
            nonzero(count),
            words,
        ]
    };
    Table::new(&COLUMNS, processes.iter().map(row))
}

fn groups(groups: &[GoGroupDetail]) -> Table {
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
    Table::new(&COLUMNS, groups.iter().map(row))
}

/// Laid out as Go's own tracebacks are. `blamed` and `creator` are each a function and its `FILE:LINE`.
fn stack(
    count: u32,
    wait_reason: &str,
    frames: &[Frame],
    blamed: (&str, &str),
    creator: (&str, &str),
) -> Section {
    let place = |position| StackLine { margin: "      ", text: position, ink: style::FAINT };
    let mut lines = Vec::new();
    for frame in frames {
        let position = frame.position();
        let is_blamed = (&*frame.function, &*position) == blamed;
        lines.extend([StackLine::frame(frame.function.to_string(), is_blamed), place(position)]);
    }
    lines.push(StackLine { margin: "  created by ", text: creator.0.into(), ink: style::PLAIN });
    lines.push(place(creator.1.into()));
    captioned(format!("{} [{wait_reason}]", text::counted(count, "goroutine")), Some(Block::Stack(lines)))
}
