//! The commands, from outside: what people type, what they read, and the exit status.

mod backend;
mod check;
mod clients;
mod control;
mod descriptors;
mod explain;
mod files;
mod host;
mod left_open;
mod replay;
mod scan;
mod scene;
mod suites;
mod surface;
mod terminal;
mod top;
mod usage;
