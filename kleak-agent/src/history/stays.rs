//! Whether old sockets leave.
//!
//! Those that were older than some age at one census must be older by the interval at the next.
//! Any that are missing have left, so two counts per age tell what would otherwise take a record per socket.

use super::{Clock, Series, Windows, millis};

const TIERS: usize = 8;

/// How many of a group's sockets have reached each age in [`Stays::AGES`], and how many left after that.
#[derive(Clone, Debug, Default)]
pub struct Stays {
    reached: [u32; TIERS],
    /// Departures per window, for the ages at which there have been any.
    departures: Vec<Series>,
}

/// The ages of one census's sockets.
#[derive(Clone, Copy, Debug, Default)]
pub struct AgeCounts {
    /// By how many of [`Stays::AGES`] a socket has reached,
    now: [u32; TIERS + 1],
    /// and had reached at the previous census.
    before: [u32; TIERS + 1],
}

/// Sorts ages into [`AgeCounts`].
#[derive(Clone, Copy, Debug)]
pub struct AgeScale {
    first_ms: u64,
    elapsed_ms: u64,
}

impl AgeScale {
    pub fn new(clock: &Clock) -> Self {
        // Ages are rounded. Erring on the short side can hide a few departures and never invents one.
        let elapsed = millis(clock.elapsed);
        let elapsed_ms = elapsed.saturating_sub(2 + elapsed / 64);
        Self { first_ms: clock.millis(Stays::AGES[0]).max(1), elapsed_ms }
    }

    fn reached(self, age_ms: u64) -> usize {
        ((u64::BITS - (age_ms / self.first_ms).leading_zeros()) as usize).min(TIERS)
    }
}

impl AgeCounts {
    pub fn count(&mut self, scale: AgeScale, age_ms: u64) {
        self.now[scale.reached(age_ms)] += 1;
        self.before[scale.reached(age_ms.saturating_sub(scale.elapsed_ms))] += 1;
    }

    pub fn add(&mut self, other: &Self) {
        for tier in 0..=TIERS {
            self.now[tier] += other.now[tier];
            self.before[tier] += other.before[tier];
        }
    }
}

impl Stays {
    /// Each is twice the one before. The first is a little over the longest sawtooth, half a window.
    pub const AGES: [Windows; TIERS] = [0.625, 1.25, 2.5, 5.0, 10.0, 20.0, 40.0, 80.0];

    /// Departures at an age are remembered for this many times that age.
    const MEMORY: f32 = 16.0;

    pub fn record(&mut self, elapsed: Windows, ages: &AgeCounts) {
        let (mut reached, mut stayed) = (0, 0);
        for tier in (0..TIERS).rev() {
            reached += ages.now[tier + 1];
            stayed += ages.before[tier + 1];
            let left = std::mem::replace(&mut self.reached[tier], reached).saturating_sub(stayed);
            while left > 0 && self.departures.len() <= tier {
                self.departures.push(Series::new(Self::AGES[self.departures.len()] * Self::MEMORY, 16));
            }
            if let Some(departures) = self.departures.get_mut(tier).filter(|_| elapsed > 0.0) {
                departures.record(elapsed, left as f32 / elapsed);
            }
        }
    }

    /// How many sockets are at least `AGES[tier]` old.
    pub fn reached(&self, tier: usize) -> u32 {
        self.reached[tier]
    }

    /// How many sockets left at that age or later, within the last `span`.
    pub fn left(&self, tier: usize, span: Windows) -> f32 {
        self.departures.get(tier).map_or(0.0, |departures| departures.mean(0.0, span) * span)
    }

    #[cfg(test)]
    pub fn heap_bytes(&self) -> usize {
        self.departures.capacity() * size_of::<Series>()
            + self.departures.iter().map(Series::heap_bytes).sum::<usize>()
    }
}
