//! The census: one visit to every open descriptor, in every network namespace.
//!
//! It writes an entry for each TCP socket, gives those older than the agent a record, tells each record who
//! holds it now, and settles the resets that applications have run into.

use core::ffi::c_void;

use aya_ebpf::{
    helpers::generated::{bpf_seq_write, bpf_sock_from_file},
    macros::map,
    maps::Array,
};
use bytemuck::{Pod, Zeroable};
use kleak_common::{
    census::{ProcessEntry, SocketEntry},
    config::Control,
    field::Field,
    maps::{Holder, Tally},
    tcp::{CLOSE, CLOSE_WAIT, FIN_WAIT1, FIN_WAIT2, LISTEN},
};

use crate::{
    kernel::{Object, Socket, Task, Typed, Untyped, jiffies, monotonic_ms},
    maps::{
        cgroups::holder_in_scope, control, counters::Counter, listeners, record::Record, records, tally,
        value,
    },
    outcome,
};

/// `struct bpf_iter__task_file`. After the last descriptor it comes once more, with no task.
#[repr(C)]
struct Context {
    meta: *const Meta,
    task: usize,
    fd: u32,
    file: usize,
}

/// `struct bpf_iter_meta`.
#[repr(C)]
struct Meta {
    seq: *mut c_void,
}

/// The task being visited. The agent reads in pieces smaller than the kernel's buffer, so no visit is repeated.
#[repr(C)]
struct Cursor {
    epoch: u32,
    tid: u32,
    in_scope: bool,
    announced: bool,
    process: ProcessEntry,
}

#[map]
static CURSOR: Array<Cursor> = Array::with_max_entries(1, 0);

#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task_file")]
extern "C" fn kleak_census(context: &Context) -> i32 {
    let _ = visit(context);
    0
}

#[inline(always)]
fn write<T: Pod>(context: &Context, entry: &T) {
    // SAFETY: the verifier checks the context's pointers, and `entry` has the size given.
    unsafe {
        bpf_seq_write((*context.meta).seq.cast(), core::ptr::from_ref(entry).cast(), size_of::<T>() as u32)
    };
}

#[inline(always)]
fn visit(context: &Context) -> Option<()> {
    let (cursor, control) = (value(CURSOR.get_ptr_mut(0))?, control()?);
    let (task, file) = (Task(Typed(context.task)), Typed(context.file));
    let tid = if task.0.0 == 0 { 0 } else { task.0.read(Field::Tid) };
    if cursor.epoch != control.epoch || cursor.tid != tid {
        if cursor.epoch == control.epoch && cursor.in_scope {
            write(context, &cursor.process);
        }
        (cursor.epoch, cursor.tid, cursor.in_scope, cursor.announced) = (control.epoch, tid, false, false);
        if task.0.0 == 0 {
            return None;
        }
        cursor.process.holder = holder_in_scope(task)?;
        cursor.process.kind = ProcessEntry::KIND;
        cursor.process.descriptors = 0;
        cursor.process.descriptor_limit = task.descriptor_limit();
        cursor.in_scope = true;
    }
    if !cursor.in_scope || file.0 == 0 {
        return None;
    }
    cursor.process.descriptors += 1;

    // SAFETY: the verifier checks that the argument is a file.
    let socket = Typed(unsafe { bpf_sock_from_file(file.0 as *mut _) } as usize);
    if socket.0 == 0 {
        return None;
    }
    // The census mostly waits for memory. These loads overlap, as long as no helper call comes between them.
    let inode = file.follow(Field::Inode).read::<u64>(Field::InodeNumber) as u32;
    let direct = Socket(socket.follow(Field::Sock));
    let socket = Socket::from_descriptor(direct.0)?;
    let record = records::get(socket);
    let mut entry = SocketEntry { kind: SocketEntry::KIND, fd: context.fd, inode, ..SocketEntry::zeroed() };
    if direct.id() == socket.id() {
        locate(direct, &mut entry);
    } else {
        locate(socket, &mut entry);
    }
    entry.local_port = socket.local_port();
    if entry.state == LISTEN {
        listeners::remember(socket, &cursor.process.holder);
        entry.receive_queue = socket.word(Field::AcceptQueue);
        entry.send_queue = socket.word(Field::Backlog);
        let first = Untyped::behind(Untyped::behind(socket.0, Field::AcceptHead), Field::RequestSock);
        if first.0 != 0 {
            // Nobody has written to it, so this is the time of its handshake.
            entry.idle = since(first.read(Field::LastSent));
        }
    } else {
        let [a, b, c, d] = entry.peer;
        if entry.local_port == 0 || a | b | d == 0 && (c == 0 || c == 0xffff_u32.to_be()) {
            // Made, perhaps bound, and never given a peer.
            return None;
        }
        measure(socket, &mut entry);
        keep_record(socket, record, &cursor.process.holder, control, &mut entry);
    }
    if !cursor.announced {
        cursor.announced = true;
        write(context, &cursor.process);
    }
    write(context, &entry);
    Some(())
}

