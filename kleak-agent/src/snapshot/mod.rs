//! What the kernel reports, once per interval, as plain Rust values.

mod events;
mod socket;

pub use events::{Event, Events};
pub use socket::{AcceptQueue, Direction, Endpoint, Process, ProcessId, Socket, SocketState};
