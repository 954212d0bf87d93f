//! Benchmarks.

mod goroutines;

pub use goroutines::goroutines;
