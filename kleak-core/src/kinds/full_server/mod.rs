//! A server that has run out of connection slots, and turns new connections away while the old ones stay.
//!
//! Its limit cannot be read, and it may be on another node. What its clients see is that a connection used to stay, and
//! now ends at once with an error line, or is refused.

pub mod advice;
pub mod evidence;
pub mod history;
pub mod rule;
