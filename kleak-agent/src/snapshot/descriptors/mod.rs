//! Sums up the descriptors other than TCP connections, by process and type.
//!
//! A process may hold a million, so none is kept. `sorter` counts them as they stream by, `usage` follows a sample of
//! them to see which are used, and `names` puts the kernel's names for their targets into words.

mod names;
mod sorter;
#[cfg(test)]
mod tests;
mod usage;

pub use sorter::{Sorter, UseOfDescriptors};
