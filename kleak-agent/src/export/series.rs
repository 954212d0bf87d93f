//! Decides which series exist, within the bounds, and keeps their values.
//!
//! A value that gets no series of its own is added to its process's `other`, or failing that to the node's,
//! so totals stay right. The choice is kept while the group is in use: a count that moved would look like a leak.

use std::{cell::LazyCell, sync::Arc, time::Duration};

use kleak_core::{
    observation::{Destination, Direction, Group, GroupKey, Observation, Owner, PodKey},
    table,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::catalog::{self, CELLS, Source};

/// Bare addresses or ports that a process gets names for, in each direction.
const ADDRESSES_PER_OWNER: usize = 10;
/// With its two `other` groups, a process stays under 300 series.
const SERIES_PER_OWNER: usize = 240;
/// A process with no name left gives up one that has been unused for this many windows.
const IDLE_WINDOWS: u32 = 6;
/// Groups get series of their own until this much of the budget is in use, and processes an `other` until the second.
/// The rest is kept for findings and their groups, which are never refused.
const OWN_PERCENT: usize = 70;
const OTHER_PERCENT: usize = 85;
/// A pod gets a further series only while this many times as many as it has are still free. So a noisy pod takes a
/// third of the room, the next a third of the rest, and some is always left for the others.
const FREE_PER_HELD: usize = 2;
/// The `other` series of a few noisy pods can take the node past [`OWN_PERCENT`]. A pod with fewer series than this
/// then still gets its own.
const SMALL_POD: usize = 16;

/// The values of one group's series. A series exists from its first value until the group goes.
#[derive(Default)]
pub struct Row {
    pub cells: [Option<u64>; CELLS],
    active: Duration,
}

/// A row is large, and a table is up to half empty, so the rows are boxed.
type Rows = FxHashMap<GroupKey, Box<Row>>;

/// How far a value has been folded.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    Own,
    Owner,
    Node,
}

pub struct Series {
    window: Duration,
    stale_after: Duration,
    budget: usize,
    rows: Rows,
    /// The groups of the last pass that had values folded, and where each went.
    folded: FxHashMap<GroupKey, [Level; CELLS]>,
    node: Arc<Owner>,
    /// How often a series was refused for want of room. An address past its process's ten is routine, and not counted.
    pub dropped: u64,
}

impl Series {
    pub fn new(window: Duration, stale_after: Duration, budget: usize) -> Self {
        let node = Arc::new(Owner { process: "other".into(), ..Owner::default() });
        Self {
            window,
            stale_after,
            budget,
            rows: FxHashMap::default(),
            folded: FxHashMap::default(),
            node,
            dropped: 0,
        }
    }

    pub fn rows(&self) -> impl Iterator<Item = (&GroupKey, &Row)> {
        self.rows.iter().map(|(key, row)| (key, &**row))
    }

    /// `with_finding` are the groups with a finding, which always get their own series.
    pub fn update(&mut self, observation: &Observation, with_finding: &FxHashSet<GroupKey>) {
        self.expire(observation);
        // The series are counted only once a new one is wanted, which in most passes none is.
        let mut in_use = None;
        let previous = std::mem::take(&mut self.folded);
        // The largest newcomers get the names.
        let mut groups: Vec<&Group> = observation.groups.iter().collect();
        groups.sort_by_cached_key(|group| std::cmp::Reverse(group.size()));

        for group in groups {
            let (key, with_finding) = (&group.key, with_finding.contains(&group.key));
            let earlier = previous.get(key).filter(|_| !with_finding);
            let named = with_finding
                || self.rows.contains_key(key)
                || earlier.is_none() && in_use.get_or_insert_with(|| InUse::of(&self.rows)).has_name_for(key);
            let mut levels =
                earlier.copied().unwrap_or([if named { Level::Own } else { Level::Owner }; CELLS]);

            let values = catalog::measure(group, self.stale_after).into_iter().zip(catalog::sources());
            for (cell, (value, source)) in values.enumerate() {
                let Some(value) = value else { continue };
                let add = |row: &mut Row| {
                    row.cells[cell] = Some(source.combine(row.cells[cell].unwrap_or(0), value));
                    row.active = observation.at;
                };
                while !self.try_add(key, levels[cell], cell, with_finding, &mut in_use, add) {
                    self.dropped += 1;
                    levels[cell] = if levels[cell] == Level::Own { Level::Owner } else { Level::Node };
                }
            }
            if levels != [Level::Own; CELLS] {
                self.folded.insert(key.clone(), levels);
            }
        }
    }

