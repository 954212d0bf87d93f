//! The questions that the commands put to a detector, and the names by which they choose pods.

mod name;
mod protocol;

pub use name::Name;
pub use protocol::{Answer, Explained, Listed, Overview, Reply, Request, Versions};
