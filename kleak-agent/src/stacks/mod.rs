//! Follows the sockets of suspected processes: the thread that opened each, and with `--stacks` the code.
//!
//! The kernel captures a stack as a list of addresses, and gives each socket the ids of two. `worker` arms the
//! processes and has each new stack named by its `program`, on a thread of its own.
//! `watcher` does the same for the other descriptors and the goroutines of a process that leaks those.

mod budget;
mod program;
mod watcher;
mod worker;

pub use worker::Tracer;
