//! Reads other processes' executables and memory, to turn addresses into functions, files and lines.
//!
//! Goroutines and stacks both use it. Each runtime has a module, and the files beside them are what those share.
//! Executables and memory are untrusted. A failed check gives an `Unsupported` error, and so does a panic in [`guarded`].

mod bytes;
#[cfg(test)]
pub mod damage;
mod dynamic;
mod elf;
pub mod go;
mod guard;
mod image;
pub mod java;
mod memory;
pub mod node;
pub mod python;
mod root;
mod run;

pub use bytes::{Fields, at_most};
pub use dynamic::DynamicSymbols;
pub use elf::Architecture;
pub use guard::{abort_on_other_panics, check_privilege, guarded};
pub use image::Image;
#[cfg(test)]
pub use image::READS;
pub use memory::{Live, Memory, Span, cover};
pub use run::{FileId, Run};
