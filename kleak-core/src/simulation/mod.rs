//! A made-up node for tests: a `scene` of connections, the `traffic` that fills it, and its `outcome`.

#![allow(clippy::unwrap_used, clippy::new_without_default, reason = "only tests use it")]

pub mod outcome;
pub mod scene;
pub mod traffic;
