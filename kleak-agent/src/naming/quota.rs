//! Shares out a limited amount among pods, one request at a time, without knowing what later pods will want.

use std::sync::Arc;

use kleak_core::observation::{Owner, PodKey};
use rustc_hash::FxHashMap;

/// A pod may take more only while it has less than is still free. So one that wants everything gets half, the next
/// a quarter, and the room never fills. Nothing has to be taken back from a pod, which would move its counts.
pub struct Quota {
    room: usize,
    /// What a pod may always have, however little is free.
    least: usize,
    used: FxHashMap<PodKey, usize>,
    total: usize,
}

impl Quota {
    pub fn new(room: usize, least: usize) -> Self {
        Self { room, least, used: FxHashMap::default(), total: 0 }
    }

    /// Whether the pod of `owner` may take more.
    pub fn admits(&self, owner: &Arc<Owner>) -> bool {
        let used = self.used.get(&PodKey::of(owner)).copied().unwrap_or(0);
        used < self.least.max(self.room.saturating_sub(self.total))
    }

    pub fn charge(&mut self, owner: &Arc<Owner>, amount: usize) {
        *self.used.entry(PodKey::of(owner)).or_default() += amount;
        self.total += amount;
    }

    pub fn clear(&mut self) {
        *self = Self::new(self.room, self.least);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_greedy_pod_gets_half_of_what_is_left_and_never_less_than_the_least() {
        let mut quota = Quota::new(64, 5);
        let taken = ["a", "b", "c", "d", "e"].map(|pod| {
            let owner = |process: u32| {
                Arc::new(Owner { pod: pod.into(), process: process.to_string(), ..Owner::default() })
            };
            let mut taken = 0;
            while quota.admits(&owner(taken)) {
                quota.charge(&owner(taken), 1);
                taken += 1;
            }
            taken
        });
        assert_eq!(taken, [32, 16, 8, 5, 5]);
    }
}
