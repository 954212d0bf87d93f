//! Follows the sockets of suspected processes: the thread that opened each, and with `--stacks` the code.
//!
//! To *arm* a process is to tell the kernel programs to follow it. They capture a stack as a list of addresses, and
//! note for each socket the stack that opened it and the one that last used it. `worker` arms the processes on a
//! thread of its own, and has `program` turn each new stack into functions and lines.
//! `watcher` does the same for the other descriptors and the goroutines of a process that leaks those.

mod budget;
mod program;
mod watcher;
mod worker;

pub use worker::Tracer;
