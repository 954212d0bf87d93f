//! Runs the walk over threads.

use anyhow::{Context, Result};
use aya::maps::HashMap;
use kleak_common::thread::ThreadEntry;
use rustc_hash::FxHashSet;

use super::{Kernel, peek, probe, read};

impl Kernel {
    /// Shows `visit` each thread of the processes `pids`, of which there are at most `MAX_WATCHED`.
    pub fn threads(&mut self, pids: &FxHashSet<u32>, mut visit: impl FnMut(&ThreadEntry)) -> Result<()> {
        let map = self.programs.map_mut("WATCHED").context("the eBPF object has no map WATCHED")?;
        let mut watched = HashMap::<_, u32, u8>::try_from(map)?;
        let before: FxHashSet<u32> = watched.keys().collect::<Result<_, _>>()?;
        before.difference(pids).try_for_each(|pid| watched.remove(pid))?;
        pids.difference(&before).try_for_each(|pid| watched.insert(pid, 0, 0))?;

        let mut input = self.start_iterator(probe::THREADS)?;
        while peek(&mut input).context("cannot read the list of threads")?.is_some() {
            visit(&read(&mut input)?);
        }
        Ok(())
    }
}
