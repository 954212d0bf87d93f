//! Joins the stages, and keeps what they have learned across a restart.

mod pass;
mod resume;

pub use pass::{Monitor, Settings};
