//! Which of a process's surplus descriptors are in use, where the kernel keeps anything that shows it.

use kleak_common::descriptor::DescriptorEntry;
use serde::{Deserialize, Serialize};

/// The first this many descriptors of a process are all followed. After that, only those whose number is a multiple of
/// [`STRIDE`] are, and each stands for that many.
const FOLLOWED: usize = 256;
const STRIDE: u32 = 16;

/// Times are in milliseconds since boot.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Followed {
    fd: u32,
    id: u32,
    progress: u32,
    /// When its progress last changed, or it was first seen.
    moved_at: u64,
    in_use_until: u64,
}

/// One process in one census, which shows its descriptors in rising order.
#[derive(Default)]
pub struct Usage {
    /// In falling order.
    before: Vec<Followed>,
    now: Vec<Followed>,
}

impl Usage {
    pub fn after(mut before: Vec<Followed>) -> Self {
        before.reverse();
        Self { now: Vec::with_capacity(before.len()), before }
    }

    /// Gives how many descriptors in use this one stands for. After each use, a descriptor counts as in use for
    /// `in_use_for`, or for twice its last pause if that is longer, since some sessions are slower than others.
    pub fn follow(&mut self, entry: &DescriptorEntry, now: u64, in_use_for: u64) -> u32 {
        let weight = if self.now.len() < FOLLOWED { 1 } else { STRIDE };
        if entry.flags & DescriptorEntry::SHOWS_USE == 0 || !entry.fd.is_multiple_of(weight) {
            return 0;
        }
        while self.before.pop_if(|known| known.fd < entry.fd).is_some() {}
        let new =
            Followed { fd: entry.fd, id: entry.id, progress: entry.progress, moved_at: now, in_use_until: 0 };
        let followed = match self.before.last().filter(|known| (known.fd, known.id) == (entry.fd, entry.id)) {
            Some(known) if known.progress == entry.progress => *known,
            Some(known) => {
                Followed { in_use_until: now + in_use_for.max(2 * now.saturating_sub(known.moved_at)), ..new }
            }
            None => new,
        };
        self.now.push(followed);
        if followed.in_use_until > now { weight } else { 0 }
    }

    pub fn finish(self) -> Vec<Followed> {
        self.now
    }
}
