//! A sandbox container, and the processes that run in it.

use std::{
    ffi::OsStr,
    fs,
    io::{self, Write},
    os::{
        fd::{BorrowedFd, RawFd},
        unix::process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::Result;
use rustix::net::{AddressFamily, sockopt::socket_domain};

use super::{janitor::remove_cgroup, network::Network};
use crate::workload::Puppet;

/// A cgroup, a network and, unless it stands for the host, a container link. It lasts as long as its lab.
pub struct Pod {
    cgroup: PathBuf,
    link: Option<PathBuf>,
    network: Network,
}

impl Pod {
    pub(super) fn new(cgroup: PathBuf, link: Option<PathBuf>, network: Network) -> Result<Self> {
        fs::create_dir_all(&cgroup)?;
        Ok(Self { cgroup, link, network })
    }

    /// Its cgroup's directory.
    pub fn cgroup(&self) -> &Path {
        &self.cgroup
    }

    /// Its container link.
    pub fn link(&self) -> Option<&Path> {
        self.link.as_deref()
    }

    /// Its network, to share or to enter.
    pub fn network(&self) -> &Network {
        &self.network
    }

    /// `program`, to be run inside.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Result<Command> {
        let mut command = Command::new(program);
        confine(&mut command, &self.cgroup, Some(self.network.clone()))?;
        Ok(command)
    }

    /// One of [`crate::workload::Workload`], to be run inside as a process called `name`.
    pub fn workload(&self, name: impl AsRef<OsStr>, arguments: &[&str]) -> Result<Command> {
        let mut command = self.command(crate::build::xtask()?)?;
        command.arg("workload").arg(name).args(arguments).stdin(Stdio::null());
        Ok(command)
    }

    /// Starts a process called `name` that does with its sockets exactly what it is told.
    pub fn puppet(&self, name: impl AsRef<OsStr>) -> Result<Puppet> {
        Puppet::start(&mut self.workload(name, &["puppet"])?)
    }

    /// Kills its processes and removes its cgroup. The link stays, as it does until the kubelet collects it.
    pub fn stop(&self) -> Result<()> {
        remove_cgroup(&self.cgroup)?;
        // The pod's own cgroup goes with its last container.
        let _ = self.cgroup.parent().filter(|parent| !parent.ends_with("node")).map(fs::remove_dir);
        Ok(())
    }

    /// Stops it and removes its link.
    pub fn delete(self) -> Result<()> {
        self.stop()?;
        Ok(self.link.map_or(Ok(()), fs::remove_file)?)
    }
}

const USUAL_DESCRIPTOR_LIMIT: RawFd = 1024;

/// Makes the process enter `cgroup` and `network` before it runs its program, which starts with only the standard
/// descriptors: whatever else our own shell left open would count in its census.
#[expect(unsafe_code, reason = "only `pre_exec` runs between fork and exec")]
pub(super) fn confine(command: &mut Command, cgroup: &Path, network: Option<Network>) -> Result<()> {
    let mut processes = fs::OpenOptions::new().write(true).open(cgroup.join("cgroup.procs"))?;
    // SAFETY: the closure only makes system calls, and neither allocates nor locks. Nothing in the child uses the
    // sockets that it closes.
    unsafe {
        command.pre_exec(move || {
            // Until `exec`, the child holds the connections of the other tests in this process. A census that came just
            // then would give them to the pod. Closing every descriptor would also close the one that reports a failed `exec`.
            for descriptor in 3..USUAL_DESCRIPTOR_LIMIT {
                if matches!(
                    socket_domain(BorrowedFd::borrow_raw(descriptor)),
                    Ok(AddressFamily::INET | AddressFamily::INET6)
                ) {
                    libc::close(descriptor);
                }
            }
            processes.write_all(b"0")?;
            if libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) != 0 {
                return Err(io::Error::last_os_error());
            }
            network.as_ref().map_or(Ok(()), Network::join)
        });
    }
    Ok(())
}
