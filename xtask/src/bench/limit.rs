//! A memory limit like the chart's, which also covers the kernel's maps.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use crate::lab::Lab;

const BYTES: u64 = 128 << 20;

/// A cgroup of our own in whichever hierarchy has the memory controller. It is removed when dropped.
pub struct MemoryLimit {
    folder: PathBuf,
    peak: &'static str,
}

impl MemoryLimit {
    pub fn new() -> Result<Self> {
        let cgroups = fs::read_to_string("/proc/self/cgroup")?;
        // Under cgroup v2, only the root can hand a controller on while it has processes.
        let (parent, limit, peak) = match cgroups.lines().find_map(|line| line.split_once(":memory:/")) {
            Some((_, own)) => (
                Path::new("/sys/fs/cgroup/memory").join(own),
                "memory.limit_in_bytes",
                "memory.max_usage_in_bytes",
            ),
            None => (PathBuf::from("/sys/fs/cgroup"), "memory.max", "memory.peak"),
        };
        let folder = parent.join(format!("kleak-bench-{:08x}", fastrand::u32(..)));
        fs::create_dir(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
        let this = Self { folder, peak };
        fs::write(this.folder.join(limit), BYTES.to_string()).context("cannot set a memory limit")?;
        Ok(this)
    }

    /// `kleak` with these arguments, within the limit from its first instruction.
    pub fn kleak(&self, lab: &Lab, arguments: &[&str]) -> Result<Command> {
        let mut command = lab.tool("sh")?;
        command.args(["-c", r#"echo $$ > "$0/cgroup.procs" && exec "$@""#]);
        command.arg(&self.folder).arg(lab.binary()).args(arguments);
        Ok(command)
    }

    /// The most that has been charged to it, in MiB.
    pub fn peak(&self) -> Result<f64> {
        Ok(fs::read_to_string(self.folder.join(self.peak))?.trim().parse::<f64>()? / f64::from(1 << 20))
    }
}

impl Drop for MemoryLimit {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_dir(&self.folder) {
            eprintln!("cannot remove {}: {error}", self.folder.display());
        }
    }
}
