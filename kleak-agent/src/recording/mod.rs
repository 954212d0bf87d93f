//! Recordings: the observations of one run, in a file that replays to the same findings.
//!
//! `container` frames, checks and compresses records, `records`, `sockets`, `descriptors` and `tracing` say what is in them, and `recorder`
//! writes them on a thread of its own. docs/recordings.md describes the format.

mod container;
mod descriptors;
mod reader;
mod recorder;
mod records;
mod sample;
mod sockets;
#[cfg(test)]
mod tests;
mod tracing;

pub use reader::Reader;
pub use recorder::Recorder;
