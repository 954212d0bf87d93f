//! Sorts goroutines into groups by address, and names the groups at the end.

use std::{cmp::Reverse, collections::BTreeMap, hash::BuildHasher};

use kleak_core::{
    code::{Frame, Reason, Result, go::Role},
    observation::goroutines::{Census, Group, Site},
};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::turnover::{PlaceId, Turnover};
use crate::symbols::go::Symbols;

/// Far more than a program has `go` statements and blocking calls in use at once.
const MAX_PLACES: usize = 4096;
/// Only this many of the largest groups are reported. A leak is among them long before it is large enough for a finding.
const MAX_GROUPS: usize = 64;
/// A group's stack shows this many frames, of which a few are the calls that the blamed function waits in.
const STACK_FRAMES: usize = 8;
const FRAMES_INSIDE_BLAMED: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Wait {
    /// Running, or ready to run.
    Running,
    Syscall,
    /// With `g.waitreason`.
    Parked(u8),
}

/// A [`Site`] given by addresses. Inlining and generics can give one site several places.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub creator_pc: u64,
    pub wait: Wait,
    pub pc: u64,
}

struct Bucket {
    id: PlaceId,
    count: u32,
    /// The stack that most of these goroutines have, by a Boyer-Moore majority vote. `lead` is that vote's counter.
    stack: Vec<u64>,
    lead: u32,
}

#[derive(Default)]
pub struct Tally {
    buckets: FxHashMap<Place, Bucket>,
}

impl Tally {
    pub fn add(&mut self, place: Place, stack: &[u64]) -> Result<PlaceId> {
        if self.buckets.len() > MAX_PLACES {
            return Err(Reason::TooLarge.because("its goroutines wait in too many different places"));
        }
        let bucket = self.buckets.entry(place).or_insert_with(|| Bucket {
            id: PlaceId::from_hash(FxBuildHasher.hash_one(place)),
            count: 0,
            stack: Vec::new(),
            lead: 0,
        });
        bucket.count += 1;
        if bucket.lead == 0 {
            stack.clone_into(&mut bucket.stack);
        }
        bucket.lead = if bucket.stack == stack { bucket.lead + 1 } else { bucket.lead - 1 };
        Ok(bucket.id)
    }

    pub fn finish(
        self,
        symbols: &mut Symbols,
        wait_reasons: &[String],
        turnover: &mut Turnover,
    ) -> Result<Census> {
        let mut buckets: Vec<_> = self.buckets.into_iter().collect();
        buckets.sort_by_key(|(_, bucket)| Reverse(bucket.count));
        let total = buckets.iter().map(|(_, bucket)| bucket.count).sum();
        let mut groups = BTreeMap::<Site, Group>::new();
        for (place, bucket) in buckets {
            let wait_reason = match place.wait {
                Wait::Running => "running",
                Wait::Syscall => "syscall",
                Wait::Parked(reason) => wait_reasons
                    .get(usize::from(reason))
                    .filter(|name| !name.is_empty())
                    .map_or("waiting", |name| name),
            };
            let site = Site {
                created_by: blamed(symbols, place.creator_pc)?,
                wait_reason: wait_reason.into(),
                blocked_in: blamed(symbols, place.pc)?,
            };
            let stack = short_stack(symbols, &bucket.stack, &site.blocked_in)?;
            let group = groups.entry(site.clone()).or_insert(Group {
                site,
                creator_pc: place.creator_pc,
                count: 0,
                stack,
                ages: Vec::new(),
                resumed: 0,
                departed: Vec::new(),
            });
            let moves = turnover.take(bucket.id);
            group.count += bucket.count;
            group.resumed += moves.resumed;
            group.ages.extend(moves.ages);
            group.departed.extend(moves.departed);
        }
        let mut groups: Vec<_> = groups.into_values().collect();
        groups.sort_by_key(|group| Reverse(group.count));
        groups.truncate(MAX_GROUPS);
        groups.shrink_to_fit();
        for group in &mut groups {
            group.ages.sort_unstable();
            group.departed.sort_unstable();
        }
        Ok(Census { total, groups, ..Census::default() })
    }
}

/// The frame that stands for an address: the program's innermost, or else the outermost of the highest [`Role`].
fn blamed(symbols: &mut Symbols, pc: u64) -> Result<Frame> {
    let Some(location) = symbols.location(pc)? else { return Ok(Frame::unknown()) };
    let mut frames = location.frames.iter().filter(|(_, role)| *role == location.role);
    let frame = if location.role == Role::Program { frames.next() } else { frames.next_back() };
    Ok(frame.map_or_else(Frame::unknown, |(frame, _)| frame.clone()))
}

fn short_stack(symbols: &mut Symbols, pcs: &[u64], blamed: &Frame) -> Result<Vec<Frame>> {
    let mut frames = Vec::new();
    for &pc in pcs {
        if let Some(location) = symbols.location(pc)? {
            let shown = location.frames.iter().filter(|(_, role)| *role != Role::Hidden);
            frames.extend(shown.map(|(frame, _)| frame.clone()));
        }
    }
    Ok(match frames.iter().position(|frame| frame == blamed) {
        Some(index) => {
            frames[index.saturating_sub(FRAMES_INSIDE_BLAMED)..].iter().take(STACK_FRAMES).cloned().collect()
        }
        None => vec![blamed.clone()],
    })
}
