//! Records, map keys and kernel offsets that the kleak agent shares with its kernel programs.
//!
//! This crate is a part of `kleak-agent` and has no interface of its own.

#![no_std]
#![doc(hidden)]

mod event;

pub use event::Event;
