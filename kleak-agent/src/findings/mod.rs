//! From observations to findings. docs/detection.md has the model.
//!
//! The `rules` propose candidates, `relate` explains one by another, and the `store` opens, keeps and clears
//! findings. All of that is typed; `describe` puts it into words and JSON for the outputs.

mod advice;
mod candidate;
mod describe;
mod detector;
mod finding;
mod kind;
mod other_ends;
mod relate;
mod report;
mod rules;
mod selector;
mod settings;
mod sockets;
mod store;
#[cfg(test)]
mod tests;

pub use describe::GroupEvidence;
pub use detector::Detector;
pub use finding::{Change, ClearReason, Finding, Note};
pub use kind::{Class, FindingKind};
pub use report::{Explanation, FindingDetail, GoDetail, GoGroupDetail, GroupSummary, ProcessDetail, Target};
pub use rules::goroutines::{Goroutines, is_crowd};
pub use selector::Selector;
pub use settings::Settings;
