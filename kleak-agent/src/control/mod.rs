//! The control socket, through which `findings`, `explain` and `top` ask the running agent.

mod client;
mod name;
mod protocol;
mod server;

pub use client::{ask, ask_current};
pub use name::Name;
pub use protocol::{Answer, Explained, Listed, Overview, Request, Versions};
pub use server::Server;
