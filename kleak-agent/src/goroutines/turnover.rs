//! Follows each goroutine from pass to pass. A count alone cannot tell stuck goroutines from ones that come and go.

use std::{collections::BTreeMap, time::Duration};

use kleak_core::{fair, observation::goroutines::Cohort};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// Identifies a place from pass to pass. A collision only mixes the turnover of two groups.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PlaceId(u32);

impl PlaceId {
    pub fn from_hash(hash: u64) -> Self {
        Self((hash >> 32) as u32)
    }
}

/// A live goroutine in this pass.
#[derive(Clone, Copy, Debug)]
pub struct Sighting {
    pub id: u64,
    /// Changes whenever it has run.
    pub runs: u8,
    pub place: PlaceId,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Mark {
    /// The low bits are enough to notice that a slot has a new goroutine.
    id: u16,
    runs: u8,
    place: PlaceId,
    /// In wrapping tenths of a second, as is `resumed_at`.
    first_seen: u32,
    /// It has run and come back to the same place. An `Option` would make a mark a quarter larger.
    has_resumed: bool,
    resumed_at: u32,
}

/// The turnover of one place. `Group` has the same fields, and describes them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Moves {
    pub ages: Vec<Cohort>,
    pub resumed: u32,
    pub departed: Vec<Cohort>,
}

/// [`Moves`] while they are counted, by rounded age in tenths of a second.
#[derive(Default)]
struct Counts {
    ages: BTreeMap<u32, u32>,
    resumed: u32,
    departed: BTreeMap<u32, u32>,
}

/// What is remembered of one process, by slot in the runtime's list. A goroutine keeps its slot for life.
///
/// A process with more slots than its allowance has every second one followed, or every fourth, and so on.
/// Following only the first would leave out the newest goroutines, which are the ones that show a leak.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Marks {
    marks: Vec<Option<Mark>>,
    /// One slot in two to this power is followed.
    thinning: u32,
}

impl Marks {
    /// The room that following every slot would take.
    pub fn wanted(&self) -> usize {
        self.marks.len() << self.thinning
    }
}

/// The most that one pod or process may take of `room`. `others` is how much each of its neighbours wants.
///
/// Those that want less than an equal share get it all, and the rest divide what is left.
pub fn fair_share(room: usize, others: impl IntoIterator<Item = usize>) -> usize {
    let narrow = |count: usize| u32::try_from(count).unwrap_or(u32::MAX);
    // This one has yet to be read, so it counts as wanting everything.
    let mut wanted: Vec<_> = others.into_iter().map(narrow).chain([u32::MAX]).collect();
    fair::share(&mut wanted, narrow(room)).max(1) as usize
}

/// Compares one pass with the marks, and brings them up to date.
pub struct Turnover<'a> {
    marks: &'a mut Marks,
    allowance: usize,
    now: u32,
    resumed_for: u32,
    counts: FxHashMap<PlaceId, Counts>,
}

impl<'a> Turnover<'a> {
    /// At most `allowance` goroutines are followed. One counts as resumed for `resumed_for` after it has run.
    pub fn new(marks: &'a mut Marks, allowance: usize, now: Duration, resumed_for: Duration) -> Self {
        #[expect(clippy::cast_possible_truncation, reason = "only differences are used, and those wrap")]
        let tenths = |time: Duration| (time.as_millis() / 100) as u32;
        Self {
            marks,
            allowance,
            now: tenths(now),
            resumed_for: tenths(resumed_for),
            counts: FxHashMap::default(),
        }
    }

    /// Makes room for the `slots` of the runtime's list, which never shrinks. Thins the marks out to fit the allowance.
    pub fn reserve(&mut self, slots: usize) {
        let Marks { marks, thinning } = self.marks;
        while slots.div_ceil(1 << *thinning) > self.allowance {
            *thinning += 1;
            *marks = marks.iter().copied().step_by(2).collect();
        }
        let followed = slots.div_ceil(1 << *thinning);
        marks.reserve_exact(followed.saturating_sub(marks.len()));
        marks.resize(followed, None);
    }

