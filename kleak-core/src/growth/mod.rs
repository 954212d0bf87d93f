//! How anything that can pile up is remembered and judged. Nothing here knows a socket, a pid or a selector.
//!
//! A [`Population`] is the history of a count. `stretches` finds steady growth in it, and [`judge`] gives every kind of
//! leak the same life cycle.

mod ages;
mod clock;
mod episode;
pub mod exponential;
mod floor;
mod lasting;
mod population;
mod runs;
mod series;
mod stretches;

pub use ages::Ages;
pub use clock::{Clock, HORIZON, Windows, millis, nearest};
pub use episode::{Episode, Found, Growing, Outcome, judge};
pub use floor::Floor;
pub use lasting::{LASTING, persists, sustained};
pub use population::{Population, UNUSED_AFTER};
pub use series::{Point, Series};
pub use stretches::{Growth, SLOW, SLOW_GAIN, Stretch, best_gain, find, patience, rate, spans, steady};
