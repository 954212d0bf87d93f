//! Threads of one name that pile up and do no work, as when each attempt makes an executor or an event loop group.

pub mod advice;
pub mod evidence;
pub mod history;
pub mod rule;
pub mod words;
