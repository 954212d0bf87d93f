//! Whether a rate or a level has lasted, as every symptom must.

use crate::history::{Series, Windows, nearest};

/// The time for which a symptom must last.
pub const LASTING: Windows = 0.5;

/// Whether a series has been at `level` for `span`: on average, and near it in every quarter of that time.
///
/// The margins let in a source that is exactly at the level but not perfectly regular.
pub fn sustained(series: &Series, span: Windows, level: f32) -> bool {
    let quarter = |index: f32| series.mean(span * index / 4.0, span * (index + 1.0) / 4.0);
    [0.0, 1.0, 2.0, 3.0].into_iter().all(|index| quarter(index) >= 0.6 * level)
        && series.mean(0.0, span) >= 0.96 * level
}

/// Whether events still come at `per_second`, as far as their count in the last `seconds` can tell.
pub fn persists(measured: f32, per_second: f32, seconds: f32) -> bool {
    let expected = per_second * seconds;
    let least = (expected - 2.0 * expected.sqrt()).min(0.8 * expected);
    nearest(measured * seconds) >= nearest(least).max(1)
}
