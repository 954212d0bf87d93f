//! Keeps one pod from filling the kernel's record map, which would hide every other pod's events.

use kleak_common::maps::MAX_RECORDS;
use rustc_hash::FxHashMap;

/// The census evicts down to this many records, which leaves 32,768 for an interval's new sockets.
const CROWDED: u64 = MAX_RECORDS as u64 / 8 * 7;

/// Counts each cgroup's sockets during a census.
#[derive(Default)]
pub struct Room {
    /// With a record, and without.
    sockets: FxHashMap<u64, (u64, u64)>,
    cgroup: u64,
    counted: (u64, u64),
}

impl Room {
    /// The sockets that follow are this cgroup's.
    pub fn visit(&mut self, cgroup: u64) {
        let (recorded, unrecorded) = std::mem::take(&mut self.counted);
        if recorded + unrecorded > 0 {
            let total = self.sockets.entry(self.cgroup).or_default();
            *total = (total.0 + recorded, total.1 + unrecorded);
        }
        self.cgroup = cgroup;
    }

    pub fn count(&mut self, recorded: bool) {
        *if recorded { &mut self.counted.0 } else { &mut self.counted.1 } += 1;
    }

    /// The cgroup that the next census makes no records for (or 0), and how many of its records it evicts.
    pub fn make(&mut self, records: u64) -> (u64, u32) {
        self.visit(0);
        let wanted = records + self.sockets.values().map(|(_, unrecorded)| unrecorded).sum::<u64>();
        match self.sockets.drain().max_by_key(|(_, (recorded, _))| *recorded) {
            Some((cgroup, _)) if wanted > CROWDED => {
                (cgroup, records.saturating_sub(CROWDED).try_into().unwrap_or(u32::MAX))
            }
            _ => (0, 0),
        }
    }
}
