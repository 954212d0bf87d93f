//! Processes with their descriptors by type, and what those lead to.

use ratatui::text::Span;

use super::{
    document::{Block, Section},
    groups::{Scope, place_cells},
    style,
    table::{Column, Table},
};
use crate::{
    observation::Process,
    report::{ProcessDetail, evidence::TargetEvidence},
};

const COLUMNS: [Column; 9] = [
    Column::name("POD"),
    Column::name("UNIT").spare(1),
    Column::name("CONTAINER").luxury(1),
    Column::name("PROCESS").readable_at(10),
    Column::number("PID"),
    Column::number("DESCRIPTORS"),
    Column::number("LIMIT"),
    Column::number("USED"),
    Column::name("TYPES"),
];
/// The line of a process names this many types, most first. JSON has all.
const MAX_TYPES: usize = 5;
/// A target with fewer descriptors than this is not worth naming.
const NOTABLE: u32 = 10;

pub fn processes(details: &[ProcessDetail], scope: Scope) -> Table {
    let any_pod = details.iter().any(|detail| !detail.owner.pod.is_empty());
    let row = |ProcessDetail { owner, process, .. }: &ProcessDetail| {
        let ink = if process.is_past_half() { style::SYMPTOM } else { style::PLAIN };
        let [pod, unit] = if scope == Scope::Node { place_cells(owner, any_pod) } else { Default::default() };
        vec![
            pod,
            unit,
            owner.container.clone().into(),
            owner.process.clone().into(),
            process.id.pid.to_string().into(),
            Span::styled(process.descriptors.to_string(), ink),
            process.descriptor_limit.to_string().into(),
            Span::styled(
                process.usage_ratio().map(|it| format!("{}%", (it * 100.0).floor())).unwrap_or_default(),
                ink,
            ),
            types(process).into(),
        ]
    };
    Table::new(&COLUMNS, details.iter().map(row))
}

/// What fills each of these processes, as in `java (pid 4711) holds /data/ (900 file)`.
pub fn fillings(details: &[ProcessDetail]) -> Section {
    let sentence = |ProcessDetail { owner, process, targets: all }: &ProcessDetail| {
        let notable = targets(&all[..all.partition_point(|target| target.count >= NOTABLE)])?;
        Some(Block::Paragraph(
            format!("{} (pid {}) holds {notable}", owner.process, process.id.pid),
            style::PLAIN,
        ))
    };
    details.iter().filter_map(sentence).collect()
}

/// As in `300 udp, 12 tcp, 3 file`.
pub fn types(process: &Process) -> String {
    let ranked = process.types.ranked().into_iter();
    let mut types: Vec<_> = ranked.map(|(kind, count)| format!("{count} {}", kind.as_str())).collect();
    if types.len() > MAX_TYPES {
        types.splice(MAX_TYPES.., ["...".to_owned()]);
    }
    types.join(", ")
}

/// A list of `evidence.targets`, less those that only repeat their type.
pub fn targets(list: &[TargetEvidence]) -> Option<String> {
    let words = |TargetEvidence { target, count, descriptor_type, peer }: &TargetEvidence| {
        let peer = peer.as_ref().map(|peer| format!(", served by {peer}")).unwrap_or_default();
        format!("{target} ({count} {}{peer})", descriptor_type.0.as_str())
    };
    let named: Vec<_> =
        list.iter().filter(|it| it.target != it.descriptor_type.0.as_str()).map(words).collect();
    (!named.is_empty()).then(|| named.join(", "))
}
