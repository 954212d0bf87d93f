//! What needs compilers, interpreters or servers that a VM lacks.

mod commands;
mod lifetime;
mod runtimes;