/// Reads what `struct sock` itself holds, which needs few helper calls unless the socket is an MPTCP subflow.
#[inline(always)]
fn locate(socket: Socket<impl Object>, entry: &mut SocketEntry) {
    entry.state = socket.state();
    (entry.local, entry.peer, entry.peer_port) = (socket.local(), socket.peer(), socket.peer_port());
    entry.network = Untyped::behind(socket.0, Field::Net).read(Field::NetInode);
}

/// The clock is read after the stamp, which therefore never lies in its future.
#[inline(always)]
fn since(stamp: u32) -> u32 {
    (jiffies() as u32).wrapping_sub(stamp)
}

#[inline(always)]
fn measure(socket: Socket<Untyped>, entry: &mut SocketEntry) {
    let (received, sent) = (socket.word(Field::LastReceived), socket.word(Field::LastSent));
    // The handshake sets `lrcvtime`. Keepalives move neither stamp.
    if received == 0 {
        entry.idle = SocketEntry::NEVER_CONNECTED;
        let last_packet_ms = socket.0.read::<u64>(Field::LastPacket) / 1000;
        if last_packet_ms != 0 {
            entry.waiting_ms = monotonic_ms().saturating_sub(last_packet_ms).try_into().unwrap_or(u32::MAX);
        }
        return;
    }
    entry.silent = since(sent);
    entry.idle = since(received).min(entry.silent);
    entry.bytes_sent = socket.0.read::<u64>(Field::BytesSent) as u32;
    entry.bytes_received = socket.0.read::<u64>(Field::BytesReceived) as u32;
    entry.segments_sent = socket.word(Field::SegmentsSent);
    entry.segments_received = socket.word(Field::SegmentsReceived);
    let (unread, fin_consumed) = socket.unread();
    entry.fin_consumed = fin_consumed.into();
    entry.receive_queue = unread;
    if entry.state == CLOSE {
        return;
    }
    let acknowledged = socket.word(Field::SndUna);
    entry.send_queue = socket.word(Field::WriteSeq).wrapping_sub(acknowledged);
    if entry.send_queue == 0 {
        return;
    }
    let silence = since(socket.word(Field::LastAck));
    entry.waiting_ms = u32::MAX;
    if socket.0.read::<u8>(Field::Retransmits) > 0 {
        // A reader that shrank its window is sent retransmissions too, but answers each.
        if silence > since(sent) {
            let began = socket.word(Field::RetransmittingSince);
            entry.unanswered = silence;
            entry.waiting_ms = (monotonic_ms() as u32).wrapping_sub(began);
        }
    } else if socket.0.read::<u8>(Field::ProbesOut) > 1 {
        // Any answer resets the count, and one probe may simply be on its way.
        entry.unanswered = silence.min(since(socket.word(Field::ProbingSince)));
    }
}

#[inline(always)]
fn keep_record(
    socket: Socket<Untyped>,
    record: Option<&mut Record>,
    holder: &Holder,
    control: &mut Control,
    entry: &mut SocketEntry,
) {
    let crowding = control.crowding_cgroup == holder.cgroup;
    if let Some(record) = record {
        let port = if record.key.inbound == 0 { entry.peer_port } else { entry.local_port };
        // A different port means that we missed a destruction, and this is another socket at the same address.
        if port == 0 || record.key.port == u32::from(port) {
            report(socket, record, holder, control.epoch, entry);
            if crowding && control.evictions > 0 {
                control.evictions -= 1;
                entry.recorded = 0;
                records::remove(socket);
                tally(Tally::RecordsLost, 1);
            }
            return;
        }
        records::remove(socket);
    }

    // An accepted socket inherits its listener's backlog, which can be 0.
    let inbound = socket.word(Field::Backlog) != 0 || listeners::holder(socket).is_some();
    entry.inbound = inbound.into();
    if !crowding {
        let mut record =
            if inbound { Record::inbound(socket, *holder) } else { Record::outbound(socket, *holder) };
        record.epoch = control.epoch as u8;
        record.outlived_connection = entry.state == CLOSE;
        record.peer_closed_first = entry.state == CLOSE_WAIT;
        record.we_closed_first = matches!(entry.state, FIN_WAIT1 | FIN_WAIT2);
        record.seq_at_fin = socket.word(Field::WriteSeq);
        record.seq_after_fin = record.seq_at_fin;
        entry.recorded = records::insert(socket, &record).is_ok().into();
    }
}

#[inline(always)]
fn report(
    socket: Socket<Untyped>,
    record: &mut Record,
    holder: &Holder,
    epoch: u32,
    entry: &mut SocketEntry,
) {
    // Of several holders, the first one visited is the one that the agent reports.
    if record.epoch != epoch as u8 {
        record.epoch = epoch as u8;
        record.key.holder = *holder;
    }
    entry.recorded = 1;
    entry.inbound = record.key.inbound as u8;
    if record.key.inbound == 0 {
        entry.peer_port = record.key.port as u16;
    }
    entry.born = record.born;
    // Into the map that the agent empties right after this census.
    if entry.state == CLOSE
        && outcome::ran_into_reset(socket, record)
        && let Some(mut counter) = Counter::open(&record.key, epoch.wrapping_sub(1))
    {
        outcome::count_error(record, &mut counter);
    }
}
