//! The control socket, through which `findings`, `explain` and `top` ask the running agent.

mod client;
mod protocol;
mod server;

pub use client::ask;
pub use protocol::{Answer, Explained, Listed, Overview, Request};
pub use server::Server;
