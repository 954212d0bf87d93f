//! The cluster's tasks against a server on loopback. `cargo xtask e2e` runs them against a real one.

mod agent;
mod events;
mod names;
mod objects;
mod pods;
mod reports;
mod server;
