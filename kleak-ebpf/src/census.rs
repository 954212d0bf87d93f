//! The census: one visit to every open descriptor, in every network namespace.
//!
//! It writes an entry for each. It also gives the TCP sockets older than the agent a record, tells each record who
//! holds it now, and settles the resets that applications have run into.

use aya_ebpf::{
    helpers::generated::{bpf_ktime_get_boot_ns, bpf_sock_from_file},
    macros::map,
    maps::Array,
};
use bytemuck::Zeroable;
use kleak_common::{
    census::{ProcessEntry, SocketEntry},
    config::Control,
    descriptor::{DescriptorEntry, DescriptorType},
    field::Field,
    maps::{Holder, Tally},
    tcp::{CLOSE, CLOSE_WAIT, ESTABLISHED, FIN_WAIT1, FIN_WAIT2, LISTEN, SYN_SENT},
};

use crate::{
    descriptors::{self, OpenFile},
    kernel::{
        Object, Output, Socket, Task, Typed, Untyped, has_member, jiffies, loads_directly, monotonic_ms,
    },
    maps::{
        cgroups::{self, holder_in_scope},
        control,
        counters::Counter,
        endings, listeners,
        record::Record,
        records, tables, tally, value,
    },
    names::{self, Names},
    outcome, read_ahead, trace,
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
    seq: Output,
}

