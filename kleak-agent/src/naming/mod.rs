//! Gives pods, processes and destinations their names, and sorts a snapshot into groups.

mod cgroup;
mod destinations;
mod group;
mod inodes;
mod links;
mod namer;
mod owners;
mod paths;
mod quota;
mod sample;

pub use destinations::KnownNames;
pub use group::{Destination, Group, GroupKey, Owner, PodKey, Processes};
pub use links::Links;
pub use namer::{Named, Namer};
pub use sample::{Sampler, Size as SampleSize};
