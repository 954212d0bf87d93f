//! Gives pods, processes and destinations their names, and sorts a snapshot into groups.

mod cgroup;
mod destinations;
mod group;
mod links;
mod namer;
mod owners;

pub use destinations::KnownNames;
pub use group::{Destination, Group, GroupKey, Owner, Processes};
pub use links::Links;
pub use namer::Namer;
