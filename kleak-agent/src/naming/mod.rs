//! Gives pods, processes and destinations their names, and sorts a snapshot into groups.

mod cgroup;
mod destinations;
mod group;
mod links;
mod namer;
mod observation;
mod owners;

pub use group::{Destination, GroupKey, Owner};
pub use links::Links;
pub use namer::Namer;
pub use observation::{Group, Observation};
