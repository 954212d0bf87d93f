//! Turns what the detector knows into what the outputs write: words, JSON, and answers to the commands' questions.

mod advice;
mod answers;
pub mod clients;
mod describe;
pub mod evidence;
mod finding;
mod gather;
pub mod leak_report;
mod queries;
mod subject;
mod targets;
#[cfg(test)]
mod tests;

pub use answers::{
    Explanation, FindingDetail, GoDetail, GoGroupDetail, GroupDetail, GroupSummary, ProcessDetail, Sample,
    Target,
};
pub use describe::{changes, finding, timestamp};
pub use evidence::Evidence;
pub use finding::{Change, Finding, Note, is_zero};
pub use queries::urgency;
