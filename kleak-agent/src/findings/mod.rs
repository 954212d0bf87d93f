//! From observations to findings. docs/detection.md has the model.
//!
//! The `rules` propose candidates, `relate` explains one by another, and the `store` opens, keeps and clears
//! findings. All of that is typed; [`crate::report`] puts it into words and JSON.

pub mod candidate;
mod detector;
mod kind;
pub mod limits;
pub mod origins;
mod other_ends;
mod pod_names;
pub mod pods;
mod relate;
mod rules;
mod selector;
mod settings;
pub mod sockets;
mod store;
mod suspects;
#[cfg(test)]
pub mod tests;
mod unmatchable;

pub use detector::Detector;
pub use kind::{Class, FindingKind};
pub use rules::goroutines::{Goroutines, is_crowd};
pub use selector::{Labels, Selector};
pub use settings::Settings;
pub use store::{ClearReason, FindingStore, StoredFinding};
