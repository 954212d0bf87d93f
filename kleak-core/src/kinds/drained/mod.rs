//! A pool whose connections were borrowed and never returned, so that requests wait for one and fail.
//!
//! Its size cannot be read, and it never grows large. What shows is that it falls silent while clients wait.

pub mod advice;
pub mod evidence;
pub mod history;
mod pool;
pub mod rule;
