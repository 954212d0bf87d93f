//! Gives pods, processes and destinations their names, and sorts a snapshot into groups.

mod cgroup;
mod destinations;
mod links;
mod namer;
mod owners;
mod paths;
mod quota;

pub use destinations::KnownNames;
pub use links::Links;
pub use namer::{Named, Namer};
