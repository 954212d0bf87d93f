//! How many members there are of each age.

use std::ops::Range;

use super::clock::Windows;

/// Ages in rising order, each with the number of members that are no older.
#[derive(Clone, Debug, Default)]
pub struct Ages(Vec<(Windows, u32)>);

impl FromIterator<(Windows, u32)> for Ages {
    fn from_iter<I: IntoIterator<Item = (Windows, u32)>>(cohorts: I) -> Self {
        let mut cohorts: Vec<_> = cohorts.into_iter().collect();
        cohorts.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut sum = 0;
        for (_, count) in &mut cohorts {
            sum += *count;
            *count = sum;
        }
        Self(cohorts)
    }
}

impl Ages {
    pub fn within(&self, span: &Range<Windows>) -> u32 {
        self.younger_than(span.end).saturating_sub(self.younger_than(span.start))
    }

    pub fn total(&self) -> u32 {
        self.0.last().map_or(0, |(_, sum)| *sum)
    }

    /// At how many different times the members within `span` came. Those that came less than `apart` apart count as one.
    pub fn moments(&self, span: &Range<Windows>, apart: Windows) -> u32 {
        let ages = self.0.iter().map(|(age, _)| *age).filter(|age| span.contains(age));
        ages.fold(
            (0, f32::NEG_INFINITY),
            |(count, last), age| if age - last >= apart { (count + 1, age) } else { (count, last) },
        )
        .0
    }

    /// The greatest age, or zero.
    pub fn oldest(&self) -> Windows {
        self.oldest_below(f32::INFINITY)
    }

    /// The greatest age below `limit`, or zero.
    pub fn oldest_below(&self, limit: Windows) -> Windows {
        self.last_below(limit).0
    }

    fn younger_than(&self, limit: Windows) -> u32 {
        self.last_below(limit).1
    }

    fn last_below(&self, limit: Windows) -> (Windows, u32) {
        self.0[..self.0.partition_point(|(age, _)| *age < limit)].last().copied().unwrap_or_default()
    }
}
