//! Records, map keys and kernel offsets that the kleak agent shares with its kernel programs.
//!
//! This crate is a part of `kleak-agent` and has no interface of its own.

#![no_std]
#![doc(hidden)]

pub mod births;
pub mod census;
pub mod config;
pub mod descriptor;
mod event;
pub mod field;
pub mod java;
pub mod maps;
pub mod node;
pub mod tcp;
pub mod thread;
pub mod trace;

pub use event::Event;
