//! The control socket, through which the commands ask the running agent.

mod client;
mod server;
mod socket;

pub use client::{NoAgent, ask, ask_current};
pub use server::Server;
