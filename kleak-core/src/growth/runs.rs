//! A value over time, in bounded space: recent changes are kept as they were, older ones ever coarser.

use serde::{Deserialize, Serialize};

use super::clock::{HORIZON, Windows};

/// A stretch of time with one value.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Run<T> {
    pub span: Windows,
    pub value: T,
}

/// A value that can stand for two neighbouring runs.
pub trait Merge: Copy + Default {
    fn merge(older: Run<Self>, newer: Run<Self>) -> Self;
}

/// Consecutive runs that end now. A value that never changes allocates nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Runs<T> {
    /// Oldest first.
    older: Vec<Run<T>>,
    pub newest: Run<T>,
    horizon: Windows,
    capacity: u16,
}

/// Merging starts with neighbours that together cover this share of their age.
const FINEST: f32 = 1.0 / 32.0;
/// This is added to a run's age, so that the newest runs can merge too. No rule looks at a shorter time.
const AGE_OFFSET: Windows = 0.5;
/// The slowest doubling is found within this long. Older history only feeds plots and slow trends, and is merged sooner.
const COARSE_AFTER: Windows = 48.0;

impl<T: Merge> Runs<T> {
    pub fn new(horizon: Windows, capacity: u16) -> Self {
        Self { older: Vec::new(), newest: Run::default(), horizon, capacity }
    }

    /// Lengthens the newest run.
    pub fn extend(&mut self, span: Windows) {
        // Without a limit, a small step would one day be lost in rounding.
        self.newest.span = (self.newest.span + span).min(2.0 * HORIZON);
    }

    /// Starts a new run.
    pub fn push(&mut self, run: Run<T>) {
        if self.older.len() >= usize::from(self.capacity) {
            self.compact();
        }
        self.older.push(std::mem::replace(&mut self.newest, run));
    }

    /// The run before the newest.
    pub fn previous(&self) -> Option<&Run<T>> {
        self.older.last()
    }

    /// Joins the newest run with the one before it.
    pub fn merge_newest(&mut self) {
        if let Some(previous) = self.older.pop() {
            self.newest = merged(previous, self.newest);
        }
    }

    /// Each run with the age of its end, newest first.
    pub fn iter(&self) -> impl Iterator<Item = (Windows, Run<T>)> {
        std::iter::once(&self.newest).chain(self.older.iter().rev()).scan(0.0, |age, run| {
            let end = *age;
            *age += run.span;
            Some((end, *run))
        })
    }

    /// Frees a quarter of the capacity, so that the cost is spread over as many pushes.
    fn compact(&mut self) {
        let within = self.iter().take_while(|(age, _)| *age <= self.horizon).count();
        self.older.drain(..self.older.len() + 1 - within);
        let mut tolerance = FINEST;
        while self.older.len() > usize::from(self.capacity) * 3 / 4 {
            self.merge_finer_than(tolerance);
            tolerance *= 1.25;
        }
    }

    fn merge_finer_than(&mut self, tolerance: f32) {
        let mut age = self.newest.span;
        let mut kept = self.older.len() - 1;
        for index in (0..kept).rev() {
            let (older, newer) = (self.older[index], self.older[kept]);
            let coarseness = if age > COARSE_AFTER { 2.0 } else { 1.0 };
            if older.span + newer.span <= (age + AGE_OFFSET) * tolerance * coarseness {
                self.older[kept] = merged(older, newer);
            } else {
                age += newer.span;
                kept -= 1;
                self.older[kept] = older;
            }
        }
        self.older.drain(..kept);
    }

    #[cfg(test)]
    pub fn heap_bytes(&self) -> usize {
        self.older.capacity() * size_of::<Run<T>>()
    }
}

fn merged<T: Merge>(older: Run<T>, newer: Run<T>) -> Run<T> {
    Run { span: older.span + newer.span, value: T::merge(older, newer) }
}
