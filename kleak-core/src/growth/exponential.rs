//! Tells whether a count has been multiplying at a steady pace, in steps or smoothly.
//!
//! It halves the present count again and again, and asks when each of those levels was reached. Equal gaps
//! between those times are doubling. A straight ramp halves its gaps going down, and a step has none.

use std::ops::RangeInclusive;

use super::{clock::Windows, lasting::LASTING, series::Series};

/// Smaller counts double by chance. This is a little under 64, since a connection or two may be reconnecting.
const MIN_COUNT: f32 = 62.0;
/// From an eighth of a window to six, with a margin for the error in measuring it.
const PERIODS: RangeInclusive<Windows> = 0.1..=7.5;
/// Smooth growth must be this even. On a ramp that speeds up steadily, later doublings take twice as long.
const SMOOTH: Evenness = Evenness { spread: 1.75, slowing: 1.3 };
/// Sharp steps are no ramp, and may come as unevenly as watches expire: after 5 to 10 minutes.
const STEPPED: Evenness = Evenness { spread: 2.6, slowing: 1.9 };
/// The count may be this many times its level while old connections and their successors overlap.
const OVERLAP: f32 = 1.6;
/// The share of each doubling that the count may spend off its course, as while it reconnects.
const ASTRAY: f32 = 0.25;
/// Every step must multiply the count by about the same factor. The largest may be this many times the smallest.
const FACTORS: f32 = 1.55;
/// The first doubling may be this many times slower than [`Evenness`] allows, since other traffic hides part of it.
const SLOW_START: f32 = 1.6;
/// The doublings must span this long, since a warm-up can double too but is over within a third of a window.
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
    /// How long ago the doubling began.
    pub began: Windows,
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
    let count = Some(count).filter(|count| *count >= MIN_COUNT)?;
    fit_above(series, count, 0.0).or_else(|| {
        let flat = series.stretches().filter(|(from, to, level)| {
            *level >= MIN_POOL && to - from >= (from / 8.0).max(*PERIODS.start())
        });
        // One of the pool may be the first of those that double.
        let pool = flat.map(|(.., level)| level).min_by(f32::total_cmp)?;
        fit_above(series, count, pool - 1.0)
    })
}

fn fit_above(series: &Series, count: f32, base: f32) -> Option<Fit> {
    let top = count - base;
    if top < MIN_COUNT {
        return None;
    }
    let mut rises = rises(series, top, base)?;
    // The count may have rested at its first level for any time, or since before the agent started.
    let began = rises.pop()?;
    // A census can catch a step halfway, or the old connections together with the new. So the level of a step is read
    // once it has settled.
    let settling = (rises.last()?.age - rises.first()?.age) / rises.len() as f32 / 4.0;
    let is_stepped = rises.iter().all(|rise| series.at(rise.age + settling) - base <= 0.7 * rise.to);
    for rise in rises.iter_mut().filter(|_| is_stepped) {
        rise.to = series.at((rise.age - 2.0 * settling).max(0.0)) - base;
    }
    let &[newest, .., oldest] = &rises[..] else { return None };
    let period = newest.period_since(if is_stepped { oldest } else { *rises.get(3)? });
    let gap = (oldest.age - newest.age) / (rises.len() - 1) as f32;

    // Three sharp steps are as telling as five smooth doublings. On top of a pool they are not, as its size is a guess.
    let (needed, evenness) =
        if is_stepped && base == 0.0 && has_one_factor(&rises) { (3, STEPPED) } else { (5, SMOOTH) };
    let first_level = began.to.min(series.at(began.age + gap / 3.0) - base);
    let enough = rises.len() > needed || (rises.len() == needed && top >= 24.0 * first_level);
    let began_in_time =
        oldest.period_since(began) * evenness.slowing >= 0.9 * period || began.age >= series.known();
    let fits = enough
        && began_in_time
        && is_even(&rises, &evenness)
        && rises
            .iter()
            .zip(rises[1..].iter().chain([&began]))
            .all(|(to, from)| keeps_course(series, base, *from, *to))
        // The last level must have been reached lately. Otherwise the noise before any old step could fit.
        && newest.age <= gap / 2.0
        && oldest.age - newest.age + gap >= MIN_SPAN
        && PERIODS.contains(&period);
    fits.then_some(Fit { period, base, began: began.age.min(oldest.age + gap) })
}

