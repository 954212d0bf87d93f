//! Sorts the threads of one process into groups by name, as they stream by.

use std::{cmp::Reverse, sync::Arc};

use rustc_hash::FxHashMap;

use super::counts::ThreadGroup;
use crate::observation::trace::thread_name;

/// The names that are told apart in one process. Threads with further names count under [`OTHER`].
const MAX_NAMES: usize = 64;
const OTHER: &str = "(other names)";
/// The groups that are passed on. A leak is among them long before it is large enough to report.
const MAX_GROUPS: usize = 8;
/// The kernel cuts a thread's name to this many bytes.
const NAME_BYTES: usize = 15;

#[derive(Default)]
pub struct Names {
    tallies: FxHashMap<Arc<str>, Tally>,
}

#[derive(Default)]
struct Tally {
    count: u32,
    followed: u32,
    idle: u32,
    /// One of their names has the full [`NAME_BYTES`], so the kernel has probably cut it.
    is_cut: bool,
    /// A running majority vote on their pool's number: the candidate, and by how many votes it leads.
    pool: Option<u32>,
    lead: u32,
}

impl Names {
    /// `is_idle` is absent for a thread that is only counted.
    pub fn add(&mut self, comm: [u64; 2], is_idle: Option<bool>) {
        let name = thread_name(comm)
            .filter(|name| self.tallies.len() < MAX_NAMES || self.tallies.contains_key(name))
            .unwrap_or_else(|| OTHER.into());
        let tally = self.tallies.entry(name).or_default();
        let bytes: [u8; 16] = bytemuck::cast(comm);
        tally.count += 1;
        tally.followed += u32::from(is_idle.is_some());
        tally.idle += u32::from(is_idle == Some(true));
        tally.is_cut |= !bytes[..NAME_BYTES].contains(&0);
        tally.vote(pool_number(&bytes), 1);
    }

    pub fn finish(self) -> Vec<ThreadGroup> {
        let mut tallies: Vec<_> = self.tallies.into_iter().collect();
        tallies.sort_unstable_by(|(a, _), (b, _)| b.cmp(a));
        // A longer number pushes the end out of a name: `pool-9-thread-1`, `pool-10-thread-`, `pool-100-thread`.
        // In this order, a name comes right after the longer one that it may have been cut from.
        tallies.dedup_by(|(name, tally), (longer, whole)| {
            let is_same = tally.is_cut && longer.starts_with(&**name);
            if is_same {
                whole.absorb(tally);
            }
            is_same
        });
        tallies.sort_by_key(|(_, tally)| Reverse(tally.count));
        tallies.into_iter().take(MAX_GROUPS).map(|(name, tally)| tally.group(name)).collect()
    }
}

impl Tally {
    fn vote(&mut self, pool: Option<u32>, votes: u32) {
        if pool == self.pool {
            self.lead += votes;
        } else if votes > self.lead {
            (self.pool, self.lead) = (pool, votes - self.lead);
        } else {
            self.lead -= votes;
        }
    }

    fn absorb(&mut self, other: &Self) {
        self.count += other.count;
        self.followed += other.followed;
        self.idle += other.idle;
        self.vote(other.pool, other.lead);
    }

    fn group(&self, name: Arc<str>) -> ThreadGroup {
        // The followed threads stand for all.
        let idle = u64::from(self.idle) * u64::from(self.count) / u64::from(self.followed.max(1));
        ThreadGroup {
            name,
            count: self.count,
            idle: idle.try_into().unwrap_or(self.count),
            is_one_pool: self.pool.is_some() && self.lead > self.count / 2,
        }
    }
}

/// The first number that stands between two hyphens. In a name of the form `pool-3-thread-12`, it is the pool's.
fn pool_number(name: &[u8]) -> Option<u32> {
    let mut parts = name.split(|byte| *byte == 0).next()?.split(|byte| *byte == b'-');
    parts.next();
    parts.next_back();
    parts.find_map(|part| str::from_utf8(part).ok()?.parse().ok())
}
