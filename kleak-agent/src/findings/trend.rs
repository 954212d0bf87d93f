//! What counts as a trend, whatever it is that grows or keeps happening.

use crate::history::{Floor, Series, Windows, nearest};

/// Growth is looked for at each of these scales, and must have lasted 1.75 times the scale.
///
/// The first reports within two windows. The third has an inbound group wait for seven.
/// The last but one finds a socket in every six windows, one an hour by default, after 30 hours.
pub const SCALES: [Windows; 9] = [1.0, 2.0, 4.0, 7.0, 13.0, 26.0, 52.0, 104.0, 208.0];

/// A finding about growth clears after this long without any.
pub const QUIET: Windows = 12.0;

/// The least growth that is a trend. A leak of 30 a window at random times has shown this much
/// by its deadline 999 times in 1,000.
pub const MIN_GROWTH: u32 = 21;

/// Growth is sorted into this many slots, each an eighth of the scale.
pub const SLOTS: usize = 16;
/// The slots in which the growth must have begun, 1.75 times the scale ago or earlier.
const BEGINNING: usize = 14;
/// One episode of growth is this many slots: enough to hold a whole warm-up of a third of a window.
const EPISODE: usize = 4;
/// This many slots can be filled by steps that have nothing to do with each other.
const FEW_STEPS: usize = 4;
/// The slots in which growth must still go on: a little over the time between two batches of a sawtooth.
pub const RECENT: usize = 5;

/// How much was added, and is still there, in each slot of age. The newest comes first.
#[derive(Clone, Copy, Debug, Default)]
pub struct Slots(pub [u32; SLOTS]);

impl Slots {
    /// The lasting rises of a count.
    pub fn of(floor: &Floor, scale: Windows) -> Self {
        let mut slots = Self::default();
        for (age, height) in floor.rises().take_while(|(age, _)| *age < 2.0 * scale) {
            slots.add(age / scale, height);
        }
        slots
    }

    /// Adds what is `age` old, in multiples of the scale.
    pub fn add(&mut self, age: f32, count: u32) {
        #[expect(
            clippy::cast_possible_truncation,
            clippy::cast_sign_loss,
            reason = "rounds down, and saturates"
        )]
        if let Some(slot) = self.0.get_mut((age * 8.0) as usize) {
            *slot += count;
        }
    }

    pub fn sum(&self, slots: std::ops::Range<usize>) -> u32 {
        self.0[slots].iter().sum()
    }

    /// The sizes of the episodes among the slots from `first` on, largest first.
    fn episodes(&self, first: usize) -> [u32; SLOTS / EPISODE] {
        let mut sizes = [0; SLOTS / EPISODE];
        let mut end = SLOTS;
        for size in &mut sizes {
            let Some(oldest) = (first..end).rfind(|slot| self.0[*slot] > 0) else { break };
            end = (oldest + 1).saturating_sub(EPISODE).max(first);
            *size = self.sum(end..oldest + 1);
        }
        sizes.sort_unstable_by(|a, b| b.cmp(a));
        sizes
    }

    /// The growth in the slots from `first` on, without its largest episode, which may be a pool.
    pub fn without_burst(&self, first: usize) -> u32 {
        self.episodes(first)[1..].iter().sum()
    }

    /// Whether the slots from `first` on show growth that began long enough ago and came again and again.
    pub fn is_trend(&self, first: usize) -> bool {
        let sizes = self.episodes(first);
        let needed = (BEGINNING - first) / EPISODE + 1;
        // A few stray sockets between two steps do not make the steps a trend.
        let least = (sizes[1] / 5).max(2);
        self.sum(BEGINNING..SLOTS) > 0
            && self.sum(first..SLOTS) >= MIN_GROWTH
            && self.without_burst(first) >= MIN_GROWTH / 2
            && sizes[needed - 1] >= least
    }

    /// Whether the growth in the slots from `first` on is more than a few steps.
    pub fn is_gradual(&self, first: usize) -> bool {
        let mut slots = self.0;
        slots[first..].sort_unstable_by(|a, b| b.cmp(a));
        let rest: u32 = slots[first + FEW_STEPS..].iter().sum();
        rest >= (self.without_burst(first) / 6).max(4)
    }

    /// Whether there was about as much growth in each of the three episodes between the first slots and the last.
    pub fn is_even(&self) -> bool {
        let mut parts = [0, 1, 2].map(|part| self.sum(2 + part * EPISODE..2 + (part + 1) * EPISODE));
        parts.sort_unstable();
        parts[0] * 4 >= parts[2]
    }

    /// Growth per scale in the slots from `first` on, unswayed by one burst.
    pub fn rate(&self, first: usize) -> f32 {
        let mut parts = [0, 1, 2].map(|part| {
            let start = (first + part * EPISODE).min(SLOTS - 1);
            let end = (start + EPISODE).min(SLOTS);
            self.sum(start..end) as f32 * 8.0 / (end - start) as f32
        });
        parts.sort_unstable_by(f32::total_cmp);
        // A burst can lie across two of the parts.
        if parts[0] > 0.0 && parts[1] > 2.5 * parts[0] { parts[0] } else { parts[1] }
    }
}

/// Growth must be this many times the deepest fall. A count that wanders by chance never manages that.
const FALLS: u32 = 6;

/// Whether a count alone shows growth that never shrinks, at one of [`SCALES`].
pub fn grows_steadily(floor: &Floor, scale: Windows) -> bool {
    if floor.count() < MIN_GROWTH || floor.known() < 1.75 * scale || floor.risen_within(QUIET) == 0 {
        return false;
    }
    let slots = Slots::of(floor, scale);
    slots.is_trend(0)
        && (scale == SCALES[0] || slots.is_gradual(0))
        && floor.deepest_fall(2.0 * scale) * FALLS <= slots.sum(0..SLOTS)
}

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