/// The task being visited. The agent reads in pieces smaller than the kernel's buffer, so no visit is repeated.
#[repr(C)]
struct Cursor {
    epoch: u32,
    tid: u32,
    in_scope: bool,
    /// The process's `Armed::salt`, or 0 if it is not armed.
    salt: u32,
    /// The descriptors below this one have been read ahead.
    cached_until: u32,
    naming: names::Progress,
    process: ProcessEntry,
    /// The entry that is being filled. On the stack, the verifier of Linux 6.1 would follow each combination of the
    /// members that get written as a path of its own, and give up.
    socket: SocketEntry,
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
fn visit(context: &Context) -> Option<()> {
    let (cursor, control) = (value(CURSOR.get_ptr_mut(0))?, control()?);
    // SAFETY: the verifier checks the context's pointers.
    let output = unsafe { (*context.meta).seq };
    let (task, file) = (Task(Typed(context.task)), Typed(context.file));
    let tid = if task.0.0 == 0 { 0 } else { task.0.read(Field::Tid) };
    if cursor.epoch != control.epoch || cursor.tid != tid {
        if cursor.epoch == control.epoch && cursor.in_scope {
            output.write(&cursor.process);
        }
        (cursor.epoch, cursor.tid, cursor.in_scope) = (control.epoch, tid, false);
        if task.0.0 == 0 {
            return None;
        }
        if !tables::is_first_visit(task, control.epoch) {
            return None;
        }
        cursor.process.holder = holder_in_scope(task)?;
        (cursor.process.kind, cursor.process.descriptors) = (ProcessEntry::KIND, 0);
        cursor.salt = trace::salt(&cursor.process.holder);
        cursor.process.is_ending = endings::is_ending(task, &cursor.process.holder).into();
        // SAFETY: the helper takes no argument.
        cursor.process.visited_at = unsafe { bpf_ktime_get_boot_ns() };
        task.measure(&mut cursor.process);
        (cursor.in_scope, cursor.naming) = (true, names::Progress::new(control.epoch, tid));
        cursor.cached_until = 0;
        output.write(&cursor.process);
    }
    if !cursor.in_scope || file.0 == 0 {
        return None;
    }
    cursor.process.descriptors += 1;
    if loads_directly() && context.fd >= cursor.cached_until {
        cursor.cached_until = read_ahead::after(task, context.fd);
    }

    let mut names = Names { output, progress: &mut cursor.naming };
    let mut other =
        DescriptorEntry { kind: DescriptorEntry::KIND, fd: context.fd, ..DescriptorEntry::zeroed() };
    let open = OpenFile::read(file);
    // SAFETY: the verifier checks that the argument is a file.
    let as_socket = || unsafe { bpf_sock_from_file(file.0 as *mut _) } as usize;
    let socket = Typed(if open.has_position() { 0 } else { as_socket() });
    if socket.0 == 0 {
        descriptors::file(open, &mut other, &mut names);
    } else {
        // The census mostly waits for memory. These loads overlap, as long as no helper call comes between them.
        let inode = open.inode.read::<u64>(Field::InodeNumber) as u32;
        let sock = socket.follow(Field::Sock);
        if let Some(socket) = Socket::from_descriptor(sock) {
            let entry = &mut cursor.socket;
            *entry = SocketEntry { kind: SocketEntry::KIND, fd: context.fd, inode, ..SocketEntry::zeroed() };
            tcp(Socket(sock), socket, &cursor.process.holder, control, entry);
            output.write(entry);
            if entry.state != LISTEN {
                if cursor.salt != 0 {
                    trace::report(socket, inode, cursor.salt, output);
                }
                return None;
            }
            descriptors::bound(
                DescriptorType::Listener,
                entry.local_port,
                &cursor.process,
                &mut other,
                &mut names,
            );
        } else {
            descriptors::socket(sock, inode, &cursor.process, &mut other, &mut names);
        }
    }
    output.write(&other);
    Some(())
}

/// `direct` is what the descriptor leads to, and `socket` the same or its first subflow.
#[inline(always)]
fn tcp(
    direct: Socket<Typed>,
    socket: Socket<Untyped>,
    holder: &Holder,
    control: &mut Control,
    entry: &mut SocketEntry,
) {
    let record = records::get(socket);
    if direct.id() == socket.id() {
        locate(direct, entry);
    } else {
        locate(socket, entry);
    }
    entry.local_port = socket.local_port();
    let [a, b, c, d] = entry.peer;
    if entry.state == LISTEN {
        listeners::renew(socket, holder, control.epoch);
        entry.receive_queue = socket.word(Field::AcceptQueue);
        entry.send_queue = socket.word(Field::Backlog);
        let first = Untyped::behind(Untyped::behind(socket.0, Field::AcceptHead), Field::RequestSock);
        if first.0 != 0 {
            // Nobody has written to it, so this is the time of its handshake.
            entry.idle = since(first.read(Field::LastSent));
        }
    } else if entry.local_port == 0 || a | b | d == 0 && (c == 0 || c == 0xffff_u32.to_be()) {
        // It was never given a peer, or its connect failed at once. No event can come, so it needs no record.
        (entry.state, entry.idle) = (CLOSE, SocketEntry::NEVER_CONNECTED);
        (entry.peer, entry.peer_port) = ([0; 4], 0);
    } else {
        measure(socket, entry);
        if direct.id() != socket.id() {
            measure_mptcp(direct, entry);
        }
        keep_record(socket, record, holder, control, entry);
    }
}

/// Reads what `struct sock` itself holds, which needs few helper calls unless the socket is an MPTCP subflow.
#[inline(always)]
fn locate(socket: Socket<impl Object>, entry: &mut SocketEntry) {
    entry.state = socket.state();
    (entry.local, entry.peer, entry.peer_port) = (socket.local(), socket.peer(), socket.peer_port());
    entry.network = Untyped::behind(socket.0, Field::Net).read(Field::NetInode);
}

/// A subflow stays established when the peer ends the stream, and hands what it receives to the MPTCP socket at once.
#[inline(always)]
fn measure_mptcp(whole: Socket<Typed>, entry: &mut SocketEntry) {
    // After a fallback to plain TCP it is the subflow that knows first.
    if entry.state == ESTABLISHED && whole.state() != SYN_SENT {
        entry.state = whole.state();
    }
    if has_member(Field::MptcpConsumed) {
        let whole = Untyped(whole.0.0);
        // In this order, a concurrent read or packet cannot make the difference negative.
        let consumed: u64 = whole.read(Field::MptcpConsumed);
        entry.receive_queue += whole.read::<u64>(Field::MptcpReceived).saturating_sub(consumed) as u32;
    }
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
    // One reading of the clock serves both, so that they tell which side sent last.
    let now = jiffies() as u32;
    entry.silent = now.wrapping_sub(sent);
    entry.idle = now.wrapping_sub(received).min(entry.silent);
    if received == sent {
        entry.same_tick = 1;
        // `snd_wl1` is where the peer's latest segment began, and `rcv_nxt` is where it ended.
        let began = socket.word(Field::LatestSegment);
        entry.latest_segment = socket.word(Field::RcvNxt).wrapping_sub(began);
        entry.acknowledged_after = socket.word(Field::LastAck).wrapping_sub(sent).cast_signed();
    }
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
    if let Some(record) = record {
        let port = if record.key.inbound == 0 { entry.peer_port } else { entry.local_port };
        // A different port means that we missed a destruction, and this is another socket at the same address.
        if port == 0 || record.port == u64::from(port) {
            let is_first_visit = record.epoch != control.epoch as u8;
            report(socket, record, holder, control.epoch, entry);
            if is_first_visit && !cgroups::take_record(holder.cgroup, control.epoch, control.share) {
                entry.recorded = 0;
                records::remove(socket);
                tally(Tally::RecordsLost, 1);
            }
            return;
        }
        records::remove(socket);
    }

    let inbound = socket.was_accepted() || listeners::has_port_of(socket);
    entry.inbound = inbound.into();
    if control.spare > 0 && cgroups::take_record(holder.cgroup, control.epoch, control.share) {
        control.spare -= 1;
        let mut record =
            if inbound { Record::inbound(socket, *holder) } else { Record::outbound(socket, *holder) };
        record.epoch = control.epoch as u8;
        record.outlived_connection = entry.state == CLOSE;
        record.we_closed_first = matches!(entry.state, FIN_WAIT1 | FIN_WAIT2);
        if entry.state == CLOSE_WAIT {
            record.receive_fin(socket);
        }
        entry.recorded = records::insert(socket, &record).is_ok().into();
    } else if control.epoch == 1 {
        // A socket that later censuses find without a record has been counted, here or by a probe.
        tally(Tally::RecordsLost, 1);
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
        record.pass_to(socket, holder);
    }
    entry.recorded = 1;
    entry.inbound = record.key.inbound as u8;
    if record.key.inbound == 0 {
        entry.peer_port = record.port as u16;
        (entry.dialled, entry.dialled_port) = (record.key.address, record.key.port);
    }
    entry.born = record.born;
    // This counts into the previous epoch, whose map the agent empties right after this census.
    if entry.state == CLOSE
        && outcome::ran_into_reset(socket, record)
        && let Some(mut counter) = Counter::open(&record.key, epoch.wrapping_sub(1))
    {
        outcome::count_error(socket, record, &mut counter);
    }
}
