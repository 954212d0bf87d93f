//! The kernel programs, on the real kernel, with known numbers of sockets and events.
//!
//! `cargo xtask vm` runs these on other kernels too, along with the ones in `vm_only`.

mod attribution;
mod corners;
mod counting;
mod descriptors;
mod events;
mod exchanges;
mod exhausted;
mod privileges;
mod scene;
mod services;
mod states;
mod vm_only;
