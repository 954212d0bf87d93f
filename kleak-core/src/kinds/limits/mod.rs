//! The limits of descriptors and ports: how near each is, when it is reached, and how long a leak has left.

pub mod advice;
pub mod evidence;
pub mod exhausted;
pub mod forecast;
pub mod headroom;
pub mod words;
