//! From observations to findings. docs/detection.md has the model.
//!
//! The [`crate::kinds`] propose candidates, `relate` explains one by another, and the `store` opens, keeps and clears
//! findings. The `detector` runs those three at each census.

mod announcing;
pub mod candidate;
mod detector;
pub mod kind;
mod relate;
pub mod settings;
pub mod store;
#[cfg(test)]
pub mod tests;

pub use announcing::{PodNews, Uids};
pub use detector::Detector;
pub use kind::{Class, ClearReason, FindingKind};
pub use settings::Settings;
pub use store::{FindingStore, StoredFinding};
