//! Describes a descriptor other than a TCP connection for the census: its type, and keys for what it leads to.

use core::hint::black_box;

use aya_ebpf::helpers::generated::bpf_probe_read_kernel_str;
use kleak_common::{
    census::ProcessEntry,
    descriptor::{DescriptorEntry, DescriptorType, NameEntry},
    field::Field,
};

use crate::{
    kernel::{AF_INET, AF_INET6, Object, Socket, Typed, Untyped, has_member, number, offset},
    maps::scatter,
    names::Names,
};

pub const AF_UNIX: u16 = 1;
pub const AF_NETLINK: u16 = 16;
pub const SOCK_DGRAM: u16 = 2;
const IPPROTO_UDP: u16 = 17;

pub const S_IFMT: u16 = 0o170_000;
const S_IFIFO: u16 = 0o010_000;
const S_IFDIR: u16 = 0o040_000;
const FMODE_WRITE: u32 = 2;
/// Regular files and folders have it.
pub const FMODE_ATOMIC_POS: u32 = 1 << 15;

/// The key of a place, which is never 0.
#[inline(always)]
fn key(kind: DescriptorType, place: u64) -> u32 {
    // Addresses of one slab differ by multiples of its size, which one multiplication would keep in step.
    let place = place ^ u64::from(scatter(place, u32::BITS)) << 32;
    scatter(place ^ (kind as u64) << 56, u32::BITS) | 1
}

#[inline(always)]
fn set(entry: &mut DescriptorEntry, kind: DescriptorType, place: u64) {
    (entry.of_type, entry.target) = (kind as u16, key(kind, place));
}

/// What is read of every `struct file` at once. It lies in several cache lines, whose loads then overlap.
#[derive(Clone, Copy)]
pub struct OpenFile {
    file: Typed,
    pub inode: Typed,
    dentry: Typed,
    access: u32,
}

impl OpenFile {
    #[inline(always)]
    pub fn read(file: Typed) -> Self {
        let dentry = Typed(file.read_at(offset(Field::Path) + offset(Field::Dentry)));
        Self { file, inode: file.follow(Field::Inode), dentry, access: file.read(Field::Access) }
    }

    /// Whether the file has a position, as regular files and folders do. No socket has one.
    #[inline(always)]
    pub fn has_position(self) -> bool {
        self.access & FMODE_ATOMIC_POS != 0
    }
}

/// Describes a descriptor that is not a socket.
#[inline(always)]
pub fn file(open: OpenFile, entry: &mut DescriptorEntry, names: &mut Names) {
    let OpenFile { file, inode, dentry, access } = open;
    let (parent, is_unhashed) = (number(dentry.read(Field::Parent)), dentry.read::<u64>(Field::Hashed) == 0);
    let is_root = parent == number(dentry.0);
    // Waiting for the inode would take a third of the time, and most files say what they are without it.
    let is_plain = !is_root && open.has_position();
    let format = if is_plain { 0 } else { inode.read::<u16>(Field::Mode) & S_IFMT };
    // Pipes, eventfds and the like are their own parent. So is the root of a file system, but that is a folder.
    if is_root && format != S_IFDIR {
        if format == S_IFIFO {
            return pipe(file, inode, access & FMODE_WRITE != 0, entry);
        }
        return pathless(file, dentry, inode.read(Field::Links), entry, names);
    }
    let kind = match format {
        S_IFIFO => DescriptorType::Pipe,
        // As `d_unlinked` has it. The file may still have another link.
        _ if is_unhashed && !is_root => DescriptorType::Deleted,
        _ => DescriptorType::File,
    };
    set(entry, kind, number(inode.0));
    entry.folder = key(kind, !parent);
    (entry.id, entry.progress) = (key(kind, number(file.0)), file.read::<u64>(Field::Position) as u32);
    entry.flags = DescriptorEntry::SHOWS_USE;
    names.of_file(file, entry);
}

#[inline(always)]
fn pipe(file: Typed, inode: Typed, writes: bool, entry: &mut DescriptorEntry) {
    let pipe = Untyped(file.read(Field::PrivateData));
    let end = inode.read::<u64>(Field::InodeNumber) << 1 | u64::from(writes);
    set(entry, DescriptorType::Pipe, end);
    (entry.id, entry.other_end) = (entry.target, key(DescriptorType::Pipe, end ^ 1));
    entry.progress = pipe.read::<u16>(Field::PipeHead).into();
    let others: u32 = if writes { pipe.read(Field::Readers) } else { pipe.read(Field::Writers) };
    let ended = if others == 0 { DescriptorEntry::ENDED } else { 0 };
    entry.flags = DescriptorEntry::PAIRED | DescriptorEntry::SHOWS_USE | ended;
}

