//! Sharing out a bounded room, so that those who want little lose nothing to those who want much.

use std::hash::Hash;

use rustc_hash::FxHashMap;

/// Reorders `items` so that the first of every key comes before the second of any. Otherwise their order stays.
pub fn take_turns<T, K: Hash + Eq>(items: &mut Vec<T>, key: impl Fn(&T) -> K) {
    let mut turns = FxHashMap::<K, usize>::default();
    let mut turn = |item: &T| *turns.entry(key(item)).and_modify(|turn| *turn += 1).or_default();
    let mut numbered: Vec<_> = items.drain(..).map(|item| (turn(&item), item)).collect();
    numbered.sort_by_key(|(turn, _)| *turn);
    items.extend(numbered.into_iter().map(|(_, item)| item));
}

/// The highest cap on each wish under which all the wishes together fit into `room`. `u32::MAX` if they fit without one.
pub fn share(wanted: &mut [u32], mut room: u32) -> u32 {
    wanted.sort_unstable();
    let claimants = u32::try_from(wanted.len()).unwrap_or(u32::MAX);
    for (wish, left) in wanted.iter().zip((1..=claimants).rev()) {
        if *wish > room / left {
            return room / left;
        }
        room -= wish;
    }
    u32::MAX
}

/// What each claim gets of `room`, which is shared out among their keys first, and then among the claims of each key.
pub fn allowances<K: Hash + Eq>(claims: &[(K, u32)], room: u32) -> Vec<u32> {
    let mut by_key = FxHashMap::<&K, Vec<u32>>::default();
    for (key, wanted) in claims {
        by_key.entry(key).or_default().push(*wanted);
    }
    let mut totals: Vec<_> =
        by_key.values().map(|all| all.iter().copied().fold(0, u32::saturating_add)).collect();
    let per_key = share(&mut totals, room);
    let most: FxHashMap<_, _> =
        by_key.into_iter().map(|(key, mut all)| (key, share(&mut all, per_key))).collect();
    claims.iter().map(|(key, wanted)| most[key].min(*wanted)).collect()
}

/// Keeps at most `room` items: the first ones of each key, up to that key's share.
pub fn keep_first<T, K: Hash + Eq>(items: &mut Vec<T>, room: u32, key: impl Fn(&T) -> K) {
    if items.len() <= room as usize {
        return;
    }
    let mut counts = FxHashMap::<K, u32>::default();
    for item in &*items {
        *counts.entry(key(item)).or_default() += 1;
    }
    let most = share(&mut counts.drain().map(|(_, count)| count).collect::<Vec<_>>(), room).max(1);
    items.retain(|item| {
        let count = counts.entry(key(item)).or_default();
        *count += 1;
        *count <= most
    });
    items.truncate(room as usize);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_modest_leave_is_split_among_the_rest() {
        assert_eq!(share(&mut [500, 10, 900, 30], 240), 100);
        assert_eq!(share(&mut [500, 10], 510), u32::MAX);
        assert_eq!(share(&mut [500, 10], 509), 499);
        assert_eq!(share(&mut [], 0), u32::MAX);
    }

    #[test]
    fn a_key_gains_nothing_by_making_many_claims() {
        assert_eq!(allowances(&[('a', 900), ('b', 900), ('b', 900), ('b', 20)], 1000), [500, 240, 240, 20]);
        let mut items = vec!["a1", "a2", "a3", "a4", "a5", "b1"];
        keep_first(&mut items, 4, |item| item.as_bytes()[0]);
        assert_eq!(items, ["a1", "a2", "a3", "b1"]);
    }
}
