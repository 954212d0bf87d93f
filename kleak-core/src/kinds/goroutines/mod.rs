//! Goroutines that pile up, or stay blocked in one send.

pub mod advice;
pub mod evidence;
pub mod history;
pub mod rule;
pub mod streams;
pub mod words;
