//! Gives pods, processes and destinations their names, and sorts a snapshot into groups.

mod group;
mod observation;

pub use group::{Destination, GroupKey, Owner};
pub use observation::{Group, Observation};
