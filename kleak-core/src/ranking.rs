//! Picks the few items that stand for many: the most common, the first, or some at even steps.

use std::{cmp::Reverse, hash::Hash};

use rustc_hash::FxHashMap;

/// How many pids a finding, a note or a group lists.
pub const MAX_PIDS: usize = 32;

/// Whether `part` is at least two thirds of `whole`, so that the whole may go by its name.
pub fn dominates(part: u32, whole: u32) -> bool {
    u64::from(part) * 3 >= u64::from(whole) * 2
}

/// The first [`MAX_PIDS`] of these distinct pids, and how many more there are.
pub fn first_pids(pids: impl IntoIterator<Item = u32>) -> (Vec<u32>, usize) {
    let mut pids = pids.into_iter();
    (pids.by_ref().take(MAX_PIDS).collect(), pids.count())
}

/// Up to `limit` of the items, at even steps.
pub fn evenly_spaced<T>(items: impl Iterator<Item = T> + Clone, limit: usize) -> impl Iterator<Item = T> {
    let step = items.clone().count().div_ceil(limit).max(1);
    items.step_by(step)
}

/// Adds up the weights of equal items. Returns each distinct item with its sum, the largest first.
pub fn heaviest<T: Copy + Hash + Ord>(items: impl Iterator<Item = (T, u32)>) -> Vec<(T, u32)> {
    let mut sums: FxHashMap<T, u32> = FxHashMap::default();
    // Equal items mostly come in a row, and then cost one look-up.
    let mut items = items.peekable();
    while let Some((item, weight)) = items.next() {
        let sum = sums.entry(item).or_default();
        *sum += weight;
        while let Some((_, weight)) = items.next_if(|(next, _)| *next == item) {
            *sum += weight;
        }
    }
    let mut sums: Vec<_> = sums.into_iter().collect();
    sums.sort_unstable_by_key(|(item, sum)| (Reverse(*sum), *item));
    sums
}

/// The item that [`dominates`] a total weight of `whole`, if one does.
pub fn dominant<T: Copy + Hash + Ord>(items: impl Iterator<Item = (T, u32)>, whole: u32) -> Option<T> {
    heaviest(items).first().filter(|(_, sum)| dominates(*sum, whole)).map(|(item, _)| *item)
}
