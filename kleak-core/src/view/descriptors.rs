//! Processes with their descriptors by type, and what those lead to.

use ratatui::text::Span;

use super::{
    groups::{Scope, place_cells},
    style,
    table::{Column, Table},
};
use crate::{
    observation::Process,
    report::{ProcessDetail, evidence::TargetEvidence},
};

const COLUMNS: [Column; 8] = [
    Column::name("POD"),
    Column::name("UNIT").spare(1),
    Column::name("CONTAINER").luxury(1),
    Column::name("PROCESS").readable_at(10),
    Column::number("PID"),
    Column::number("DESCRIPTORS"),
    Column::number("LIMIT"),
    Column::name("TYPES"),
];
/// The line of a process names this many types, most first. JSON has all.
const MAX_TYPES: usize = 5;
/// Past this share of its limit a process cannot double its descriptors, and their count is coloured.
const NOTABLE_USAGE: f64 = 0.5;

pub fn processes(details: &[ProcessDetail], scope: Scope) -> Table {
    let any_pod = details.iter().any(|detail| !detail.owner.pod.is_empty());
    let row = |ProcessDetail { owner, process }: &ProcessDetail| {
        let ink = if process.usage_ratio() > Some(NOTABLE_USAGE) { style::SYMPTOM } else { style::PLAIN };
        let [pod, unit] = if scope == Scope::Node { place_cells(owner, any_pod) } else { Default::default() };
        vec![
            pod,
            unit,
            owner.container.clone().into(),
            owner.process.clone().into(),
            process.id.pid.to_string().into(),
            Span::styled(process.descriptors.to_string(), ink),
            process.descriptor_limit.to_string().into(),
            types(process).into(),
        ]
    };
    Table::new(&COLUMNS, details.iter().map(row))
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
