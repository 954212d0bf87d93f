//! `--stacks` on real Go and Python programs, in which one call in ten leaks beside a busier, healthy one.

mod every_kernel;
mod host;
mod programs;
mod scene;
mod sites;
