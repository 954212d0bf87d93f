//! Counts and groups the goroutines of unmodified Go processes, from outside and without pausing them.
//!
//! `binary` learns from an executable where its runtime keeps things. `walk` follows that through a process's
//! memory, and `reader` does so for each process in scope, on the thread that `worker` runs.
//! Executables and memory are both untrusted: whatever fails a check is [`Unsupported`].

mod binary;
mod bytes;
mod census;
mod memory;
mod reader;
mod role;
mod symbols;
mod tally;
#[cfg(test)]
mod tests;
mod turnover;
mod unsupported;
mod walk;
mod worker;

pub use census::{Census, Cohort, Frame, Group, Pass, Reading, Site};
pub use unsupported::{Reason, Unsupported};
pub use worker::{SECOND_LOOK, Worker, check_privilege};
