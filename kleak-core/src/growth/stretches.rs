//! The one rule for growth, whatever it is that grows.
//!
//! A population leaks when, over some stretch of the past, members were stranded again and again, the population
//! grew by as many, and they have since stayed for longer than healthy ones do.

use std::ops::Range;

use super::{
    ages::Ages,
    clock::{HORIZON, Windows},
    floor::Floor,
    population::{Population, UNUSED_AFTER},
};

/// Ages, from the newer end to the older.
pub type Stretch = Range<Windows>;

/// A stretch is cut into this many parts, and each must gain. A pool that opens, a warm-up or a single step gains in
/// three at most.
const PARTS: u8 = 4;
/// No part counts for more than this many times the part that gained least. Otherwise one burst beside a trickle
/// would look like a large, steady gain.
const UNEVENNESS: u32 = 2;
/// The shortest stretch. To reach all four parts of it, growth must last over 0.4 windows, which a warm-up does not.
pub const SHORTEST: Windows = 0.8;
/// Each stretch that is tried is this many times as long as the one before.
const LADDER: f32 = 1.08;
/// A stretch reaches at least this far back, because most quiet connections that are healthy leave within this long.
pub const PROOF: Windows = 2.0;
/// Garbage collectors let a few dozen sockets gather between two runs, so a leak must gain more.
pub const GAIN: u32 = 45;
/// A stretch of this length is longer than the time between two collections, so there a smaller gain is enough.
pub const SLOW: Windows = 5.0;
pub const SLOW_GAIN: u32 = 24;
/// Members count as staying if at most one has left, plus one for each time this many that have stayed.
const STAYING: f32 = 25.0;

/// A part that gains this many times as much as the others is a pool that opened, and is left out of a rate.
const POOL: f32 = 10.0;
/// The share of a gain that is as good as all of it.
const NEARLY_ALL: f32 = 0.9;

/// A stretch that shows a leak, and what it gained.
#[derive(Clone, Debug)]
pub struct Growth {
    pub stretch: Stretch,
    pub gain: u32,
}

impl Growth {
    pub fn span(&self) -> Windows {
        self.stretch.end - self.stretch.start
    }
}

/// Every stretch that shows a leak, shortest first. `gain` tells what was stranded in a part and has added to the
/// population. Members younger than `patience` may yet leave, and none is older than `oldest`.
pub fn find(
    patience: Windows,
    oldest: Windows,
    gain: impl Fn(&Stretch) -> u32,
) -> impl Iterator<Item = Growth> {
    // Where healthy members stay for long, their number also drifts for long, so the stretch must be longer too.
    spans(SHORTEST.max(patience / 2.0), oldest - patience).filter_map(move |span| {
        let start = patience.max(PROOF - span);
        let stretch = start..start + span;
        let gain = steady(&stretch, &gain);
        (gain >= if span < SLOW { GAIN } else { SLOW_GAIN }).then_some(Growth { stretch, gain })
    })
}

/// Rising lengths of a stretch, from `shortest` to the longest whose every part could hold members that span `extent`.
pub fn spans(shortest: Windows, extent: Windows) -> impl Iterator<Item = Windows> {
    let longest = (extent * f32::from(PARTS) / f32::from(PARTS - 1)).min(HORIZON);
    std::iter::successors(Some(shortest), |span| Some(span * LADDER)).take_while(move |span| *span <= longest)
}

/// The most that any stretch from `start` gained steadily, whatever the members' fate.
pub fn best_gain(start: Windows, oldest: Windows, gain: impl Fn(&Stretch) -> u32) -> u32 {
    spans(SHORTEST, oldest - start).map(|span| steady(&(start..start + span), &gain)).max().unwrap_or(0)
}

fn parts(stretch: &Stretch) -> impl Iterator<Item = Stretch> {
    let edge = |part: u8| stretch.start + (stretch.end - stretch.start) * f32::from(part) / f32::from(PARTS);
    (0..PARTS).map(move |part| edge(part)..edge(part + 1))
}

/// The gain of a stretch, without its bursts.
pub fn steady(stretch: &Stretch, gain: impl Fn(&Stretch) -> u32) -> u32 {
    let mut gains = [0; PARTS as usize];
    for (part, gained) in parts(stretch).zip(&mut gains) {
        *gained = gain(&part);
        if *gained == 0 {
            return 0;
        }
    }
    let most = gains.into_iter().min().unwrap_or(0).saturating_mul(UNEVENNESS);
    gains.into_iter().map(|gained| gained.min(most)).fold(0, u32::saturating_add)
}

/// How long a member must have been unused to count as leaked. It is the shortest time after which hardly any unused
/// member has been closed or used again.
pub fn patience(population: &Population, stranded: &Ages) -> Windows {
    let is_safe = |(unused, departed): &(Windows, f32)| {
        let staying =
            || steady(&(*unused..unused + unused.max(PROOF - UNUSED_AFTER)), |part| stranded.within(part));
        *departed <= 1.0 || *departed <= 1.0 + staying() as f32 / STAYING
    };
    population.departures().find(is_safe).map_or(UNUSED_AFTER, |(unused, _)| unused)
}

/// What `gain` averages in a window, or `None` if it has stopped. `span` is the shortest that has shown the growth,
/// and `age` how long ago that began.
pub fn rate(floor: &Floor, span: Windows, age: Windows, gain: impl Fn(&Stretch) -> u32) -> Option<f32> {
    // Every part of the span gained, so a pause as long as two parts means that the leak has stopped.
    let pause = (span * 2.0 / f32::from(PARTS)).max(UNUSED_AFTER);
    // A shorter pause means that too, if the leak gained so densely before it that the pause cannot be chance.
    let mut pauses = spans(UNUSED_AFTER / 2.0, pause).take_while(|pause| gain(&(0.0..*pause)) == 0);
    if pauses.any(|pause| steady(&(pause..3.0 * pause), &gain) >= SLOW_GAIN) {
        return None;
    }
    let known = age.min(floor.known());
    // The newest members include those that are only passing through.
    let start = if known > 2.0 * UNUSED_AFTER { UNUSED_AFTER } else { 0.0 };
    let whole = start..known.min(start + span.max(SLOW));
    // Where nearly all of the gain is recent and steady, the leak began or sped up then, and the rest is not its pace.
    let nearly_all = gain(&whole) as f32 * NEARLY_ALL;
    let lengths = std::iter::successors(Some(whole.end - start), |length| Some(length / LADDER));
    let mut recent = lengths.take_while(|length| *length >= UNUSED_AFTER).map(|length| start..start + length);
    let stretch = recent.find(|it| steady(it, &gain) as f32 >= nearly_all).unwrap_or(whole);
    // Bursts are part of an uneven leak, and count. A single one that dwarfs all the rest is a pool.
    let (all, largest) = (gain(&stretch), parts(&stretch).map(|part| gain(&part)).max().unwrap_or(0));
    let rest = all.saturating_sub(largest) as f32 / f32::from(PARTS - 1);
    let gained =
        if rest > 0.0 && largest as f32 > POOL * rest { rest * f32::from(PARTS) } else { all as f32 };
    let rate = gained / (stretch.end - stretch.start);
    (rate > 0.0 && gain(&(0.0..pause)) as f32 >= (rate * pause / 8.0).max(1.0)).then_some(rate)
}
