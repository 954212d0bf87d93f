//! What runs inside sandbox pods: `xtask workload NAME WORKLOAD`.

mod connect;
mod descriptors;
mod fork;
pub mod play;
mod puppet;
mod steps;

use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

use anyhow::Result;
pub use connect::Special;
pub use descriptors::Descriptor;
pub use puppet::Puppet;
use rustix::process::{Resource, getrlimit, setrlimit};
pub use steps::{Action, Step};

/// A program for a sandbox pod.
#[derive(clap::Subcommand)]
pub enum Workload {
    /// Follow the steps on standard input
    Puppet,
    /// Open, use and close connections as the plan on standard input says
    Play {
        /// Exit when nothing is left to do or to hold
        #[arg(long)]
        exit: bool,
    },
}

impl Workload {
    /// Runs it, as a process called `name`.
    pub fn run(self, name: &OsStr) -> Result<()> {
        fork::rename(name.as_bytes())?;
        let mut limit = getrlimit(Resource::Nofile);
        limit.current = limit.maximum;
        setrlimit(Resource::Nofile, limit)?;
        match self {
            Self::Puppet => steps::obey(),
            Self::Play { exit } => play::run(!exit),
        }
    }
}
