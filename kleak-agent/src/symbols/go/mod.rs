//! What a Go executable says about its own runtime. No symbol table, DWARF or section header is needed.
//!
//! Each executable is parsed once, by small reads, and is never mapped. Its initialised data holds the Go release and the
//! linker's directory of tables, which leads to the function table. That locates a few functions of the runtime. Their
//! instructions refer to the list of goroutines, to the type `runtime.g` with its offsets, and to the wait reasons.
//!
//! Addresses in here are the linker's. A position-independent process adds its load bias to them.

mod binary;
mod code;
mod functions;
mod http2;
mod module;
mod names;
mod runtime;
mod stacks;
mod types;
mod version;

pub use binary::Binary;
pub use http2::Http2;
pub use names::{Cache, Symbols};
#[cfg(test)]
pub use runtime::GoroutineList;
pub use stacks::{Stacks, layout as stack_layout};
pub use types::Layout;
