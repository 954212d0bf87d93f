//! The goroutines of each Go process, in the censuses at which the reader has finished a pass.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::{
    section::{Reading, Section, Writing},
    unsupported::StoredUnsupported,
};
use crate::{
    code,
    observation::{
        Observation, ProcessId,
        goroutines::{self, Cohort},
    },
    recording::limits::{List, Name},
};

/// No real count comes near this: the reader gives up on a process that has a quarter as many goroutines.
const MAX_GOROUTINES: u64 = 1 << 24;

/// When the pass was asked for, and what it found.
#[derive(Serialize, Deserialize)]
pub struct Goroutines(Option<(Duration, List<Process>)>);

#[derive(Serialize, Deserialize)]
struct Process {
    owner: usize,
    /// Pid and start.
    id: [u32; 2],
    /// The total and the groups.
    census: Result<(u32, List<Group>), StoredUnsupported>,
}

/// Function, file and line.
type Frame = (Name, Name, u32);

#[derive(Serialize, Deserialize)]
struct Group {
    created_by: Frame,
    wait_reason: Name,
    blocked_in: Frame,
    stack: List<Frame>,
    count: u32,
    resumed: u32,
    /// Milliseconds and count, as in `departed`.
    ages: List<(u64, u32)>,
    departed: List<(u64, u32)>,
}

impl Section for Goroutines {
    const NAME: &str = "goroutines";

    fn new(observation: &Observation, writing: &mut Writing) -> Result<Self> {
        Ok(Self(observation.goroutines.as_ref().map(|pass| {
            (pass.at, pass.readings.iter().map(|reading| Process::new(reading, writing)).collect())
        })))
    }

    fn restore(self, observation: &mut Observation, reading: &Reading) -> Result<()> {
        if let Some((at, processes)) = self.0 {
            ensure!(at <= observation.at, "a count of goroutines lies in the future");
            let readings = processes.into_iter().map(|it| it.restore(reading)).collect::<Result<_>>()?;
            observation.goroutines = Some(goroutines::Pass { at, readings, is_only_look: false });
        }
        Ok(())
    }
}

impl Process {
    fn new(reading: &goroutines::Reading, writing: &mut Writing) -> Self {
        let census = match &reading.census {
            Ok(census) => Ok((census.total, census.groups.iter().map(Group::new).collect())),
            Err(unsupported) => Err(StoredUnsupported::new(unsupported)),
        };
        Self {
            owner: writing.index(&reading.owner),
            id: [reading.process.pid, reading.process.start],
            census,
        }
    }

    fn restore(self, reading: &Reading) -> Result<goroutines::Reading> {
        let census = match self.census {
            Ok((total, groups)) => {
                let counts = groups.0.iter().flat_map(|group| {
                    group.ages.0.iter().chain(&group.departed.0).map(|(_, count)| *count).chain([group.count])
                });
                ensure!(
                    counts.chain([total]).map(u64::from).sum::<u64>() <= MAX_GOROUTINES,
                    "too many goroutines"
                );
                Ok(goroutines::Census {
                    total,
                    groups: groups.into_iter().map(Group::restore).collect(),
                    ..Default::default()
                })
            }
            Err(unsupported) => Err(unsupported.restore()?),
        };
        let [pid, start] = self.id;
        Ok(goroutines::Reading {
            process: ProcessId { pid, start },
            owner: reading.owner(self.owner)?,
            census,
        })
    }
}

impl Group {
    fn new(group: &goroutines::Group) -> Self {
        let frame = |frame: &code::Frame| (Name::new(&frame.function), Name::new(&frame.file), frame.line);
        let cohort = |cohort: &Cohort| (cohort.age.as_millis().try_into().unwrap_or(u64::MAX), cohort.count);
        Self {
            created_by: frame(&group.site.created_by),
            wait_reason: Name::new(&group.site.wait_reason),
            blocked_in: frame(&group.site.blocked_in),
            stack: group.stack.iter().map(frame).collect(),
            count: group.count,
            resumed: group.resumed,
            ages: group.ages.iter().map(cohort).collect(),
            departed: group.departed.iter().map(cohort).collect(),
        }
    }

    fn restore(self) -> goroutines::Group {
        let frame = |(function, file, line): Frame| code::Frame {
            function: function.0.into(),
            file: file.0.into(),
            line,
        };
        let cohort = |(millis, count)| Cohort { age: Duration::from_millis(millis), count };
        goroutines::Group {
            creator_pc: 0,
            site: goroutines::Site {
                created_by: frame(self.created_by),
                wait_reason: self.wait_reason.0.into(),
                blocked_in: frame(self.blocked_in),
            },
            count: self.count,
            stack: self.stack.into_iter().map(frame).collect(),
            ages: self.ages.into_iter().map(cohort).collect(),
            resumed: self.resumed,
            departed: self.departed.into_iter().map(cohort).collect(),
        }
    }
}