    pub fn see(&mut self, slot: usize, sighting: Option<Sighting>) {
        let Marks { marks, thinning } = self.marks;
        if !slot.is_multiple_of(1 << *thinning) {
            return;
        }
        let Some(mark) = marks.get_mut(slot >> *thinning) else { return };
        let mut new = sighting.map(|Sighting { id, runs, place }| Mark {
            id: (id & 0xffff) as u16,
            runs,
            place,
            first_seen: self.now,
            has_resumed: false,
            resumed_at: self.now,
        });
        let age = |mark: &Mark| rounded(self.now.wrapping_sub(mark.first_seen));
        match (*mark, &mut new) {
            (Some(old), Some(new)) if old.id == new.id => {
                new.first_seen = old.first_seen;
                if old.place == new.place && old.runs != new.runs {
                    new.has_resumed = true;
                } else if old.has_resumed && self.now.wrapping_sub(old.resumed_at) <= self.resumed_for {
                    (new.has_resumed, new.resumed_at) = (true, old.resumed_at);
                }
            }
            (Some(old), _) => {
                *self.counts.entry(old.place).or_default().departed.entry(age(&old)).or_default() += 1;
            }
            (None, _) => {}
        }
        if let Some(new) = &new {
            let counts = self.counts.entry(new.place).or_default();
            *counts.ages.entry(age(new)).or_default() += 1;
            counts.resumed += u32::from(new.has_resumed);
        }
        *mark = new;
    }

    /// What this pass found at `place`.
    pub fn take(&mut self, place: PlaceId) -> Moves {
        let cohorts = |counts: BTreeMap<u32, u32>| {
            let cohort = |(tenths, count)| Cohort { age: Duration::from_millis(100) * tenths, count };
            counts.into_iter().map(cohort).collect()
        };
        let Counts { ages, resumed, departed } = self.counts.remove(&place).unwrap_or_default();
        Moves { ages: cohorts(ages), resumed, departed: cohorts(departed) }
    }
}

/// Keeps the five leading bits, so that a group has at most 16 ages for each doubling of its oldest.
fn rounded(age: u32) -> u32 {
    let dropped = age.checked_ilog2().unwrap_or(0).saturating_sub(4);
    age >> dropped << dropped
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLACE: PlaceId = PlaceId(7);

    /// One pass at this second, over slots that hold an id and a run count.
    fn pass(marks: &mut Marks, second: u64, slots: &[Option<(u64, u8)>]) -> Moves {
        let mut turnover = Turnover::new(marks, 3, Duration::from_secs(second), Duration::from_secs(10));
        turnover.reserve(slots.len());
        for (slot, goroutine) in slots.iter().enumerate() {
            turnover.see(slot, goroutine.map(|(id, runs)| Sighting { id, runs, place: PLACE }));
        }
        turnover.take(PLACE)
    }

    fn cohort(seconds: u64, count: u32) -> Cohort {
        Cohort { age: Duration::from_secs(seconds), count }
    }

    #[test]
    fn goroutines_depart_with_their_age() {
        let marks = &mut Marks::default();
        pass(marks, 0, &[Some((1, 0)), Some((2, 0)), None]);
        pass(marks, 15, &[Some((1, 0)), Some((2, 0)), Some((3, 0))]);
        let moves = pass(marks, 20, &[None, Some((4, 0)), None]);
        assert_eq!((moves.ages, moves.departed), (vec![cohort(0, 1)], vec![cohort(5, 1), cohort(20, 2)]));
    }

    #[test]
    fn a_goroutine_that_ran_and_came_back_counts_as_resumed_for_a_while() {
        let marks = &mut Marks::default();
        pass(marks, 0, &[Some((1, 5)), Some((2, 5)), Some((3, 5))]);
        assert_eq!(pass(marks, 1, &[Some((1, 5)), Some((2, 6)), Some((4, 9))]).resumed, 1);
        assert_eq!(pass(marks, 11, &[Some((1, 5)), Some((2, 6)), Some((4, 9))]).resumed, 1);
        assert_eq!(pass(marks, 12, &[Some((1, 5)), Some((2, 6)), Some((4, 9))]).resumed, 0);
    }

    #[test]
    fn past_its_allowance_a_process_keeps_an_even_sample_with_its_ages() {
        let marks = &mut Marks::default();
        let slots: Vec<_> = (0..12).map(|id| Some((id, 0))).collect();
        pass(marks, 0, &slots[..3]);
        pass(marks, 1, &slots[..6]);
        let moves = pass(marks, 2, &slots);
        assert_eq!((moves.ages, moves.departed), (vec![cohort(0, 1), cohort(1, 1), cohort(2, 1)], vec![]));
        assert_eq!((marks.marks.len(), marks.wanted(), size_of::<Option<Mark>>()), (3, 12, 16));
    }

    #[test]
    fn a_huge_neighbour_leaves_a_process_an_equal_share_and_small_ones_leave_it_the_rest() {
        assert_eq!(fair_share(1000, [5000]), 500);
        assert_eq!(fair_share(1000, [5000, 10, 90]), 450);
        assert_eq!(fair_share(1000, [10, 90]), 900);
    }
}
