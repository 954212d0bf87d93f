//! The verdict of `kleak check` on one run of a command.

mod left_open;
mod look;
mod report;

pub use left_open::Tracker;
pub use report::Report;
