//! What came of a scene.

use crate::{
    findings::{ClearReason, Detector, FindingKind},
    observation::Observation,
    report::{self, Change, Finding},
};

pub struct Outcome {
    pub detector: Detector,
    /// Each with its time in windows.
    pub changes: Vec<(f64, Change)>,
}

impl Outcome {
    pub fn new(detector: Detector) -> Self {
        Self { detector, changes: Vec::new() }
    }

    /// Adds the census of time `now`.
    pub fn evaluate(&mut self, now: f64, observation: &Observation) {
        let changed = self.detector.evaluate(observation);
        self.changes
            .extend(report::changes(&self.detector, &changed).into_iter().map(|change| (now, change)));
    }

    /// The reasons of the notes, as they are now.
    pub fn reasons(&self) -> String {
        self.detector.notes().iter().map(|note| note.reason.as_str()).collect::<Vec<_>>().join("\n")
    }

    /// The changes, one to a line.
    pub fn story(&self) -> String {
        let lines = self.changes.iter().map(|(at, change)| {
            let (Change::Opened(finding) | Change::Cleared(finding)) = change;
            let sign = if finding.cleared.is_some() { '-' } else { '+' };
            format!("{at:.2} {sign}{} {}: {}", finding.kind.as_str(), finding.destination, finding.summary)
        });
        lines.collect::<Vec<_>>().join("\n")
    }

    #[track_caller]
    pub fn is_silent(&self) {
        assert!(self.changes.is_empty(), "{}", self.story());
    }

    /// Asserts that one finding opened, by `deadline`, and nothing else happened. Returns it as it is now.
    #[track_caller]
    pub fn reports(&self, kind: FindingKind, deadline: f64) -> Finding {
        let opened =
            matches!(&self.changes[..], [(at, Change::Opened(one))] if one.kind == kind && *at <= deadline);
        assert!(opened, "expected only {} by {deadline}, got:\n{}", kind.as_str(), self.story());
        self.detector.all().remove(0)
    }

    /// Asserts that one finding opened and then cleared within `span`, and nothing else happened.
    #[track_caller]
    pub fn clears(&self, kind: FindingKind, span: std::ops::Range<f64>) -> ClearReason {
        match &self.changes[..] {
            [(_, Change::Opened(_)), (at, Change::Cleared(one))] if one.kind == kind && span.contains(at) => {
                one.cleared.as_ref().unwrap().reason
            }
            _ => panic!("expected {} to clear in {span:?}, got:\n{}", kind.as_str(), self.story()),
        }
    }

    /// When each finding opened.
    pub fn opened(&self) -> impl Iterator<Item = (f64, &Finding)> {
        self.changes.iter().filter_map(|(at, change)| match change {
            Change::Opened(finding) => Some((*at, finding)),
            Change::Cleared(_) => None,
        })
    }

    pub fn kinds(&self) -> Vec<FindingKind> {
        let mut kinds: Vec<_> = self.opened().map(|(_, finding)| finding.kind).collect();
        kinds.sort();
        kinds
    }
}

/// Whether a number of the evidence is within `tolerance`, a share, of `expected`.
pub fn is_near(finding: &Finding, name: &str, expected: f64, tolerance: f64) -> bool {
    let value = finding.evidence.json()[name].as_f64();
    value.is_some_and(|value| (value / expected - 1.0).abs() <= tolerance)
}
