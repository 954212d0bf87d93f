//! Every finding of a node in full, for the page of a whole recording.

use super::{finding::in_full, listing::listing};
use crate::{
    query::Listed,
    report::FindingDetail,
    view::{
        document::{Block, Section},
        findings::{NOTES, findings, notes, tally},
        groups::Scope,
        style,
    },
};

/// A store keeps 200 cleared findings, and nobody reads that many plots.
const MAX_IN_FULL: usize = 20;

/// `details` are those of the findings in `listed`.
pub fn whole_node(node: &str, listed: &Listed, details: &[FindingDetail]) -> Vec<Section> {
    let all: Vec<_> = listed.findings.iter().collect();
    let open = all.iter().copied().filter(|finding| finding.cleared.is_none() && !finding.muted);
    let mut verdict = tally(open.clone());
    if open.count() == 0 && !all.is_empty() {
        verdict.content = "only muted or cleared findings".into();
    }
    let mut sections = vec![vec![Block::Title(format!("Node {node}"), verdict)]];
    if all.len() > 1 {
        sections.push(vec![Block::Table(findings(&all, listed.now))]);
    }
    if details.len() > MAX_IN_FULL {
        let words = format!("The first {MAX_IN_FULL} follow in full; --explain shows those of any pod.");
        sections.push(vec![Block::Paragraph(words, style::FAINT)]);
    }
    sections.extend(details.iter().take(MAX_IN_FULL).flat_map(|it| in_full(it, listed.now, Scope::Node)));
    sections.push(listing(NOTES, listed.notes.as_deref().unwrap_or_default(), notes));
    sections
}
