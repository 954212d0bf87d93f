//! Private network namespaces.

#![expect(unsafe_code, reason = "namespaces and interface flags have no safe wrapper")]

use std::{
    fs::File,
    io,
    os::fd::{AsFd, AsRawFd},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use rustix::thread::{LinkNameSpaceType, UnshareFlags};

/// A network namespace with nothing but loopback: all of 127.0.0.0/8, and `::1`.
#[derive(Clone)]
pub struct Network(Arc<File>);

impl Network {
    /// Makes one. It ends with its last clone, process and socket.
    pub fn new() -> Result<Self> {
        on_another_thread(|| {
            // SAFETY: only the network namespace is unshared, not the table of descriptors.
            unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWNET) }
                .context("cannot make a network namespace")?;
            loopback_up()?;
            Ok(Self(Arc::new(File::open("/proc/thread-self/ns/net")?)))
        })
    }

    /// Runs `work` inside it. Sockets made there stay in it, and belong to this process.
    pub fn enter<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        on_another_thread(|| {
            self.join()?;
            work()
        })
    }

    /// Sets one of this namespace's own settings, such as `ipv4/tcp_fin_timeout`.
    pub fn set(&self, name: &str, value: &str) -> Result<()> {
        self.enter(|| Ok(std::fs::write(format!("/proc/sys/net/{name}"), value)?))
    }

    /// Moves the calling thread into this namespace.
    pub(super) fn join(&self) -> io::Result<()> {
        Ok(rustix::thread::move_into_link_name_space(self.0.as_fd(), Some(LinkNameSpaceType::Network))?)
    }
}

fn on_another_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| {
        scope.spawn(work).join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn loopback_up() -> Result<()> {
    let socket = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::DGRAM, None)?;
    let mut request = libc::ifreq {
        ifr_name: [0; _],
        ifr_ifru: libc::__c_anonymous_ifr_ifru { ifru_flags: libc::IFF_UP.try_into()? },
    };
    request.ifr_name[..2].copy_from_slice(&b"lo".map(|letter| libc::c_char::from_ne_bytes([letter])));
    // SAFETY: `request` is the structure that this call takes, and outlives it.
    let status = unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS, &raw const request) };
    ensure!(status == 0, "cannot bring loopback up: {}", io::Error::last_os_error());
    Ok(())
}