/// When the count above `base` reached `top`, half of it, a quarter and so on.
fn rises(series: &Series, top: f32, base: f32) -> Option<Vec<Rise>> {
    let rise = |halvings: i32| {
        let (age, value) = reached(series, base + top * 0.5_f32.powi(halvings), base + OVERLAP * top)?;
        Some(Rise { age, to: value - base })
    };
    // Most counts have been above an eighth of what they are for as long as is known.
    rise(3).filter(|rise| rise.age < series.known())?;
    let mut rises = (0..=5).map(rise).collect::<Option<Vec<_>>>()?;
    // One step that more than doubles, or that takes a few censuses, passes several levels.
    let same_step = (rises[4].age - rises[0].age) / 16.0;
    let is_same_step = |lower: &mut Rise, upper: &mut Rise| lower.age - upper.age <= same_step;
    rises.dedup_by(is_same_step);
    if rises.len() < 4 && top >= 4.0 * MIN_COUNT {
        rises.extend([rise(6)?, rise(7)?]);
        rises.dedup_by(is_same_step);
    }
    Some(rises)
}

fn has_one_factor(rises: &[Rise]) -> bool {
    spread(rises.windows(2).map(|pair| pair[0].to / pair[1].to)) <= FACTORS
}

/// The largest of `values` over the smallest.
fn spread(values: impl Iterator<Item = f32> + Clone) -> f32 {
    values.clone().fold(0.0, f32::max) / values.fold(f32::INFINITY, f32::min)
}

/// Whether the count stayed between two rises' values in the time between them. Chance bursts do not.
fn keeps_course(series: &Series, base: f32, from: Rise, to: Rise) -> bool {
    let course = base + 0.7 * from.to - 0.5..=base + 1.1 * to.to;
    let astray = series
        .stretches()
        .take_while(|(start, ..)| *start < from.age)
        .filter(|(.., value)| !course.contains(value));
    let time: f32 = astray.map(|(start, end, _)| (end.min(from.age) - start.max(to.age)).max(0.0)).sum();
    time <= ASTRAY * (from.age - to.age)
}

/// Whether the doublings between `rises`, newest first, took about equally long.
fn is_even(rises: &[Rise], limits: &Evenness) -> bool {
    let periods = rises.windows(2).map(|pair| pair[0].period_since(pair[1]));
    let (newest, middle, oldest) = (rises[0], rises[rises.len() / 2], rises[rises.len() - 1]);
    // Other traffic makes the first doubling look slow, and cannot make it look fast.
    let later = periods.clone().take(rises.len() - 2);
    let first = rises[rises.len() - 2].period_since(oldest);
    let first = first.min(later.clone().fold(first / SLOW_START, f32::max));
    periods.clone().all(|period| period > 0.0)
        && spread(later.chain([first])) <= limits.spread
        && newest.period_since(middle) <= limits.slowing * middle.period_since(oldest)
}

/// How long ago the series rose to `level`, and the value that it rose to.
///
/// It picks the age that best separates the time above the level from the time below it, so that neither a later
/// dip nor an earlier spike misleads it. A value above `ceiling` is from an earlier life of the process.
fn reached(series: &Series, level: f32, ceiling: f32) -> Option<(Windows, f32)> {
    let (mut score, mut best, mut found) = (0.0, -1.0, None);
    for (from, to, value) in series.stretches().take_while(|(.., value)| *value <= ceiling) {
        score += if value >= level { to - from } else { from - to };
        if value >= level && score >= best {
            (best, found) = (score, Some((to, value)));
        } else if score < -LASTING {
            break;
        }
    }
    found
}
