//! A count or a rate over time.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{
    clock::{Clock, HORIZON, Windows, nearest},
    runs::{Merge, Run, Runs},
};

/// A measure over time, averaged over ever longer stretches as it ages. Before its first value it is zero.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Series(Runs<f32>);

/// One point of a plot. The count was the same from the previous point up to this one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub seconds_ago: f32,
    pub count: u32,
}

impl Merge for f32 {
    fn merge(older: Run<Self>, newer: Run<Self>) -> Self {
        let span = older.span + newer.span;
        if span > 0.0 { (older.value * older.span + newer.value * newer.span) / span } else { newer.value }
    }
}

impl Default for Series {
    /// Reaches back to [`HORIZON`] in a kilobyte, at no worse than about a tenth of a value's age.
    fn default() -> Self {
        Self::new(HORIZON, 128)
    }
}

impl Series {
    /// Reaches back at least `horizon`, in at most `capacity` values.
    pub fn new(horizon: Windows, capacity: u16) -> Self {
        Self(Runs::new(horizon, capacity))
    }

    /// Adds a value that stands for the last `elapsed`.
    pub fn record(&mut self, elapsed: Windows, value: f32) {
        if self.0.newest.span == 0.0 && self.0.previous().is_none() {
            self.0.newest.value = value;
        }
        if self.0.newest.value.to_bits() == value.to_bits() {
            self.0.extend(elapsed);
        } else {
            self.0.push(Run { span: elapsed, value });
        }
    }

    /// `(from, to, value)`: each value with the ages between which it held, newest first.
    pub fn stretches(&self) -> impl Iterator<Item = (Windows, Windows, f32)> {
        self.0.iter().map(|(age, run)| (age, age + run.span, run.value))
    }

    /// How far back it reaches.
    pub fn known(&self) -> Windows {
        self.stretches().last().map_or(0.0, |(_, to, _)| to)
    }

    /// The value `age` ago, or the oldest one.
    pub fn at(&self, age: Windows) -> f32 {
        self.stretches().take_while(|(from, ..)| *from <= age).last().map_or(0.0, |(.., value)| value)
    }

    /// The average between two ages.
    pub fn mean(&self, from: Windows, to: Windows) -> f32 {
        let overlaps =
            self.between(from, to).map(|(start, end, value)| (end.min(to) - start.max(from)) * value);
        overlaps.sum::<f32>() / (to - from)
    }

    /// The highest value between two ages.
    pub fn peak(&self, from: Windows, to: Windows) -> f32 {
        self.between(from, to).fold(0.0, |peak, (.., value)| value.max(peak))
    }

    /// How often it has fallen from `level` or more to less, at these ages.
    pub fn falls(&self, ages: &Range<Windows>, level: f32) -> usize {
        let changes = self.stretches().zip(self.stretches().skip(1));
        changes
            .filter(|((_, age, after), (.., before))| {
                ages.contains(age) && *after < level && *before >= level
            })
            .count()
    }

    /// All of it, oldest first, for a plot.
    pub fn points(&self, clock: &Clock) -> Vec<Point> {
        let point = |age, count| Point { seconds_ago: clock.seconds(age), count: nearest(count) };
        let mut points: Vec<_> = self.stretches().map(|(from, _, count)| point(from, count)).collect();
        let oldest = self.stretches().last().filter(|(from, to, _)| to > from);
        points.extend(oldest.map(|(_, to, count)| point(to, count)));
        points.reverse();
        points
    }

    fn between(&self, from: Windows, to: Windows) -> impl Iterator<Item = (Windows, Windows, f32)> {
        self.stretches().take_while(move |(start, ..)| *start < to).filter(move |(_, end, _)| *end >= from)
    }

    #[cfg(test)]
    pub fn heap_bytes(&self) -> usize {
        self.0.heap_bytes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_constant_takes_no_memory() {
        let mut series = Series::default();
        for _ in 0..1000 {
            series.record(0.1, 7.0);
        }
        assert_eq!(series.heap_bytes(), 0);
        assert!((series.mean(0.0, 50.0) - 7.0).abs() < 1e-3);
    }

    #[test]
    fn a_week_of_changes_fits_a_kilobyte_and_is_dated_within_a_tenth_of_its_age() {
        let mut series = Series::default();
        let steps = 60 * 1008;
        for step in 1..=steps {
            series.record(1.0 / 60.0, step as f32 / 60.0);
        }
        assert!(series.heap_bytes() <= 1024);
        assert!(series.known() >= HORIZON);
        for age in [0.5, 1.0, 3.0, 10.0, 30.0, 100.0, 400.0] {
            let dated = 1008.0 - series.at(age);
            assert!((dated - age).abs() <= age / 10.0, "{age} windows ago reads as {dated}");
        }
    }
}
