//! What both ends of the control socket share.

use std::{os::fd::OwnedFd, path::Path};

use anyhow::{Context, Result};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

pub fn address(path: &Path) -> Result<SocketAddrUnix> {
    SocketAddrUnix::new(path).ok().context("a socket's path is at most 108 bytes long")
}

pub fn open(flags: SocketFlags) -> rustix::io::Result<OwnedFd> {
    rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags | SocketFlags::CLOEXEC, None)
}
