//! Counts of what happened to sockets.

use std::ops::{AddAssign, Index, IndexMut};

pub use kleak_common::Event;
use serde::{Deserialize, Serialize};

/// A count for each [`Event`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<u64>")]
pub struct Events(pub [u64; Event::COUNT]);

/// A state file of version 1 lacks the last kind of event, which then counts as 0.
impl From<Vec<u64>> for Events {
    fn from(counts: Vec<u64>) -> Self {
        Self(std::array::from_fn(|index| counts.get(index).copied().unwrap_or(0)))
    }
}

impl Index<Event> for Events {
    type Output = u64;

    fn index(&self, event: Event) -> &u64 {
        &self.0[event as usize]
    }
}

impl IndexMut<Event> for Events {
    fn index_mut(&mut self, event: Event) -> &mut u64 {
        &mut self.0[event as usize]
    }
}

impl AddAssign<&Self> for Events {
    fn add_assign(&mut self, other: &Self) {
        for (sum, count) in self.0.iter_mut().zip(other.0) {
            *sum += count;
        }
    }
}
