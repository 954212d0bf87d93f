//! Brings the next descriptors of a process into the processor's cache, many at a time.
//!
//! A visit mostly waits for memory: for the file, then for its dentry or socket. Those loads depend on each other, but
//! not on the next descriptor's, so the processor can wait for a whole batch at once. That takes plain loads in a short
//! loop. Through a helper call it gains nothing, so older kernels go without.

use kleak_common::field::Field;

use crate::{
    descriptors::{AF_UNIX, FMODE_ATOMIC_POS, S_IFMT},
    kernel::{IPPROTO_TCP, Object, Socket, Task, Untyped, offset},
    maps::records,
};

/// Descriptors in a batch. A processor waits for about as many loads at once.
const BATCH: u32 = 32;
const CACHE_LINE: usize = 64;
const S_IFSOCK: u16 = 0o140_000;

/// Loads the descriptors after `fd`, and gives the last that it has covered.
///
/// It holds no reference to them, so one may be freed meanwhile. That is harmless, since nothing that it reads is used.
#[inline(always)]
pub fn after(task: Task, fd: u32) -> u32 {
    let table = Untyped::behind(Untyped::behind(task.0, Field::Files), Field::FileTable);
    let first = Untyped::behind(table, Field::FileSlots).0 + (fd as usize + 1) * size_of::<usize>();
    let left = table.read::<u32>(Field::SlotCount).saturating_sub(fd + 1);
    let batch = Batch { slots: Untyped(first), length: left.min(BATCH) as usize };
    batch.each(|file| {
        touch(file, 0);
        touch(file, CACHE_LINE);
        touch(file, 2 * CACHE_LINE);
    });
    batch.each(|file| {
        touch(Untyped(file.read_at(offset(Field::Path) + offset(Field::Dentry))), offset(Field::Parent));
        if !is_plain(file) {
            let inode = Untyped::behind(file, Field::Inode);
            touch(inode, offset(Field::Mode));
            touch(inode, offset(Field::InodeNumber));
            // This is a socket or a pipe. The inode would tell which, but is still being loaded, so both are touched.
            let private = Untyped::behind(file, Field::PrivateData);
            touch(private, offset(Field::Sock));
            touch(private, offset(Field::PipeHead));
        }
    });
    batch.each_sock(|sock| {
        touch(sock, offset(Field::Family));
        touch(sock, offset(Field::Type));
    });
    batch.each_sock(|sock| {
        if sock.read::<u16>(Field::Family) == AF_UNIX {
            touch(sock, offset(Field::UnixPeer));
            touch(sock, offset(Field::UnixAddress));
        } else if sock.read::<u16>(Field::Protocol) == IPPROTO_TCP {
            records::touch(Socket(sock));
            // One member of each group that kernels keep together.
            touch(sock, offset(Field::Flags));
            touch(sock, offset(Field::LocalPort));
            touch(sock, offset(Field::LastReceived));
            touch(sock, offset(Field::LastSent));
            touch(sock, offset(Field::BytesSent));
            touch(sock, offset(Field::BytesReceived));
            touch(sock, offset(Field::SndUna));
            touch(sock, offset(Field::CopiedSeq));
            touch(sock, offset(Field::RcvNxt));
        }
    });
    fd + BATCH
}

#[derive(Clone, Copy)]
struct Batch {
    slots: Untyped,
    length: usize,
}

impl Batch {
    #[inline(always)]
    fn each(self, visit: impl Fn(Untyped)) {
        for index in 0..self.length {
            let file = Untyped(self.slots.read_at(index * size_of::<usize>()));
            if file.0 != 0 {
                visit(file);
            }
        }
    }

    /// Shows `visit` the `struct sock` of each socket.
    #[inline(always)]
    fn each_sock(self, visit: impl Fn(Untyped)) {
        self.each(|file| {
            if !is_plain(file)
                && Untyped::behind(file, Field::Inode).read::<u16>(Field::Mode) & S_IFMT == S_IFSOCK
            {
                visit(Untyped::behind(Untyped::behind(file, Field::PrivateData), Field::Sock));
            }
        });
    }
}

#[inline(always)]
fn is_plain(file: Untyped) -> bool {
    file.read::<u32>(Field::Access) & FMODE_ATOMIC_POS != 0
}

#[inline(always)]
fn touch(object: Untyped, offset: usize) {
    object.read_at::<u8>(offset);
}
