//! Descriptors other than TCP connections that pile up.

pub mod advice;
pub mod evidence;
pub mod history;
pub mod rule;
pub mod words;
pub mod workers;