    /// Gives `add` the row that takes a cell of `key` at that level. Returns false if the cell would be a new series, and
    /// there is no room.
    fn try_add(
        &mut self,
        key: &GroupKey,
        level: Level,
        cell: usize,
        with_finding: bool,
        in_use: &mut Option<InUse>,
        add: impl FnOnce(&mut Row),
    ) -> bool {
        let other = |owner: &Arc<Owner>| GroupKey {
            owner: owner.clone(),
            direction: key.direction,
            destination: Destination::Other,
        };
        let key = match level {
            Level::Own => key,
            Level::Owner => &other(&key.owner),
            Level::Node => &other(&self.node),
        };
        if let Some(row) = self.rows.get_mut(key).filter(|row| row.cells[cell].is_some()) {
            add(row);
            return true;
        }
        let in_use = in_use.get_or_insert_with(|| InUse::of(&self.rows));
        if !with_finding && !in_use.has_room(&key.owner, level, self.budget) {
            return false;
        }
        in_use.count(key, !self.rows.contains_key(key), 1);
        add(self.rows.entry(key.clone()).or_default());
        true
    }

    /// Drops the rows whose time has come, and zeroes the gauges of the rest.
    fn expire(&mut self, observation: &Observation) {
        let live: FxHashSet<&Owner> = observation.processes.values().map(|(owner, _)| &**owner).collect();
        let in_use = LazyCell::new(|| InUse::of(&self.rows));
        let is_kept = |key: &GroupKey, row: &Row| {
            let idle = observation.at.saturating_sub(row.active);
            // Long enough for the last increase to be scraped, and over within a window of a pod's deletion.
            idle < self.window / 2
                || live.contains(&*key.owner)
                    && (idle < self.window * IDLE_WINDOWS || in_use.has_name_for(key))
        };
        let expired = self.rows.iter().filter(|(key, row)| !is_kept(key, row));
        let expired: Vec<_> = expired.map(|(key, _)| key.clone()).collect();
        drop(in_use);
        for key in expired {
            self.rows.remove(&key);
        }
        table::shrink(&mut self.rows);
        for (cell, source) in
            self.rows.values_mut().flat_map(|row| row.cells.iter_mut().zip(catalog::sources()))
        {
            if let (Some(level), false) = (cell, matches!(source, Source::Count(_))) {
                *level = 0;
            }
        }
    }
}

/// The series in use.
#[derive(Default)]
struct InUse {
    node: usize,
    pods: FxHashMap<PodKey, usize>,
    owners: FxHashMap<Arc<Owner>, usize>,
    addresses: FxHashMap<(Arc<Owner>, Direction), usize>,
}

fn is_bare(key: &GroupKey) -> bool {
    matches!(key.destination, Destination::Address(_) | Destination::Port(_))
}

impl InUse {
    fn of(rows: &Rows) -> Self {
        let mut in_use = Self::default();
        for (key, row) in rows {
            in_use.count(key, true, row.cells.iter().flatten().count());
        }
        in_use
    }

    fn count(&mut self, key: &GroupKey, new_row: bool, series: usize) {
        if new_row && is_bare(key) {
            *self.addresses.entry((key.owner.clone(), key.direction)).or_default() += 1;
        }
        self.node += series;
        *self.pods.entry(PodKey::of(&key.owner)).or_default() += series;
        *self.owners.entry(key.owner.clone()).or_default() += series;
    }

    fn has_name_for(&self, key: &GroupKey) -> bool {
        !is_bare(key)
            || self
                .addresses
                .get(&(key.owner.clone(), key.direction))
                .is_none_or(|used| *used < ADDRESSES_PER_OWNER)
    }

    fn has_room(&self, owner: &Arc<Owner>, level: Level, budget: usize) -> bool {
        let held = self.pods.get(&PodKey::of(owner)).copied().unwrap_or(0);
        let percent = match level {
            Level::Own if self.owners.get(owner).is_some_and(|used| *used >= SERIES_PER_OWNER) => {
                return false;
            }
            Level::Own if held >= SMALL_POD => OWN_PERCENT,
            Level::Own | Level::Owner => OTHER_PERCENT,
            Level::Node => return true,
        };
        let free = (budget.saturating_mul(percent) / 100).saturating_sub(self.node);
        FREE_PER_HELD * held < free
    }
}

#[cfg(test)]
mod tests;
