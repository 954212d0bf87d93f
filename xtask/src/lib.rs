//! Developer tasks, and the lab that tests, demo and benchmarks share.

pub mod build;
pub mod cluster;
pub mod deploy;
pub mod e2e;
pub mod go;
pub mod image;
pub mod shell;
pub mod tools;
