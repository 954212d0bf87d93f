//! Recordings: the observations of one run, in a file that replays to the same findings.
//!
//! `container` frames, checks and compresses records. `records` and `sockets` say what version 1 has in them, and
//! `descriptors`, `tracing` and `sample` what later versions add. `recorder` writes them on a thread of its own, and
//! `reader` reads them back. docs/recordings.md describes the format.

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
