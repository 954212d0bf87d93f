//! `--state`: what the agent knows, in a file from which its next run resumes. docs/state.md describes it.
//!
//! No trouble with the file stops the agent: without state it still works, and only finds things later.

mod file;
mod sources;
#[cfg(test)]
mod tests;

pub use file::StateFile;
pub use sources::Sources;
