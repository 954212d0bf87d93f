//! A cgroup that holds the command and everything it starts, however they detach themselves.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use procfs::process::Process;

use crate::kernel::requirements;

const PREFIX: &str = "kleak-check-";
/// Killed processes are gone in milliseconds, unless they sleep in the kernel or free a lot of memory.
const KILL_WAIT: Duration = Duration::from_secs(10);

/// Dropping one that we have made kills what is left inside, and removes it.
pub struct Cgroup {
    path: PathBuf,
    /// Tells other runs that this one is alive. `None` if we could make no cgroup, and share the one that we started in.
    lock: Option<File>,
    /// In a shared cgroup, the processes that were there before the command, kleak among them.
    foreign: Vec<u32>,
}

impl Cgroup {
    /// Makes a cgroup below `parent`, or else below our own cgroup, whose limits then still apply to the command.
    pub fn create(parent: Option<&Path>) -> Result<Self> {
        let is_chosen = parent.is_some();
        let parent = match parent {
            Some(parent) => parent.to_owned(),
            None => own()?,
        };
        requirements::cgroup_id(&parent)?;
        let create = || -> io::Result<Self> {
            // Runs take turns here, so that none sweeps away a cgroup that another has made and not yet locked.
            // The lock is on a file, because an outer `kleak check` holds the lock on the folder until it ends.
            let turn = File::open(parent.join("cgroup.procs"))?;
            turn.lock()?;
            sweep(&parent)?;
            let path = parent.join(format!("{PREFIX}{:08x}", fastrand::u32(..)));
            fs::create_dir(&path)?;
            let lock = File::open(&path)?;
            lock.lock()?;
            Ok(Self { path, lock: Some(lock), foreign: Vec::new() })
        };
        match create() {
            // A container's cgroup is read-only. It holds only that container, though, so the command can share it.
            Err(error) if error.kind() == io::ErrorKind::ReadOnlyFilesystem && !is_chosen => {
                let mut shared = Self { path: parent, lock: None, foreign: Vec::new() };
                shared.foreign = shared.processes()?;
                Ok(shared)
            }
            created => created.with_context(|| {
                format!(
                    "cannot create a cgroup in {}; that takes root, or a cgroup that is delegated to you",
                    parent.display()
                )
            }),
        }
    }

    /// Whether this process is inside, and no part of the command.
    pub fn is_foreign(&self, pid: u32) -> bool {
        self.foreign.contains(&pid)
    }

    /// How many processes dropping it will kill.
    pub fn leftover_processes(&self) -> usize {
        self.processes().ok().filter(|_| self.lock.is_some()).map_or(0, |pids| pids.len())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Runs `start` with this process inside, so that what it spawns is there from its first instruction.
    pub fn inside<T>(&self, start: impl FnOnce() -> T) -> Result<T> {
        if self.lock.is_none() {
            return Ok(start());
        }
        let enter = |cgroup: &Path| {
            fs::write(cgroup.join("cgroup.procs"), "0")
                .with_context(|| format!("cannot enter the cgroup {}", cgroup.display()))
        };
        let home = own()?;
        enter(&self.path)?;
        let started = start();
        enter(&home)?;
        Ok(started)
    }

    /// The processes inside, at any depth.
    fn processes(&self) -> io::Result<Vec<u32>> {
        let mut pids = Vec::new();
        for cgroup in deepest_first(&self.path)? {
            // A threaded cgroup has no list of its own: its processes are in its parent's.
            let list = fs::read_to_string(cgroup.join("cgroup.procs")).unwrap_or_default();
            pids.extend(list.lines().filter_map(|pid| pid.parse::<u32>().ok()));
        }
        Ok(pids)
    }

    fn destroy(&self) -> Result<()> {
        ensure!(!self.processes()?.contains(&std::process::id()), "kleak itself is still inside");
        fs::write(self.path.join("cgroup.kill"), "1")?;
        let start = Instant::now();
        loop {
            match remove(&self.path) {
                Err(_) if start.elapsed() < KILL_WAIT => thread::sleep(Duration::from_millis(5)),
                removed => return Ok(removed?),
            }
        }
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        if self.lock.is_some()
            && let Err(error) = self.destroy()
        {
            tracing::warn!("cannot remove the cgroup {}: {error:#}", self.path.display());
        }
    }
}

/// Removes the empty cgroups of runs that were killed before they could clean up.
fn sweep(parent: &Path) -> io::Result<()> {
    for entry in fs::read_dir(parent)? {
        let entry = entry?;
        let ours = entry.file_name().to_string_lossy().starts_with(PREFIX);
        if ours && File::open(entry.path()).is_ok_and(|cgroup| cgroup.try_lock().is_ok()) {
            // One that still has processes stays, for a later run to try again.
            let _ = remove(&entry.path());
        }
    }
    Ok(())
}

fn remove(cgroup: &Path) -> io::Result<()> {
    deepest_first(cgroup)?.iter().try_for_each(fs::remove_dir)
}

fn deepest_first(cgroup: &Path) -> io::Result<Vec<PathBuf>> {
    let mut cgroups = Vec::new();
    for entry in fs::read_dir(cgroup)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            cgroups.extend(deepest_first(&entry.path())?);
        }
    }
    cgroups.push(cgroup.to_owned());
    Ok(cgroups)
}

/// The directory of our own cgroup, wherever cgroup v2 is mounted: alone, or beside v1 on a hybrid host.
fn own() -> Result<PathBuf> {
    let process = Process::myself()?;
    let cgroups = process.cgroups()?.0;
    let mounts = process.mountinfo()?.0;
    let unified = cgroups.iter().find(|cgroup| cgroup.hierarchy == 0);
    let mut candidates = mounts.iter().filter(|mount| mount.fs_type == "cgroup2").filter_map(|mount| {
        Some(mount.mount_point.join(Path::new(&unified?.pathname).strip_prefix(&mount.root).ok()?))
    });
    candidates
        .find(|folder| folder.join("cgroup.procs").exists())
        .context("no cgroup v2 mount shows this process's cgroup; add one with `mount -t cgroup2 none DIR`")
}
