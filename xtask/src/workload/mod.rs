//! What runs inside sandbox pods: `xtask workload NAME WORKLOAD`.

mod connect;
mod descriptors;
mod fork;
pub mod play;
mod puppet;
mod steps;

use std::{
    ffi::{CString, OsStr},
    io,
    os::unix::ffi::OsStrExt,
};

use anyhow::Result;
pub use connect::Special;
pub use descriptors::Descriptor;
pub use puppet::Puppet;
use rustix::process::{Resource, getrlimit, setrlimit};
use socket2::{SockFilter, Socket};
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
        rename(name.as_bytes())?;
        let mut limit = getrlimit(Resource::Nofile);
        limit.current = limit.maximum;
        setrlimit(Resource::Nofile, limit)?;
        match self {
            Self::Puppet => steps::obey(),
            Self::Play { exit } => play::run(!exit),
        }
    }
}

/// Names the calling thread.
pub fn rename(name: &[u8]) -> Result<()> {
    Ok(rustix::thread::set_name(&CString::new(name)?)?)
}

/// Makes the kernel drop every packet for this socket, as if its host were gone. A listener then ignores SYNs.
pub fn deafen(socket: &Socket) -> io::Result<()> {
    /// `BPF_RET | BPF_K`, with 0 bytes to keep.
    const DROP: SockFilter = SockFilter::new(0x06, 0, 0, 0);
    socket.attach_filter(&[DROP])
}
