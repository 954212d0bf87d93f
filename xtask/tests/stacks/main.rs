//! `--stacks` on real Go, Python and Java programs, in which one call in ten leaks beside a busier, healthy one.

mod every_kernel;
mod host;
mod programs;
mod scene;
mod sites;
