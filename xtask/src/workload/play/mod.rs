//! A process that opens, uses and closes connections by the clock. Times are in seconds from a common start.

mod plan;
mod player;

pub use plan::{Act, Call, Listener, Manner, Plan, Player, Reception, now};
pub use player::run;
