//! The level that a count has never fallen below since.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{
    clock::{HORIZON, Windows},
    runs::{Merge, Run, Runs},
};

/// For each moment, the lowest that a count has been from then to now: a staircase that only rises.
///
/// Members that come and go leave no step behind, so a sawtooth or a busy pool takes a few bytes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Floor {
    steps: Runs<u32>,
    known: Option<Windows>,
}

impl Merge for u32 {
    fn merge(older: Run<Self>, newer: Run<Self>) -> Self {
        older.value.min(newer.value)
    }
}

impl Default for Floor {
    fn default() -> Self {
        Self { steps: Runs::new(HORIZON, 128), known: None }
    }
}

impl Floor {
    /// Adds the count that a census found, `elapsed` after the one before.
    ///
    /// The very first census has no `elapsed`, and what it finds is no rise. A count that begins later was zero before.
    pub fn record(&mut self, elapsed: Windows, count: u32) {
        if self.known.is_none() && elapsed == 0.0 {
            self.steps.newest.value = count;
        }
        self.known = Some((self.known() + elapsed).min(2.0 * HORIZON));
        self.steps.extend(elapsed);
        if count != self.steps.newest.value {
            self.steps.push(Run { span: 0.0, value: count });
            while self.steps.previous().is_some_and(|step| step.value >= count) {
                self.steps.merge_newest();
            }
        }
    }

    /// Like [`Self::record`], for a count whose past is unknown. What is there at first is no rise.
    pub fn follow(&mut self, elapsed: Windows, count: u32) {
        self.record(if self.has_begun() { elapsed } else { 0.0 }, count);
    }

    pub fn has_begun(&self) -> bool {
        self.known.is_some()
    }

    /// The time since the first count.
    pub fn known(&self) -> Windows {
        self.known.unwrap_or(0.0)
    }

    /// The newest count.
    pub fn count(&self) -> u32 {
        self.steps.newest.value
    }

    /// The age of the oldest step that is younger than `limit`.
    pub fn first_rise(&self, limit: Windows) -> Windows {
        self.steps.iter().skip(1).map(|(age, _)| age).take_while(|age| *age < limit).last().unwrap_or(0.0)
    }

    /// The count less half of what it has gained within `age`. A leak lasts until its count falls below that.
    pub fn halfway(&self, age: Windows) -> u32 {
        self.count() - self.risen(&(0.0..age)) / 2
    }

    /// What the count gained between these ages, and has kept.
    pub fn risen(&self, span: &Range<Windows>) -> u32 {
        let pairs = self.steps.iter().zip(self.steps.iter().skip(1));
        let rises = pairs.map(|((_, upper), (age, lower))| (age, upper.value - lower.value));
        rises
            .take_while(|(age, _)| *age < span.end)
            .filter(|(age, _)| *age >= span.start)
            .map(|(_, rise)| rise)
            .sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn floor(counts: &[u32]) -> Floor {
        let mut floor = Floor::default();
        for (census, count) in counts.iter().enumerate() {
            floor.record(census.min(1) as f32, *count);
        }
        floor
    }

    #[test]
    fn only_rises_that_last_are_steps() {
        let floor = floor(&[5, 30, 8, 40, 20, 20]);
        assert_eq!([0.0..3.0, 3.0..9.0, 0.0..9.0].map(|span| floor.risen(&span)), [12, 3, 15]);
    }

    #[test]
    fn a_release_before_the_growth_takes_nothing_from_it() {
        assert_eq!(floor(&[500, 0, 1, 2, 3]).risen(&(0.0..9.0)), 3);
    }
}
