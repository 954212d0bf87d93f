//! Recordings: the observations of one run, in a file that replays to the same findings.
//!
//! `container` frames, checks and compresses records, and `record` divides each into named sections. The first record
//! holds the `settings`, and each later one a `census`, whose parts are in `sections`. `version5` reads the same parts
//! without their names. `encoder` writes a recording, and `reader` reads it back within the `limits`.
//! docs/recordings.md describes the format.

mod census;
mod container;
mod encoder;
mod limits;
mod reader;
mod record;
mod sections;
mod settings;
#[cfg(test)]
mod tests;
mod version5;

pub use container::SIGNATURE;
pub use encoder::Encoder;
pub use reader::Reader;
