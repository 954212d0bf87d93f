//! What the long-lived hash tables have in common.

use std::hash::Hash;

use rustc_hash::FxHashMap;

/// Gives back the room that a flood has made a table take, which removing its entries does not.
/// Enough is left that a table whose size wavers is not rebuilt at each census.
pub fn shrink<K: Eq + Hash, V>(table: &mut FxHashMap<K, V>) {
    table.shrink_to(2 * table.len());
}
