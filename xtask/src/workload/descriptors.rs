//! Descriptors of every type, for a puppet to hold.

use std::{
    ffi::OsString,
    fs::{self, File},
    io,
    net::SocketAddr,
    os::{
        fd::OwnedFd,
        unix::net::{UnixDatagram, UnixStream},
    },
    path::{Path, PathBuf},
};

use nix::sys::{signal::SigSet, signalfd::SignalFd};
use rustix::{
    event::{EventfdFlags, epoll, eventfd},
    fs::{CWD, MemfdFlags, Mode, OFlags, inotify, memfd_create, mkfifoat},
    process::{PidfdFlags, getpid, pidfd_open},
    time::{TimerfdClockId, TimerfdFlags, timerfd_create},
};
use serde::{Deserialize, Serialize};
use socket2::{Domain, Protocol, Socket, Type};

/// A way to open one descriptor.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Descriptor {
    /// A UDP socket, connected if it has a peer.
    Udp(Option<SocketAddr>),
    /// A Unix stream socket, connected to the server at this path.
    UnixTo(PathBuf),
    /// One end of a pair of Unix stream sockets.
    UnixPair,
    /// A Unix datagram socket without an address.
    UnixDatagram,
    /// A routing socket.
    Netlink,
    /// A raw IP socket whose protocol is TCP, which does not make it a TCP socket.
    Raw,
    /// A packet socket that receives nothing.
    Packet,
    /// The reading end of a pipe.
    Pipe,
    /// A new FIFO in this folder.
    Fifo(PathBuf),
    /// An eventfd.
    Eventfd,
    /// An epoll instance.
    Epoll,
    /// An inotify instance. A user has only 128 of them by default.
    Inotify,
    /// A timerfd.
    Timerfd,
    /// What exists at this path, which need not be UTF-8: a file, a folder, a device or a namespace.
    Existing(OsString),
    /// A new file in this folder.
    NewFile(PathBuf),
    /// The same, removed once it is open.
    Unlinked(PathBuf),
    /// A file in this folder that never had a name: `O_TMPFILE`.
    Unnamed(PathBuf),
    /// A memfd.
    Memfd,
    /// A signalfd.
    Signalfd,
    /// A pidfd.
    Pidfd,
}

impl Descriptor {
    pub(super) fn open(&self) -> io::Result<OwnedFd> {
        Ok(match self {
            Self::Udp(peer) => {
                let socket = Socket::new(peer.map_or(Domain::IPV4, Domain::for_address), Type::DGRAM, None)?;
                peer.map_or(Ok(()), |peer| socket.connect(&peer.into()))?;
                socket.into()
            }
            Self::UnixTo(server) => UnixStream::connect(server)?.into(),
            Self::UnixPair => UnixStream::pair()?.0.into(),
            Self::UnixDatagram => UnixDatagram::unbound()?.into(),
            Self::Netlink => Socket::new(libc::AF_NETLINK.into(), Type::RAW, None)?.into(),
            Self::Raw => Socket::new(Domain::IPV4, Type::RAW, Some(Protocol::TCP))?.into(),
            Self::Packet => Socket::new(Domain::PACKET, Type::RAW, None)?.into(),
            Self::Pipe => io::pipe()?.0.into(),
            Self::Fifo(folder) => {
                let path = new_name(folder);
                mkfifoat(CWD, &path, Mode::RWXU)?;
                // Opened one way only, it would wait for its other end.
                File::options().read(true).write(true).open(path)?.into()
            }
            Self::Eventfd => eventfd(0, EventfdFlags::CLOEXEC)?,
            Self::Epoll => epoll::create(epoll::CreateFlags::CLOEXEC)?,
            Self::Inotify => inotify::init(inotify::CreateFlags::CLOEXEC)?,
            Self::Timerfd => timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?,
            Self::Existing(path) => File::open(path)?.into(),
            Self::NewFile(folder) => File::create_new(new_name(folder))?.into(),
            Self::Unlinked(folder) => {
                let path = new_name(folder);
                let file = File::create_new(&path)?;
                fs::remove_file(path)?;
                file.into()
            }
            Self::Unnamed(folder) => rustix::fs::open(folder, OFlags::TMPFILE | OFlags::RDWR, Mode::RWXU)?,
            Self::Memfd => memfd_create("buffer", MemfdFlags::CLOEXEC)?,
            Self::Signalfd => SignalFd::new(&SigSet::empty())?.into(),
            Self::Pidfd => pidfd_open(getpid(), PidfdFlags::empty())?,
        })
    }
}

fn new_name(folder: &Path) -> PathBuf {
    folder.join(format!("{:016x}", fastrand::u64(..)))
}
