//! Runs the walk over threads.

use std::io::{BufRead, BufReader, ErrorKind};

use anyhow::{Context, Result};
use aya::{maps::HashMap, programs::Iter};
use kleak_common::thread::ThreadEntry;
use rustc_hash::FxHashSet;

use super::{Kernel, READ_BYTES, probe, read};

impl Kernel {
    /// Shows `visit` each thread of the processes `pids`, of which there are at most `MAX_WATCHED`.
    pub fn threads(&mut self, pids: &FxHashSet<u32>, mut visit: impl FnMut(&ThreadEntry)) -> Result<()> {
        let map = self.programs.map_mut("WATCHED").context("the eBPF object has no map WATCHED")?;
        let mut watched = HashMap::<_, u32, u8>::try_from(map)?;
        let before: FxHashSet<u32> = watched.keys().collect::<Result<_, _>>()?;
        before.difference(pids).try_for_each(|pid| watched.remove(pid))?;
        pids.difference(&before).try_for_each(|pid| watched.insert(pid, 0, 0))?;

        let program: &mut Iter = probe::program(&mut self.programs, probe::THREADS)?;
        let link = program.attach()?;
        let mut input = BufReader::with_capacity(READ_BYTES, program.take_link(link)?.into_file()?);
        loop {
            match input.fill_buf() {
                Ok([]) => return Ok(()),
                Ok(_) => visit(&read(&mut input)?),
                // EAGAIN follows a million tasks without output.
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                Err(error) => return Err(error).context("cannot read the list of threads"),
            }
        }
    }
}
