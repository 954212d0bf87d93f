//! All of kleak that needs no kernel and no cluster. The agent and the kubectl plugin share it.
//!
//! Data moves one way: `observation` → `kinds` → `findings` → `report` → `query` and `view`. Nothing here reads a clock
//! or an API, so a `recording` of observations replays to the same findings. The `state` outlasts a restart.

#![forbid(unsafe_code)]
#![allow(
    missing_docs,
    reason = "only kleak's own programs use it, and an item has a comment where its name is not enough"
)]
#![allow(
    clippy::implicit_hasher,
    clippy::return_self_not_must_use,
    reason = "these are for libraries that others use"
)]

pub mod check;
pub mod code;
pub mod fair;
pub mod findings;
pub mod growth;
pub mod kinds;
pub mod observation;
pub mod origins;
pub mod query;
pub mod ranking;
pub mod recording;
pub mod report;
pub mod selectors;
#[cfg(any(test, feature = "simulation"))]
pub mod simulation;
pub mod state;
pub mod table;
pub mod text;
pub mod view;
