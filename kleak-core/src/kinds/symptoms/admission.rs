//! Which groups keep a history when there are too many.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::observation::GroupKey;

/// At most this many groups on the node have a history: 20 for each of 110 pods, in under 8 MiB.
pub const MAX_GROUPS: usize = 2_200;
/// At most this many groups of one pod have a history. The host's processes count as one pod.
pub const MAX_GROUPS_PER_POD: usize = 1_000;

/// Returns whether each claim, a group and its weight, is granted.
///
/// Pods take turns, each with its heaviest group that is left. So a pod loses a group only to pods
/// that have no more than itself, and loses its lightest.
pub fn grant(claims: &[(&GroupKey, u32)]) -> Vec<bool> {
    let mut pods: FxHashMap<(&str, &str), Vec<usize>> = FxHashMap::default();
    for (index, (key, _)) in claims.iter().enumerate() {
        pods.entry((&key.owner.namespace, &key.owner.pod)).or_default().push(index);
    }
    let mut turns = Vec::new();
    for indices in pods.values_mut() {
        indices.sort_by_key(|index| Reverse(claims[*index].1));
        let ranked = indices.iter().take(MAX_GROUPS_PER_POD).enumerate();
        turns.extend(ranked.map(|(turn, index)| (turn, Reverse(claims[*index].1), *index)));
    }
    if turns.len() > MAX_GROUPS {
        turns.select_nth_unstable(MAX_GROUPS);
        turns.truncate(MAX_GROUPS);
    }
    let mut granted = vec![false; claims.len()];
    for (.., index) in turns {
        granted[index] = true;
    }
    granted
}
