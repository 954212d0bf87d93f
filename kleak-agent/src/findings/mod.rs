//! Verdicts: pure rules over history, and the life of a finding from opening to clearing.

mod finding;

pub use finding::{Class, ClearReason, Cleared, Finding, FindingKind};
