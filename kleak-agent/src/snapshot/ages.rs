//! Lower bounds on the age of sockets whose birth the probes did not see.

use rustc_hash::FxHashMap;

/// For each such socket, by inode: the latest that it can have been born, in milliseconds since boot,
/// shifted left to make room for one bit that says which census saw it last.
#[derive(Default)]
pub struct Ages {
    births: FxHashMap<u32, u64>,
    census: u64,
}

impl Ages {
    /// The socket's age now. At first sight, `silent_ms` is all that is known.
    pub fn at_least(&mut self, inode: u32, silent_ms: u64, now_ms: u64) -> u64 {
        let entry = self.births.entry(inode).or_insert(now_ms.saturating_sub(silent_ms) << 1);
        *entry = *entry & !1 | self.census;
        now_ms.saturating_sub(*entry >> 1)
    }

    /// Forgets the sockets that this census did not see.
    pub fn end_census(&mut self) {
        self.births.retain(|_, entry| *entry & 1 == self.census);
        self.births.shrink_to(2 * self.births.len());
        self.census ^= 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_socket_keeps_ageing_while_it_is_busy_and_is_forgotten_once_gone() {
        let mut ages = Ages::default();
        assert_eq!(ages.at_least(7, 4_000, 100_000), 4_000);
        ages.end_census();
        assert_eq!(ages.at_least(7, 0, 110_000), 14_000);
        ages.end_census();
        ages.end_census();
        assert_eq!(ages.at_least(7, 0, 130_000), 0);
    }
}
