//! Counts a process's threads by name, and tells those that work from those that only wait.
//!
//! The census gives every process's number of threads at no extra cost. Visiting the threads themselves has a cost, so
//! `watcher` does that only for processes whose number has risen. `names` sorts their threads into groups, and `work`
//! follows each thread from one census to the next.

mod counts;
mod names;
#[cfg(test)]
mod tests;
mod watcher;
mod work;

pub use counts::{PidsLimit, ProcessThreads, ThreadGroup};
pub use watcher::Watcher;
