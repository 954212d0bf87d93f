//! Resets that we send, counted once per socket by their cause.
//!
//! Before Linux 6.10 the tracepoint skips time-wait sockets, so fentry on the sending functions adds those.
//! A reset for a port with no socket belongs to no process, and is not counted.

use aya_ebpf::{
    macros::{btf_tracepoint, fentry},
    programs::{BtfTracePointContext, FEntryContext},
};
use kleak_common::{
    Event,
    field::Field,
    tcp::{CLOSE, LISTEN, NEW_SYN_RECV, TIME_WAIT},
};

use crate::{
    kernel::{Object, Socket, Untyped},
    maps::{
        counters::{Counter, count},
        record::{Record, Reset},
        records, tombstones,
    },
};

/// A TLS `close_notify` takes 24 to 69 bytes, by version and cipher; a WebSocket close frame in TLS about 30.
const GOODBYE_BYTES: u32 = 80;
/// `SHUTDOWN_MASK`, which `tcp_close` sets first of all.
const BOTH_WAYS: u8 = 3;

#[btf_tracepoint(function = "tcp_send_reset")]
fn kleak_reset_out(context: BtfTracePointContext) -> i32 {
    let socket = Socket(Untyped::argument(&context, 0));
    let _ = match socket.state() {
        // No socket reads as state 0.
        0 | LISTEN | NEW_SYN_RECV => None,
        TIME_WAIT => from_time_wait(socket),
        _ => from_full_socket(socket),
    };
    0
}

/// Attached to both `tcp_v4_send_reset` and `tcp_v6_send_reset`; a program can have only one target.
macro_rules! time_wait_probe {
    ($name:ident) => {
        #[fentry]
        fn $name(context: FEntryContext) -> i32 {
            let socket = Socket(Untyped::argument(&context, 0));
            if socket.state() == TIME_WAIT {
                let _ = from_time_wait(socket);
            }
            0
        }
    };
}
time_wait_probe!(kleak_reset_tw4);
time_wait_probe!(kleak_reset_tw6);

#[inline(always)]
fn from_time_wait(socket: Socket<Untyped>) -> Option<()> {
    count_once(tombstones::find(socket, socket.0.read(Field::BoundPort))?, Event::SentOther);
    Some(())
}

#[inline(always)]
fn from_full_socket(socket: Socket<Untyped>) -> Option<()> {
    let record = records::get(socket).or_else(|| tombstones::find(socket, socket.local_port()))?;
    let mut cause = Event::SentOther;
    if matches!(record.reset, Reset::Pending | Reset::Orphaned) {
        // No socket answers a reset with one. This is `tcp_rcv_state_process` aborting on data after our close,
        // through `tcp_reset`. An orphan has been destroyed by now, and its "received" reset counted.
        if record.reset == Reset::Orphaned
            && let Some(mut counter) = Counter::open(&record.key, record.epoch.into())
        {
            counter.add(Event::ReceivedUnnoticed, -1);
        }
        record.reset = Reset::Counted;
    } else if socket.state() == CLOSE
        && !socket.is_orphan()
        && socket.0.read::<u8>(Field::Shutdown) == BOTH_WAYS
    {
        // Inside `tcp_close`, which looks for unread data before it looks at the linger time.
        record.pass_to_current(socket);
        cause = match socket.unread().0 {
            0 if socket.aborts_on_close() => Event::SentAbort,
            0 => Event::SentOther,
            1..=GOODBYE_BYTES => Event::SentGoodbye,
            _ => Event::SentUnreadData,
        };
    }
    count_once(record, cause);
    Some(())
}

#[inline(always)]
fn count_once(record: &mut Record, cause: Event) {
    if !record.sent_reset {
        record.sent_reset = true;
        count(&record.key, cause);
    }
}
