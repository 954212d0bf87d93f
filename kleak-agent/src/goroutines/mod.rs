//! Counts and groups the goroutines of unmodified Go processes, from outside and without stopping them.
//!
//! [`crate::symbols::go`] learns from an executable where its runtime keeps things. `walk` follows that through a
//! process's memory, and `reader` does so for each process in scope, on the thread that `worker` runs. On the way,
//! `streams` counts the open streams of HTTP/2 and gRPC connections.

mod reader;
mod streams;
mod tally;
#[cfg(test)]
mod tests;
mod turnover;
mod walk;
mod worker;

pub use reader::Followed;
pub use worker::Worker;
