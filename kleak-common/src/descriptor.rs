//! What the census writes of a descriptor other than a TCP connection.
//!
//! Descriptors that lead to the same place have the same key. A key is a hash, mostly of a kernel address, and means
//! nothing beyond one census. A name costs far more than a key, so only keys that a process repeats get one.

use bytemuck::{Pod, Zeroable};

/// What a descriptor is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[repr(u8)]
pub enum DescriptorType {
    /// A TCP socket that does not listen, in any state.
    Tcp,
    /// A TCP socket that listens.
    Listener,
    /// A UDP socket.
    Udp,
    /// A Unix socket, listening or not.
    Unix,
    /// A netlink socket.
    Netlink,
    /// Any other socket.
    Socket,
    /// One end of a pipe, or a FIFO.
    Pipe,
    /// An eventfd.
    Eventfd,
    /// An epoll instance.
    Epoll,
    /// An inotify instance.
    Inotify,
    /// A timerfd.
    Timerfd,
    /// Anything else with a path: a file, a folder or a device.
    File,
    /// A file that has lost its path, or never had one.
    Deleted,
    /// A signalfd, a pidfd, a namespace and the like.
    Other,
}

impl DescriptorType {
    /// Every type; `kind as usize` indexes it.
    pub const ALL: [Self; 14] = [
        Self::Tcp,
        Self::Listener,
        Self::Udp,
        Self::Unix,
        Self::Netlink,
        Self::Socket,
        Self::Pipe,
        Self::Eventfd,
        Self::Epoll,
        Self::Inotify,
        Self::Timerfd,
        Self::File,
        Self::Deleted,
        Self::Other,
    ];

    /// As metrics and JSON name it.
    #[must_use]
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Tcp => "tcp",
            Self::Listener => "listener",
            Self::Udp => "udp",
            Self::Unix => "unix",
            Self::Netlink => "netlink",
            Self::Socket => "socket",
            Self::Pipe => "pipe",
            Self::Eventfd => "eventfd",
            Self::Epoll => "epoll",
            Self::Inotify => "inotify",
            Self::Timerfd => "timerfd",
            Self::File => "file",
            Self::Deleted => "deleted",
            Self::Other => "other",
        }
    }
}

/// A healthy process may hold this many descriptors on one target: a reader, a writer and a copy.
pub const USUAL_REPEATS: u32 = 3;

/// One descriptor.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct DescriptorEntry {
    /// [`Self::KIND`].
    pub kind: u32,
    /// Its number.
    pub fd: u32,
    /// A [`DescriptorType`].
    pub of_type: u16,
    /// The constants below.
    pub flags: u16,
    /// The key of what it leads to. All descriptors of a type that leads nowhere, such as epoll, have the same.
    pub target: u32,
    /// The key of a file's folder, or 0.
    pub folder: u32,
    /// Tells this descriptor from a later one with the same number. The inode would not: all eventfds share one, and so
    /// do a pipe's two ends and all opens of one file.
    pub id: u32,
    /// The `id` of its other end, or 0.
    pub other_end: u32,
    /// With [`Self::SHOWS_USE`], a number that changes when it is used.
    pub progress: u32,
}

impl DescriptorEntry {
    /// The first word of such an entry.
    pub const KIND: u32 = 3;
    /// Its other end has been closed.
    pub const ENDED: u16 = 1;
    /// It is one of two ends that have no name, and its `target` is its `id`.
    pub const PAIRED: u16 = 2;
    /// A Unix server's socket: one that listens, was accepted or takes datagrams.
    pub const SERVES: u16 = 4;
    /// See `progress`.
    pub const SHOWS_USE: u16 = 8;
}

/// The longest path that gets a name, with its zero byte.
pub const NAME_BYTES: usize = 1024;

/// The name of a key. It comes before the descriptor that it was taken from.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct NameEntry {
    /// [`Self::KIND`].
    pub kind: u32,
    /// A `target`, a `folder`, or [`Self::SAMPLE`].
    pub key: u32,
    /// One of the constants below.
    pub form: u32,
    /// What `form` says.
    pub number: u32,
    /// What `form` says.
    pub bytes: [u8; NAME_BYTES],
}

impl NameEntry {
    /// The first word of such an entry.
    pub const KIND: u32 = 4;
    /// The key of a sampled file. When a process's files lie in many folders, the samples show the folder above those.
    pub const SAMPLE: u32 = 0;

    /// A path of `number` bytes. A Unix socket's may be abstract, and then begins with a zero byte.
    pub const PATH: u32 = 1;
    /// Names a folder, by the path of a file in it. The path has `number` bytes.
    pub const FOLDER: u32 = 2;
    /// An [`crate::maps::Address`] with the port `number`, or no peer if that is 0.
    pub const PEER: u32 = 3;
    /// The local port `number`, or 0 for any that the kernel chose.
    pub const PORT: u32 = 4;
    /// A socket's family in the high half of `number`, and its protocol in the low one.
    pub const PROTOCOL: u32 = 5;
}
