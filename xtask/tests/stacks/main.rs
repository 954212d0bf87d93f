//! `--stacks` on real Go, Python, Java and Node programs, in which one call in ten leaks beside a busier, healthy one.

mod every_kernel;
mod host;
mod programs;
mod scene;
mod sites;
