//! The level that a count has never fallen below since.

use super::{
    HORIZON, Windows,
    runs::{Merge, Run, Runs},
};

/// For each moment, the lowest that a count has been from then to now: a staircase that only rises.
///
/// Whatever comes and goes leaves no step behind, so a sawtooth or a busy pool takes a few bytes.
#[derive(Clone, Debug)]
pub struct Floor {
    steps: Runs<Step>,
    known: Option<Windows>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Step {
    level: u32,
    /// The deepest fall of the count during this step.
    fall: u32,
}

impl Merge for Step {
    fn merge(older: Run<Self>, newer: Run<Self>) -> Self {
        let (older, newer) = (older.value, newer.value);
        let fall = match older.level.checked_sub(newer.level) {
            Some(lost) => older.fall + lost,
            None => older.fall,
        };
        Self { level: older.level.min(newer.level), fall: fall.max(newer.fall) }
    }
}

impl Default for Floor {
    fn default() -> Self {
        Self { steps: Runs::new(HORIZON, 64), known: None }
    }
}

impl Floor {
    /// Adds the count that a census found, `elapsed` after the one before. The first is no rise.
    pub fn record(&mut self, elapsed: Windows, count: u32) {
        let Some(known) = &mut self.known else {
            self.known = Some(0.0);
            self.steps.newest.value.level = count;
            return;
        };
        *known = (*known + elapsed).min(2.0 * HORIZON);
        self.steps.extend(elapsed);
        if count != self.steps.newest.value.level {
            self.steps.push(Run { span: 0.0, value: Step { level: count, fall: 0 } });
            while self.steps.previous().is_some_and(|step| step.value.level >= count) {
                self.steps.merge_newest();
            }
        }
    }

    /// The time since the first count.
    pub fn known(&self) -> Windows {
        self.known.unwrap_or(0.0)
    }

    /// The newest count.
    pub fn count(&self) -> u32 {
        self.steps.newest.value.level
    }

    /// The age and height of each lasting rise, newest first.
    pub fn rises(&self) -> impl Iterator<Item = (Windows, u32)> {
        let pairs = self.steps.iter().zip(self.steps.iter().skip(1));
        pairs.map(|((_, upper), (age, lower))| (age, upper.value.level - lower.value.level))
    }

    /// How far the count is above its lowest of the last `span`.
    pub fn risen_within(&self, span: Windows) -> u32 {
        self.rises().take_while(|(age, _)| *age < span).map(|(_, height)| height).sum()
    }

    /// The deepest fall of the count since it left its lowest of the last `span`.
    pub fn deepest_fall(&self, span: Windows) -> u32 {
        let risen = self.rises().take_while(|(age, _)| *age < span).count();
        self.steps.iter().take(risen).map(|(_, step)| step.value.fall).max().unwrap_or(0)
    }

    /// The deepest fall of the count that is remembered.
    pub fn deepest_fall_ever(&self) -> u32 {
        self.steps.iter().map(|(_, step)| step.value.fall).max().unwrap_or(0)
    }

    #[cfg(test)]
    pub fn heap_bytes(&self) -> usize {
        self.steps.heap_bytes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn floor(counts: &[u32]) -> Floor {
        let mut floor = Floor::default();
        for count in counts {
            floor.record(1.0, *count);
        }
        floor
    }

    #[test]
    fn only_rises_that_last_are_steps() {
        let floor = floor(&[5, 30, 8, 40, 20, 20]);
        assert_eq!(floor.rises().collect::<Vec<_>>(), [(2.0, 12), (4.0, 3)]);
        assert_eq!(floor.risen_within(3.0), 12);
        assert_eq!(floor.deepest_fall(3.0), 20);
        assert_eq!(floor.deepest_fall(9.0), 22);
    }

    #[test]
    fn a_release_before_the_growth_is_no_fall_of_it() {
        let floor = floor(&[500, 0, 1, 2, 3]);
        assert_eq!((floor.risen_within(9.0), floor.deepest_fall(9.0)), (3, 0));
    }
}
