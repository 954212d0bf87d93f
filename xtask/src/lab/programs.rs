//! The eBPF programs that one of our own processes has loaded, by name.

use std::time::Duration;

use anyhow::Result;

use super::process::descriptor_infos;

/// What programs have cost. The kernel counts only while `aya::sys::enable_stats` is in force.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spent {
    /// How often they ran.
    pub runs: u64,
    /// For how long.
    pub time: Duration,
}

/// The programs of a process at one moment.
pub struct Programs(Vec<Program>);

struct Program {
    name: String,
    is_attached: bool,
    spent: Spent,
}

impl Programs {
    /// Those to which it holds a descriptor or a link.
    pub fn of(pid: u32) -> Result<Self> {
        let infos = descriptor_infos(pid)?;
        // Those of other processes may be unloaded while they are listed.
        let programs = aya::programs::loaded_programs().flatten().filter_map(|program| {
            let line = format!("prog_id:\t{}\n", program.id());
            let held: Vec<_> = infos.iter().filter(|info| info.contains(&line)).collect();
            (!held.is_empty()).then(|| Program {
                name: program.name_as_str().unwrap_or_default().to_owned(),
                is_attached: held.iter().any(|info| info.contains("link_id:")),
                spent: Spent { runs: program.run_count(), time: program.run_time() },
            })
        });
        Ok(Self(programs.collect()))
    }

    /// Whether one is attached whose name starts with `prefix`.
    pub fn is_attached(&self, prefix: &str) -> bool {
        self.named(prefix).any(|program| program.is_attached)
    }

    /// The sum over those whose names start with `prefix`.
    pub fn spent(&self, prefix: &str) -> Spent {
        self.named(prefix).fold(Spent::default(), |sum, program| Spent {
            runs: sum.runs + program.spent.runs,
            time: sum.time + program.spent.time,
        })
    }

    fn named(&self, prefix: &str) -> impl Iterator<Item = &Program> {
        self.0.iter().filter(move |program| program.name.starts_with(prefix))
    }
}
