//! Shares out the kernel's record map. A full one would hide the events of every pod's new connections.

use kleak_common::maps::MAX_RECORDS;
use kleak_core::fair;
use rustc_hash::FxHashMap;

/// The census fills the map no further, which leaves 32,768 records for an interval's new sockets.
const CROWDED: u32 = MAX_RECORDS / 8 * 7;

/// Counts each cgroup's sockets during a census.
pub struct Room {
    /// How many records the next census leaves to each cgroup.
    pub share: u32,
    sockets: FxHashMap<u64, u32>,
    /// The cgroup that the census is visiting. `counted` is its sockets that are not yet added to `sockets`.
    cgroup: u64,
    counted: u32,
    recorded: u64,
}

impl Default for Room {
    fn default() -> Self {
        Self { share: u32::MAX, sockets: FxHashMap::default(), cgroup: 0, counted: 0, recorded: 0 }
    }
}

impl Room {
    /// How many records a census may add to a map that holds `records`.
    pub fn spare(records: u64) -> u32 {
        CROWDED.saturating_sub(records.try_into().unwrap_or(u32::MAX))
    }

    /// The sockets that follow are this cgroup's.
    pub fn visit(&mut self, cgroup: u64) {
        if self.counted > 0 {
            *self.sockets.entry(self.cgroup).or_default() += std::mem::take(&mut self.counted);
        }
        self.cgroup = cgroup;
    }

    pub fn count(&mut self, recorded: bool) {
        self.counted += 1;
        self.recorded += u64::from(recorded);
    }

    /// Works out the next census's `share`. `records` is how many the map holds after this census.
    pub fn end_census(&mut self, records: u64) {
        self.visit(0);
        // A closed socket keeps its record while it lingers, and no census can find it to take that away.
        let unseen = records.saturating_sub(std::mem::take(&mut self.recorded));
        let mut wanted: Vec<_> = self.sockets.drain().map(|(_, sockets)| sockets).collect();
        self.share = fair::share(&mut wanted, Self::spare(unseen).max(CROWDED / 2));
    }
}
