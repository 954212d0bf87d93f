//! The rules on recordings of real software, and on simulated history at the default window unless a test says otherwise.

mod arming;
mod bounds;
pub mod corpus;
mod descriptors;
mod doubling;
mod drained;
mod exhausted;
mod full_server;
mod goroutines;
mod healthy;
mod leaks;
mod lifecycle;
mod muting;
mod origins;
mod random;
mod relations;
mod releases;
mod renames;
mod sampling;
mod selectors;
mod shapes;
mod small_piles;
mod symptoms;
mod threads;
