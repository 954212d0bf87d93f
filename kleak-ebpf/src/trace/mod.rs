//! Follows the sockets of armed processes. The agent attaches these programs only while there is one.

mod armed;
mod births;
mod go;
mod java;
mod loans;
mod node;
mod python;
mod stack;
mod walk;

use aya_ebpf::{
    bindings::{BPF_F_NO_PREALLOC, BPF_NOEXIST},
    macros::{btf_tracepoint, map},
    maps::HashMap,
    programs::BtfTracePointContext,
};
use kleak_common::{
    field::Field,
    maps::Holder,
    tcp::{CLOSE, SYN_SENT},
    trace::{ClosedKey, ClosedSums, MAX_CLOSED, Trace, TraceEntry},
};

use self::{armed::armed, walk::Moment};
use crate::{
    kernel::{Object, Output, Socket, Task, Typed, Untyped, monotonic_ms},
    maps::{add, records, traces, value},
};

/// Uses that are closer together than this are one exchange.
const PAUSE_MS: u32 = 20;

#[map]
static CLOSED: HashMap<ClosedKey, ClosedSums> = HashMap::with_max_entries(MAX_CLOSED, BPF_F_NO_PREALLOC);

/// The process's `Armed::salt`, or 0 if it is not armed.
#[inline(always)]
pub fn salt(holder: &Holder) -> u32 {
    armed(holder).map_or(0, |armed| armed.salt)
}

/// Writes a socket's trace to the census, if it has one from the arming with this `salt`.
#[inline(always)]
pub fn report(socket: Socket<Untyped>, inode: u32, salt: u32, output: Output) {
    if let Some(trace) = traces::get(socket).filter(|trace| trace.salt == salt) {
        let is_recurring = (monotonic_ms() as u32).wrapping_sub(trace.used_at) / 2 < trace.pause;
        output.write(&TraceEntry {
            kind: TraceEntry::KIND,
            inode,
            is_recurring: is_recurring.into(),
            trace: *trace,
        });
    }
}

#[btf_tracepoint(function = "inet_sock_set_state")]
fn kleak_dial(context: BtfTracePointContext) -> i32 {
    if (context.arg(1), context.arg(2)) == (CLOSE, SYN_SENT) {
        let _ = on_dial(context.arg(0));
    }
    0
}

#[inline(always)]
fn on_dial(sock: usize) -> Option<()> {
    let (socket, task) = (Socket::from_hook(sock)?, Task::current());
    let holder = task.holder()?;
    let armed = armed(&holder)?;
    let now = monotonic_ms() as u32;
    let mut trace = Trace {
        pid: holder.pid,
        salt: armed.salt,
        thread: task.name(),
        port: socket.peer_port().into(),
        used_at: now,
        ..Trace::default()
    };
    let lender = loans::lender(task, armed, Socket(Untyped(sock)), &mut trace, now);
    trace.opener = stack::capture(task, armed, Moment::Dial, lender, now);
    traces::insert(socket, &trace)
}

/// On `sock_send_length`, or before Linux 6.3 on `tcp_rcv_space_adjust`, which follows each read. Both come with a socket.
#[btf_tracepoint(function = "sock_send_length")]
fn kleak_use(context: BtfTracePointContext) -> i32 {
    let _ = on_use(Socket(Typed(context.arg(0))));
    0
}

#[inline(always)]
fn on_use(socket: Socket<Typed>) -> Option<()> {
    // Every send on the node gets this far, so the cheapest tests come first.
    let record = records::get(socket).filter(|record| record.key.inbound == 0)?;
    let (key, port) = (&record.key, record.port as u32);
    let armed = armed(&key.holder).filter(|armed| armed.runtime != 0)?;
    let now = monotonic_ms() as u32;
    let trace = traces::get(socket).filter(|trace| trace.salt == armed.salt).or_else(|| {
        let new = Trace { pid: key.holder.pid, salt: armed.salt, port, used_at: now, ..Trace::default() };
        traces::insert(socket, &new)?;
        traces::get(socket)
    })?;
    let pause = now.wrapping_sub(core::mem::replace(&mut trace.used_at, now));
    let task = Task::current();
    let lender = loans::lender(task, armed, Socket(Untyped(socket.0.0)), trace, now);
    trace.last_user = stack::capture(task, armed, Moment::Use { pid: trace.pid }, lender, now);
    if pause >= PAUSE_MS {
        let initiator = core::mem::replace(&mut trace.initiator, trace.last_user);
        trace.pause = if initiator == trace.last_user { pause } else { 0 };
    }
    Some(())
}

#[btf_tracepoint(function = "tcp_destroy_sock")]
fn kleak_end(context: BtfTracePointContext) -> i32 {
    let _ = on_end(context.arg(0));
    0
}

#[inline(always)]
fn on_end(sock: usize) -> Option<()> {
    let socket = Socket::from_hook(sock)?;
    let trace = *traces::get(socket)?;
    traces::remove(socket)?;
    let sent: u64 = socket.0.read(Field::BytesSent);
    let received = socket.payload_received();
    let sizes = [sent, received].map(|bytes| (u64::BITS - bytes.leading_zeros()) as u16);
    let key =
        ClosedKey { pid: trace.pid, opener: trace.opener, thread: trace.thread, port: trace.port, sizes };
    // Mostly it is there already.
    let _ = CLOSED.insert(&key, &[0; _], BPF_NOEXIST.into());
    let sums = value(CLOSED.get_ptr_mut(&key))?;
    add(&mut sums[0], 1);
    add(&mut sums[1], sent);
    add(&mut sums[2], received);
    Some(())
}
