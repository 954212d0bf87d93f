//! The commands, from outside: what people type, what they read, and the exit status.

mod check;
mod control;
mod explain;
mod replay;
mod scan;
mod scene;
mod terminal;
mod top;
mod usage;
