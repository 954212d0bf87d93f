//! kleak tells which pod is leaking connections, sockets or files, to where, and how fast.
//!
//! Data moves one way, through one module per stage:
//! `kernel` → `snapshot` → `naming` → `observation` → `kinds` → `findings` → `report` → `export`, `control` and `cluster`.
//! A `recording` holds observations, and can stand in for the stages before them. The `state` outlasts a restart.
//! The command line is the interface; this library only holds its entry point.

mod cli;
mod cluster;
mod control;
mod export;
mod fair;
mod files;
mod findings;
mod goroutines;
mod growth;
mod kernel;
mod kinds;
mod logging;
mod monitor;
mod naming;
mod observation;
mod origins;
mod recording;
mod report;
mod selectors;
mod snapshot;
mod stacks;
mod state;
mod symbols;
mod table;
mod text;
mod threads;
mod view;

/// Runs the `kleak` command with this process's arguments.
pub fn main() -> std::process::ExitCode {
    cli::main()
}