/// Only the name of its dentry tells an eventfd from an epoll instance: they share one inode.
#[inline(always)]
fn pathless(file: Typed, dentry: Typed, links: u32, entry: &mut DescriptorEntry, names: &mut Names) {
    let text: usize = Untyped(dentry.0).read_at(offset(Field::DentryName) + offset(Field::NameText));
    let mut name = [0_u64; 3];
    // SAFETY: the helper checks the address, and writes no more than the size given.
    unsafe {
        bpf_probe_read_kernel_str(name.as_mut_ptr().cast(), size_of_val(&name) as u32, text as *const _)
    };
    let kind = match &name[0].to_ne_bytes() {
        b"[eventfd" => DescriptorType::Eventfd,
        b"[eventpo" => DescriptorType::Epoll,
        b"inotify\0" => DescriptorType::Inotify,
        b"[timerfd" => DescriptorType::Timerfd,
        // A memfd.
        _ if links == 0 => DescriptorType::Deleted,
        _ => DescriptorType::Other,
    };
    // Namespaces and pidfds have no name there, and differ by their file system's mount.
    let mount = number(file.read_at(offset(Field::Path) + offset(Field::Mount)));
    set(entry, kind, name[0] ^ name[1].rotate_left(21) ^ name[2].rotate_left(42) ^ mount);
    if matches!(kind, DescriptorType::Deleted | DescriptorType::Other) && names.is_due(entry.target) {
        names.path(file, entry.target, NameEntry::PATH);
    }
}

/// Any socket that is not TCP.
#[inline(always)]
pub fn socket(
    sock: Typed,
    inode: u32,
    process: &ProcessEntry,
    entry: &mut DescriptorEntry,
    names: &mut Names,
) {
    let (family, protocol): (u16, u16) = (sock.read(Field::Family), sock.read(Field::Protocol));
    if family == AF_UNIX && has_member(Field::UnixPeer) {
        return unix(sock, entry, names);
    }
    let is_inet = black_box(family == AF_INET || family == AF_INET6);
    if is_inet && protocol == IPPROTO_UDP && sock.read::<u16>(Field::Type) == SOCK_DGRAM {
        return udp(Socket(sock), inode, process, entry, names);
    }
    let kind = match family {
        AF_UNIX => DescriptorType::Unix,
        AF_NETLINK => DescriptorType::Netlink,
        _ => DescriptorType::Socket,
    };
    let both = u32::from(family) << 16 | u32::from(protocol);
    set(entry, kind, both.into());
    if names.is_due(entry.target) {
        names.number(entry.target, NameEntry::PROTOCOL, both);
    }
}

#[inline(always)]
fn udp(
    socket: Socket<Typed>,
    inode: u32,
    process: &ProcessEntry,
    entry: &mut DescriptorEntry,
    names: &mut Names,
) {
    let port = socket.peer_port();
    if port == 0 {
        return bound(DescriptorType::Udp, socket.0.read(Field::BoundPort), process, entry, names);
    }
    let peer = socket.peer();
    let [high, low]: [u64; 2] = bytemuck::cast(peer);
    set(entry, DescriptorType::Udp, high.rotate_left(16) ^ low.rotate_left(48) ^ u64::from(port) << 32);
    // A connected socket numbers the IPv4 packets that it sends. UDP keeps no other count, and no time.
    (entry.id, entry.progress) = (inode, Untyped(socket.0.0).read::<u16>(Field::PacketId).into());
    entry.flags = DescriptorEntry::SHOWS_USE;
    if names.is_due(entry.target) {
        names.peer(entry.target, peer, port);
    }
}

/// Describes a listener, or a UDP socket with no peer. Each port that the program chose is a target of its own, as in
/// a proxy with one for each service. All ports that the kernel chose count as one target.
#[inline(always)]
pub fn bound(
    kind: DescriptorType,
    port: u16,
    process: &ProcessEntry,
    entry: &mut DescriptorEntry,
    names: &mut Names,
) {
    let chosen = if (process.ports[0]..=process.ports[1]).contains(&port) { 0 } else { port };
    set(entry, kind, chosen.into());
    if names.is_due(entry.target) {
        let form = if chosen == 0 && kind == DescriptorType::Udp { NameEntry::PEER } else { NameEntry::PORT };
        names.number(entry.target, form, chosen.into());
    }
}

#[inline(always)]
fn unix(sock: Typed, entry: &mut DescriptorEntry, names: &mut Names) {
    const UNIX: DescriptorType = DescriptorType::Unix;
    let (peer, mut address) =
        (Untyped::behind(sock, Field::UnixPeer), Untyped::behind(sock, Field::UnixAddress));
    entry.id = key(UNIX, number(sock.0));
    if peer.0 == 0 {
        // It listens, or takes datagrams.
        entry.flags = if address.0 == 0 { 0 } else { DescriptorEntry::SERVES };
    } else {
        entry.other_end = key(UNIX, peer.0 as u64);
        // A closed peer stays allocated, with its address, for as long as this end points to it.
        entry.flags = if Socket(peer).is_orphan() { DescriptorEntry::ENDED } else { 0 };
        // An accepted socket shares its listener's address. A client that has one is its only user.
        if address.0 != 0 && address.read::<u32>(Field::AddressUsers) > 1 {
            entry.flags |= DescriptorEntry::SERVES;
        } else {
            address = Untyped::behind(peer, Field::UnixAddress);
        }
        if address.0 == 0 {
            entry.flags |= DescriptorEntry::PAIRED;
            (entry.of_type, entry.target) = (UNIX as u16, entry.id);
            return;
        }
    }
    set(entry, UNIX, address.0 as u64);
    if names.is_due(entry.target) {
        if address.0 == 0 {
            names.number(entry.target, NameEntry::PEER, 0);
        } else {
            names.unix(entry.target, address);
        }
    }
}
