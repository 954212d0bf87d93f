//! Tells whether a count has been multiplying at a steady pace, in steps or smoothly.
//!
//! It halves the present count again and again, and asks when each of those levels was reached. Equal gaps
//! between those times are doubling. A straight ramp halves its gaps going down, and a step has none.

use std::ops::RangeInclusive;

use super::trend::LASTING;
use crate::history::{Series, Windows};

/// Smaller counts double by chance. This is just short of 64, for a connection or two that are reconnecting.
pub const MIN_COUNT: f32 = 62.0;
/// From an eighth of a window to six, with a margin for the error in measuring it.
const PERIODS: RangeInclusive<Windows> = 0.1..=7.5;
/// A level counts as reached at this share of it, so that a step which falls a little short is not missed.
const REACHED: f32 = 0.85;
/// Smooth growth must be this even. On a ramp that speeds up steadily, later doublings take twice as long.
const SMOOTH: Evenness = Evenness { spread: 1.75, slowing: 1.3 };
/// Sharp steps are no ramp, and may come as unevenly as watches expire: after 5 to 10 minutes.
const STEPPED: Evenness = Evenness { spread: 2.6, slowing: 1.9 };
/// A warm-up is over within a third of a window.
const MIN_SPAN: Windows = 0.42;
/// A flat count of this many is a pool, and what doubles may be on top of it.
const MIN_POOL: f32 = 8.0;

/// How unequal the times of the doublings may be.
struct Evenness {
    /// The slowest over the fastest.
    spread: f32,
    /// The later half over the earlier.
    slowing: f32,
}

/// A count that doubles.
#[derive(Clone, Copy, Debug)]
pub struct Fit {
    pub period: Windows,
    /// The part of the count that does not double.
    pub base: f32,
}

/// The moment at which a level was reached.
#[derive(Clone, Copy, Debug)]
struct Rise {
    age: Windows,
    /// What the count rose to, above the base.
    to: f32,
}

impl Rise {
    /// The time per doubling from `earlier` to this.
    fn period_since(self, earlier: Self) -> Windows {
        (earlier.age - self.age) / (self.to / earlier.to).log2()
    }
}

/// Fits a series whose newest value is `count`.
pub fn fit(series: &Series, count: f32) -> Option<Fit> {
    fit_above(series, count, 0.0).or_else(|| {
        let flat = series.stretches().filter(|(from, to, level)| {
            *level >= MIN_POOL && level.fract() == 0.0 && to - from >= (from / 8.0).max(*PERIODS.start())
        });
        // One of the pool may be the first of those that double.
        let pool = flat.map(|(.., level)| level).min_by(f32::total_cmp)?;
        fit_above(series, count, pool - 1.0).or_else(|| fit_above(series, count, pool))
    })
}

fn fit_above(series: &Series, count: f32, base: f32) -> Option<Fit> {
    let top = count - base;
    if top < MIN_COUNT {
        return None;
    }
    let rise = |halvings: i32| {
        let (age, value) = reached(series, base + REACHED * top * 0.5_f32.powi(halvings))?;
        Some(Rise { age, to: value - base })
    };
    let mut rises = Vec::with_capacity(8);
    for halvings in 0..=5 {
        rises.push(rise(halvings)?);
    }
    // One step that more than doubles, or that takes a few censuses, passes several levels.
    let same_step = (rises[4].age - rises[0].age) / 16.0;
    let is_same_step = |lower: &mut Rise, upper: &mut Rise| lower.age - upper.age <= same_step;
    rises.dedup_by(is_same_step);
    if rises.len() < 4 {
        rises.extend([rise(6)?, rise(7)?]);
        rises.dedup_by(is_same_step);
    }
    // The count may have rested at its first level for any time, or since before the agent started.
    let began = rises.pop()?;
    // A census can catch a step halfway, or the old connections together with the new. Those pass.
    let settling = (rises.last()?.age - rises.first()?.age) / rises.len() as f32 / 4.0;
    let is_stepped = rises.iter().all(|rise| series.at(rise.age + settling) - base <= 0.7 * rise.to);
    for rise in rises.iter_mut().filter(|_| is_stepped) {
        rise.to = series.at((rise.age - 2.0 * settling).max(0.0)) - base;
    }
    let &[newest, .., oldest] = &rises[..] else { return None };
    let period = newest.period_since(oldest);
    let gap = (oldest.age - newest.age) / (rises.len() - 1) as f32;

    // Fewer sharp steps will do than smooth doublings.
    let (needed, evenness) = if is_stepped { (3, STEPPED) } else { (5, SMOOTH) };
    let first_level = began.to.min(series.at(began.age + gap / 3.0) - base);
    let enough = rises.len() > needed || (rises.len() == needed && top >= 24.0 * first_level);
    let began_in_time =
        oldest.period_since(began) * evenness.slowing >= 0.9 * period || began.age >= series.known();
    // A load that has been as high before is coming back, not running away.
    let is_record = series.peak(began.age, 4.0 * began.age) - base < top / 2.0;
    let fits = enough
        && began_in_time
        && is_record
        && is_even(&rises, &evenness)
        && newest.age <= gap / 2.0
        && oldest.age - newest.age + gap >= MIN_SPAN
        && PERIODS.contains(&period);
    fits.then_some(Fit { period, base })
}

/// Whether the doublings between `rises`, newest first, took about equally long.
fn is_even(rises: &[Rise], limits: &Evenness) -> bool {
    let periods = || rises.windows(2).map(|pair| pair[0].period_since(pair[1]));
    let (fastest, slowest) = (periods().fold(f32::INFINITY, f32::min), periods().fold(0.0, f32::max));
    let (newest, middle, oldest) = (rises[0], rises[rises.len() / 2], rises[rises.len() - 1]);
    slowest <= limits.spread * fastest
        && newest.period_since(middle) <= limits.slowing * middle.period_since(oldest)
}

/// How long ago the series rose to `level`, and the value that it rose to.
///
/// That is the age which best parts the time above the level from the time below, so that neither
/// a dip since nor a spike before misleads it.
fn reached(series: &Series, level: f32) -> Option<(Windows, f32)> {
    let (mut score, mut best, mut found) = (0.0, -1.0, None);
    for (from, to, value) in series.stretches() {
        score += if value >= level { to - from } else { from - to };
        if value >= level && score >= best {
            (best, found) = (score, Some((to, value)));
        } else if score < -LASTING {
            break;
        }
    }
    found
}
