//! What the kernel reports, once per interval, as plain Rust values.

mod ages;
mod clock;
mod decode;
mod descriptors;
mod events;
mod process_names;
mod room;
mod socket;
mod source;
mod trace;

pub use clock::now;
pub use descriptors::{DescriptorTarget, DescriptorType, Holding, TypeCounts};
pub use events::{Event, Events};
pub use kleak_common::maps::Holder;
pub use socket::{
    AcceptQueue, Direction, Endpoint, Payload, Process, ProcessId, Socket, SocketState, Speaker,
};
pub use source::{Item, Remembered, Source, Target, Usage};
pub use trace::{Capture, Trace, thread_name};
