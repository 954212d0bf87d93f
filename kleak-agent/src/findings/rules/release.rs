//! Whether a leak goes on after all that it held was released, as by a collector or a recycled worker.
//!
//! `again` is what it has gained since the release, and `expected` what it would have gained at its earlier rate.

use super::growth::SLOW_GAIN;

/// A released leak is watched until it would have gained this many more. At random, one at least then comes.
const AWAITED: f32 = 8.0;

/// It has leaked before, so half of the gain that shows a new leak will do, at a quarter of its earlier rate.
pub fn has_resumed(again: u32, expected: f32) -> bool {
    again >= SLOW_GAIN / 2 && again as f32 >= expected / 4.0
}

/// Whether it is too early to tell, or at least one has come for each [`AWAITED`] that were expected.
pub fn may_resume(again: u32, expected: f32) -> bool {
    expected < AWAITED || again as f32 >= expected / AWAITED
}
