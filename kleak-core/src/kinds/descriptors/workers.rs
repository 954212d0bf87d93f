//! The descriptors that recycled workers took with them.
//!
//! Workers that leak and are replaced in turn hold a flat total. Their code never released what they had gathered, so
//! that is written off: it stays in the floors, which then rise as they would have without the recycling.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::growth::{self, Floor, HORIZON, Windows};

/// A new thread, connection or live file accounts for this many of each type. A relay that splices has four pipe ends for each session.
pub const PER_SERVED: u32 = 4;
/// A worker has leaked if it was still gaining steadily when it ended, by this many. Less may be a lazy start-up.
const LEAST_GAIN: u32 = 8;
/// A process that exits within this long of closing its descriptors was shutting down. Python does that.
const SHUTDOWN: Windows = 0.125;

/// The unused descriptors of one type in each process of one owner.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Workers {
    by_pid: BTreeMap<u32, Worker>,
    /// What the workers that have ended took with them.
    lost: u32,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Worker {
    unused: Floor,
    /// Its threads, connections and live files, which descriptors may be opened for.
    served: Floor,
    /// What it had leaked when it closed most of them at once, and how long ago that was.
    closed: Option<(u32, Windows)>,
}

/// One process at one census.
pub struct Holder {
    pub unused: u32,
    pub served: u32,
}

impl Worker {
    fn leaked(&self) -> u32 {
        let explained = self.served.risen(&(SHUTDOWN..HORIZON)).saturating_mul(PER_SERVED);
        let steady = growth::best_gain(0.0, self.unused.known(), |part| self.unused.risen(part));
        if steady.saturating_sub(explained) < LEAST_GAIN { 0 } else { self.unused.risen(&(0.0..HORIZON)) }
    }
}

impl Workers {
    /// Takes in one census, which has the live processes by pid. Returns how many descriptors are written off.
    pub fn record(&mut self, step: Windows, live: &BTreeMap<u32, Holder>) -> u32 {
        for (pid, _) in live.iter().filter(|(_, holder)| holder.unused > 0) {
            self.by_pid.entry(*pid).or_default();
        }
        self.by_pid.retain(|pid, worker| {
            let Some(holder) = live.get(pid) else {
                self.lost = self
                    .lost
                    .saturating_add(worker.closed.map_or_else(|| worker.leaked(), |(leaked, _)| leaked));
                return false;
            };
            // One that opens more has gone on working.
            worker.closed = worker
                .closed
                .map(|(leaked, age)| (leaked, age + step))
                .filter(|(_, age)| *age < SHUTDOWN && holder.unused <= worker.unused.count());
            if worker.closed.is_none() && holder.unused < worker.unused.count() / 2 {
                worker.closed = Some((worker.leaked(), 0.0));
            }
            worker.unused.follow(step, holder.unused);
            worker.served.follow(step, holder.served);
            true
        });
        self.written_off()
    }

    /// Includes the descriptors of workers that may yet turn out to be shutting down.
    pub fn written_off(&self) -> u32 {
        self.by_pid
            .values()
            .filter_map(|worker| worker.closed)
            .fold(self.lost, |sum, (leaked, _)| sum.saturating_add(leaked))
    }
}
