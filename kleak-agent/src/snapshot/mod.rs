//! What the kernel reports, once per interval, as plain Rust values.

mod ages;
mod clock;
mod decode;
mod descriptors;
mod item;
mod process_names;
mod room;
mod source;

pub use clock::{now, process_id};
pub use item::{Item, Target};
pub use kleak_common::maps::Holder;
pub use source::{Remembered, Source, Usage};
