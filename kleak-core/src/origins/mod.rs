//! Which code is behind leaked sockets.
//!
//! `suspects` chooses the processes whose sockets are traced, `traces` keeps what was seen, and `attribution` blames a line.

pub mod attribution;
pub mod births;
mod library;
pub mod provenance;
pub mod suspects;
pub mod traces;
pub mod words;
