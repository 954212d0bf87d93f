//! Places in a program's source, and whether each is the program's own or a library's. Each runtime has a file.

mod frame;
pub mod go;
pub mod java;
pub mod node;
pub mod python;
mod unsupported;

pub use frame::{Call, Frame};
pub use unsupported::{Reason, Result, Unsupported};
