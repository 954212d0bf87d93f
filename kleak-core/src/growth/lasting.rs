//! Whether a rate or a level has lasted, as every symptom must.

use super::{
    clock::{Windows, nearest},
    series::Series,
};

/// The time for which a symptom must last.
pub const LASTING: Windows = 0.5;
/// A series must reach the first share of its level in each quarter of the time, and the second on average. Both are
/// below 1, because a source that is exactly at the level is not perfectly regular.
const QUARTER_SHARE: f32 = 0.6;
const MEAN_SHARE: f32 = 0.96;
/// A rate that opened a finding keeps it open down to this share, so that one near its threshold does not flap.
const PERSISTING_SHARE: f32 = 0.8;

/// Whether a series has been at `level` for `span`: on average, and near it in every quarter of that time.
pub fn sustained(series: &Series, span: Windows, level: f32) -> bool {
    let quarter = |index: f32| series.mean(span * index / 4.0, span * (index + 1.0) / 4.0);
    [0.0, 1.0, 2.0, 3.0].into_iter().all(|index| quarter(index) >= QUARTER_SHARE * level)
        && series.mean(0.0, span) >= MEAN_SHARE * level
}

/// Whether a rate that was `measured` over the last `seconds` is still about `per_second`, allowing for chance.
pub fn persists(measured: f32, per_second: f32, seconds: f32) -> bool {
    let expected = per_second * seconds;
    // A count of random events varies by its square root, so a small one may fall short by twice that.
    let least = (expected - 2.0 * expected.sqrt()).min(PERSISTING_SHARE * expected);
    nearest(measured * seconds) >= nearest(least).max(1)
}
