//! Follows each goroutine from pass to pass, which tells a pile from a queue of the same length.

use std::time::Duration;

use rustc_hash::FxHashMap;

/// Identifies a place from pass to pass. A collision only mixes the turnover of two groups.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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

#[derive(Clone, Copy, Debug)]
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

/// The turnover of one place: see the fields of [`super::Group`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Moves {
    pub resumed: u32,
    pub departed: u32,
}

/// What is remembered of one process, by slot in the runtime's list. A goroutine keeps its slot for life.
#[derive(Debug, Default)]
pub struct Marks(Vec<Option<Mark>>);

impl Marks {
    pub fn slots(&self) -> usize {
        self.0.len()
    }
}

/// Compares one pass with the marks, and brings them up to date.
pub struct Turnover<'a> {
    marks: &'a mut Vec<Option<Mark>>,
    spare_slots: usize,
    now: u32,
    long_lived: u32,
    moves: FxHashMap<PlaceId, Moves>,
}

impl<'a> Turnover<'a> {
    /// The marks may grow by `spare_slots`; goroutines in later slots are not followed.
    pub fn new(marks: &'a mut Marks, spare_slots: usize, now: Duration, long_lived: Duration) -> Self {
        #[expect(clippy::cast_possible_truncation, reason = "only differences are used, and those wrap")]
        let tenths = |time: Duration| (time.as_millis() / 100) as u32;
        let (now, long_lived) = (tenths(now), tenths(long_lived));
        Self { marks: &mut marks.0, spare_slots, now, long_lived, moves: FxHashMap::default() }
    }

    pub fn reserve(&mut self, slots: usize) {
        let more = slots.saturating_sub(self.marks.len()).min(self.spare_slots);
        self.marks.reserve_exact(more);
        self.marks.resize(self.marks.len() + more, None);
    }

    pub fn see(&mut self, slot: usize, sighting: Option<Sighting>) {
        let Some(mark) = self.marks.get_mut(slot) else { return };
        let mut new = sighting.map(|Sighting { id, runs, place }| Mark {
            id: (id & 0xffff) as u16,
            runs,
            place,
            first_seen: self.now,
            has_resumed: false,
            resumed_at: self.now,
        });
        match (*mark, &mut new) {
            (Some(old), Some(new)) if old.id == new.id => {
                new.first_seen = old.first_seen;
                if old.place == new.place && old.runs != new.runs {
                    new.has_resumed = true;
                } else if old.has_resumed && self.now.wrapping_sub(old.resumed_at) <= self.long_lived {
                    (new.has_resumed, new.resumed_at) = (true, old.resumed_at);
                }
                if new.has_resumed {
                    self.moves.entry(new.place).or_default().resumed += 1;
                }
            }
            (Some(old), _) if self.now.wrapping_sub(old.first_seen) > self.long_lived => {
                self.moves.entry(old.place).or_default().departed += 1;
            }
            _ => {}
        }
        *mark = new;
    }

    pub fn moves(&self, place: PlaceId) -> Moves {
        self.moves.get(&place).copied().unwrap_or_default()
    }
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
        turnover.moves(PLACE)
    }

    #[test]
    fn only_long_lived_goroutines_count_as_departed() {
        let marks = &mut Marks::default();
        pass(marks, 0, &[Some((1, 0)), Some((2, 0)), None]);
        pass(marks, 15, &[Some((1, 0)), Some((2, 0)), Some((3, 0))]);
        assert_eq!(pass(marks, 20, &[None, Some((4, 0)), None]), Moves { resumed: 0, departed: 2 });
    }

    #[test]
    fn a_goroutine_that_ran_and_came_back_counts_as_resumed_for_a_while() {
        let marks = &mut Marks::default();
        pass(marks, 0, &[Some((1, 5)), Some((2, 5)), Some((3, 5))]);
        let moves = pass(marks, 1, &[Some((1, 5)), Some((2, 6)), Some((4, 9))]);
        assert_eq!(moves, Moves { resumed: 1, departed: 0 });
        assert_eq!(pass(marks, 11, &[Some((1, 5)), Some((2, 6)), Some((4, 9))]).resumed, 1);
        assert_eq!(pass(marks, 12, &[Some((1, 5)), Some((2, 6)), Some((4, 9))]).resumed, 0);
    }

    #[test]
    fn marks_stay_within_their_allowance() {
        let marks = &mut Marks::default();
        pass(marks, 0, &[Some((1, 0)); 100]);
        assert_eq!(marks.slots(), 3);
        assert_eq!(size_of::<Option<Mark>>(), 16);
    }
}
