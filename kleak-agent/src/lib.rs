//! kleak tells which pod is leaking connections, sockets or files, to where, and how fast.
//!
//! This crate is what needs a Linux node. Data moves one way: `kernel` → `snapshot` → `naming` make an observation,
//! [`kleak_core`] judges it, and `export`, `control` and `cluster` pass the findings on. `monitor` joins them.
//! The command line is the interface; this library only holds its entry point.

mod cli;
mod cluster;
mod control;
mod export;
mod files;
mod goroutines;
mod kernel;
mod logging;
mod monitor;
mod naming;
mod recorder;
mod snapshot;
mod stacks;
mod state;
mod symbols;

pub use cli::main;
