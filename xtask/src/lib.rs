//! Developer tasks, and the lab that tests, demo and benchmarks share.

mod apt;
pub mod bench;
pub mod build;
pub mod cluster;
pub mod demo;
pub mod deploy;
pub mod e2e;
pub mod ebpf;
pub mod field;
pub mod go;
pub mod image;
pub mod lab;
pub mod licences;
pub mod lint;
pub mod package;
pub mod python;
pub mod run;
pub mod shell;
pub mod soak;
pub mod suites;
pub mod surface;
pub mod test;
pub mod tools;
pub mod vm;
pub mod workload;
