//! Cleans up after a lab from another process, so that a panic, a Ctrl-C and a `kill -9` all leave nothing behind.

use std::{
    fs, io,
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, Command, Stdio},
    time::Duration,
};

use anyhow::Result;

use crate::shell::eventually;

/// A process that waits for the end of its standard input.
pub struct Janitor(Child);

impl Janitor {
    /// When this value or this process ends, everything in `cgroup` is killed, and it and `folder` are removed.
    pub fn start(cgroup: &Path, folder: &Path) -> Result<Self> {
        let mut command = Command::new(crate::build::xtask()?);
        command
            .arg("janitor")
            .args([cgroup, folder])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .process_group(0);
        Ok(Self(command.spawn()?))
    }

    /// The janitor's own side.
    pub fn work(cgroup: &Path, folder: &Path) -> Result<()> {
        io::copy(&mut io::stdin(), &mut io::sink())?;
        remove_cgroup(cgroup)?;
        if folder.exists() {
            fs::remove_dir_all(folder)?;
        }
        Ok(())
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        // Waiting closes its standard input. It reports its own failures.
        let _ = self.0.wait();
    }
}

/// Kills the processes of a cgroup that we made, and removes it with its children.
pub fn remove_cgroup(cgroup: &Path) -> Result<()> {
    fn remove(cgroup: &Path) -> io::Result<()> {
        for child in fs::read_dir(cgroup)?.flatten().filter(|entry| entry.path().is_dir()) {
            remove(&child.path())?;
        }
        fs::remove_dir(cgroup)
    }
    eventually(Duration::from_mins(2), || {
        if cgroup.exists() {
            fs::write(cgroup.join("cgroup.kill"), "1")?;
            remove(cgroup)?;
        }
        Ok(())
    })
}
