//! Verdicts: pure rules over history, and the life of a finding from opening to clearing.

mod docket;
mod exponential;
mod finding;
mod judge;
mod pile;
mod report;
mod rules;
mod selector;
mod subject;
#[cfg(test)]
mod tests;
mod trend;
mod verdict;

pub use docket::{Case, Change};
pub use finding::{Class, ClearReason, Cleared, Finding};
pub use judge::{Judge, Settings};
pub use report::{Explanation, FindingDetail, GroupSummary, Point, ProcessDetail, Target};
pub use rules::{
    FindingKind,
    goroutines::{self, GoDetail, Goroutines},
};
pub use selector::Selector;
