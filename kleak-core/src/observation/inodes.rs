//! Sets of sockets, such as those that a census has already counted.

use rustc_hash::FxHashMap;

/// A set of inodes, as a sparse bitmap: each entry holds the bits of 32 consecutive inodes.
///
/// The kernel hands out inodes in order, so those of a flood share their entries. A plain hash set of a million would
/// not fit the processor's cache, and cost a miss for each socket.
#[derive(Default)]
pub struct Inodes(FxHashMap<u32, u32>);

impl Inodes {
    /// Returns whether it is new.
    pub fn insert(&mut self, inode: u32) -> bool {
        let (word, bit) = (self.0.entry(inode / u32::BITS).or_default(), 1 << (inode % u32::BITS));
        let is_new = *word & bit == 0;
        *word |= bit;
        is_new
    }

    pub fn contains(&self, inode: u32) -> bool {
        self.0.get(&(inode / u32::BITS)).is_some_and(|word| word & 1 << (inode % u32::BITS) != 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_inode_is_new_once_whatever_its_neighbours() {
        let all = || (0..100).chain(u32::MAX - 100..=u32::MAX);
        let mut inodes = Inodes::default();
        assert!(all().filter(|inode| inode % 3 == 0).all(|inode| inodes.insert(inode)));
        assert!(all().all(|inode| inodes.contains(inode) == (inode % 3 == 0)));
        assert!(all().all(|inode| inodes.insert(inode) == (inode % 3 != 0)));
        assert!(all().all(|inode| !inodes.insert(inode)));
    }
}
