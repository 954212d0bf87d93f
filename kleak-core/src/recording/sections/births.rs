//! The stacks that made the descriptors and goroutines which watched processes have kept.

use anyhow::{Context, Result, ensure};
use kleak_common::births::BIRTHS_PER_WATCH;
use serde::{Deserialize, Serialize};

use super::{
    descriptors::TYPES,
    section::{Reading, Section, Writing},
    unsupported::StoredUnsupported,
};
use crate::{
    observation::{
        Observation,
        stacks::{self, Member, Tally},
    },
    recording::limits::List,
};

/// The index of a descriptor's type or none for a goroutine, the capture, and the count.
type StoredBirths = (Option<usize>, u32, u32);

/// For each tally: the pid, whether it is of goroutines, and its counts or why it has none.
#[derive(Serialize, Deserialize)]
pub struct Births(List<(u32, bool, Result<List<StoredBirths>, StoredUnsupported>)>);

impl Section for Births {
    const NAME: &str = "births";

    fn new(observation: &Observation, _: &mut Writing) -> Result<Self> {
        let births = |it: &stacks::Births| {
            (TYPES.iter().position(|kind| Member::Descriptor(*kind) == it.member), it.stack.into(), it.count)
        };
        let tally = |it: &Tally| {
            let counts = it.births.as_ref().map(|all| all.iter().map(births).collect());
            (it.pid, it.of_goroutines, counts.map_err(StoredUnsupported::new))
        };
        Ok(Self(observation.tracing.tallies.iter().map(tally).collect()))
    }

    fn restore(self, observation: &mut Observation, _: &Reading) -> Result<()> {
        let births = |(kind, stack, count): StoredBirths| {
            let kind =
                kind.map(|index| TYPES.get(index).context("a type of descriptor is unknown")).transpose()?;
            let member = kind.map_or(Member::Goroutine, |kind| Member::Descriptor(*kind));
            anyhow::Ok(stacks::Births { member, stack: stack.into(), count })
        };
        for (pid, of_goroutines, counts) in self.0 {
            let births = match counts {
                Ok(counts) => {
                    // The kernel can overshoot its limit a little, when two processors add a member at the same time.
                    let total: u64 = counts.0.iter().map(|(.., count)| u64::from(*count)).sum();
                    ensure!(total <= 2 * u64::from(BIRTHS_PER_WATCH), "a watch has too many members");
                    Ok(counts.into_iter().map(births).collect::<Result<_>>()?)
                }
                Err(obstacle) => Err(obstacle.restore()?),
            };
            observation.tracing.tallies.push(Tally { pid, of_goroutines, births });
        }
        Ok(())
    }
}
