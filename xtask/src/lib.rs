//! Developer tasks, and the lab that tests, demo and benchmarks share.

pub mod build;
pub mod go;
pub mod shell;
pub mod tools;
