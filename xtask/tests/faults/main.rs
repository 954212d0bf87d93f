//! The agent on a node that is in trouble, or among clients and neighbours that misbehave.

mod floods;
mod lifecycle;
mod neighbours;
mod serving;

/// A census every 100 ms, with series that outlast any test.
const QUICK: [&str; 2] = ["--interval", "100ms"];
