//! `--state`: what the agent knows, in a file from which its next run resumes.
//!
//! `format` says what is in the file, and `file` reads and replaces it. docs/state.md describes both.
//! No trouble with the file stops the agent: without state it still works, and only finds things later.

mod file;
mod format;
#[cfg(test)]
pub mod tests;
mod version_1;

pub use file::StateFile;
pub use format::{History, Saved, Sources};
