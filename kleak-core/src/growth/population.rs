//! The history of anything that can pile up: members that are born, are used or not, and leave.

use serde::{Deserialize, Serialize};

use super::{
    clock::{HORIZON, Windows},
    floor::Floor,
    series::Series,
};

/// A member is unused after this long without use. Pools, sawtooths and long polls turn over faster.
pub const UNUSED_AFTER: Windows = 0.5;
/// Departures are sorted by how long the member had been unused, in this many steps for each doubling of that.
const STEPS_PER_DOUBLING: f32 = 8.0;
/// A departure fades over this many times as long as the member had been unused. A habit repeats sooner, and
/// a single event, such as a server's restart, should not shield a later leak for good.
const FADING: f32 = 4.0;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Population {
    pub count: Series,
    /// The floor of the live members, plus those that died with their process.
    pub floor: Floor,
    /// How many stranded members were released or used after all, by how long they had been unused: a life table.
    departures: Vec<f32>,
    /// How many stranded members have died with their process.
    written_off: u32,
}

impl Population {
    pub fn record(&mut self, elapsed: Windows, count: u32) {
        self.count.record(elapsed, count as f32);
        self.floor.record(elapsed, count.saturating_add(self.written_off));
        for (step, departed) in
            self.departures.iter_mut().enumerate().filter(|(_, departed)| **departed > 0.0)
        {
            *departed *= (-elapsed / (FADING * edge(step))).exp();
        }
    }

    /// Notes that `count` members turned out not to be leaked, after they had been `unused` for so long.
    pub fn depart(&mut self, unused: Windows, count: u32) {
        if unused >= UNUSED_AFTER {
            #[expect(
                clippy::cast_possible_truncation,
                clippy::cast_sign_loss,
                reason = "rounds down, to below 80"
            )]
            let step = ((unused.min(HORIZON) / UNUSED_AFTER).log2() * STEPS_PER_DOUBLING) as usize;
            self.departures.resize(self.departures.len().max(step + 1), 0.0);
            self.departures[step] += count as f32;
        }
    }

    /// Notes that `count` stranded members went with their process. Its code never released them, so the floor keeps them.
    /// A negative count takes that back.
    pub fn write_off(&mut self, count: i64) {
        self.written_off = u32::try_from((i64::from(self.written_off) + count).max(0)).unwrap_or(u32::MAX);
    }

    /// Rising times from [`UNUSED_AFTER`] up. Each comes with how many members have lately departed after being unused
    /// for that long or longer. For the last time that number is 0.
    pub fn departures(&self) -> impl Iterator<Item = (Windows, f32)> {
        (0..=self.departures.len()).map(|step| (edge(step), self.departures[step..].iter().sum()))
    }
}

/// The shortest time in a step of the life table.
fn edge(step: usize) -> Windows {
    UNUSED_AFTER * (step as f32 / STEPS_PER_DOUBLING).exp2()
}
