//! The questions that the commands put to a detector, and the names by which they choose pods and servers.

mod name;
mod protocol;
mod server;

pub use name::{Controller, Name, UNKNOWN_NAME_MARK, ambiguity};
pub use protocol::{Answer, Explained, Listed, Overview, Reply, Request, Versions};
pub use server::Server;
