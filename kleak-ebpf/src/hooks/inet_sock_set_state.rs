//! State changes, which fire before the new state is stored. Makes records, and counts opened
//! connections, those that ICMP refused, and connects that found no port.

use aya_ebpf::{
    helpers::generated::bpf_ktime_get_boot_ns, macros::btf_tracepoint, programs::BtfTracePointContext,
};
use aya_log_ebpf::debug;
use kleak_common::{
    Event,
    field::Field,
    maps::Tally,
    tcp::{CLOSE, CLOSE_WAIT, ESTABLISHED, FIN_WAIT1, LAST_ACK, LISTEN, SYN_RECV, SYN_SENT},
};

use crate::{
    kernel::{Socket, Task, Typed, Untyped, User},
    maps::{
        cgroups::holder_in_scope,
        counters::count,
        endings, listeners,
        record::{Record, Reset},
        records, tally,
    },
};

const ECONNREFUSED: u32 = 111;

#[btf_tracepoint(function = "inet_sock_set_state")]
#[inline(always)]
fn kleak_state(context: BtfTracePointContext) -> i32 {
    let _ = on_change(&context, context.arg(1), context.arg(2));
    0
}

#[inline(always)]
fn on_change(context: &BtfTracePointContext, old: u8, new: u8) -> Option<()> {
    // Checking that a socket is TCP takes a helper call, so only new sockets are checked. Only TCP ones get a record.
    let (newborn, socket) = (|| Socket::from_hook(context.arg(0)), Socket(Untyped(context.arg(0))));
    match (old, new) {
        (CLOSE, LISTEN) => {
            let socket = newborn()?;
            let Some(holder) = holder_in_scope(Task::current()) else {
                listeners::forget(socket);
                return None;
            };
            debug!(context, "the listener of pid {} on port {} is in scope", holder.pid, socket.local_port());
            listeners::remember(socket, &holder);
        }
        // With Fast Open a server can answer and close before the handshake has ended.
        (CLOSE, SYN_SENT) | (SYN_RECV, ESTABLISHED | FIN_WAIT1) => {
            let socket = newborn()?;
            let record = if old == CLOSE {
                let task = Task::current();
                let holder = holder_in_scope(task)?;
                endings::note_dial(&holder);
                let mut record = Record::outbound(socket, holder);
                // Cilium and Calico have by now swapped a Service's address for a backend's, but only in the kernel's copy.
                if socket.has_connect_hook()
                    && let Some((address, port)) = task.connecting_to().and_then(User::socket_address)
                {
                    (record.key.address, record.key.port) = (address, port.into());
                }
                record
            } else {
                let accepted = Record::inbound(socket, *listeners::holder(socket)?);
                Record { opened: true, we_closed_first: new == FIN_WAIT1, ..accepted }
            };
            if begin(context, socket, record) && record.opened {
                count(&record.key, Event::Opened);
            }
        }
        // The second is a simultaneous open, which has no listener to match when it goes on to ESTABLISHED.
        (SYN_SENT, ESTABLISHED | SYN_RECV) => {
            let record = records::get(socket)?;
            record.opened = true;
            count(&record.key, Event::Opened);
        }
        (_, CLOSE_WAIT) => {
            records::get(socket)?.receive_fin(socket);
        }
        (ESTABLISHED, FIN_WAIT1) | (CLOSE_WAIT, LAST_ACK) => {
            let record = records::get(socket)?;
            if old == CLOSE_WAIT {
                // Our FIN is queued after this, so it is not counted as a write.
                record.leave_close_wait(socket);
            } else {
                record.we_closed_first = true;
            }
            record.close(socket);
        }
        (_, CLOSE) if !socket.is_orphan() => {
            let record = records::get(socket)?;
            record.outlived_connection = true;
            if old == CLOSE_WAIT {
                record.leave_close_wait(socket);
            } else if old == SYN_SENT && socket.local_port() == 0 {
                // A connect enters that state first, and then looks for a port.
                count(&record.key, Event::NoPort);
            } else if old == SYN_SENT
                && record.reset == Reset::None
                && socket.word(Field::Error) == ECONNREFUSED
            {
                // Refused by ICMP, as kube-proxy does for a Service without endpoints.
                count(&record.key, Event::ReceivedRefused);
            }
        }
        _ => {}
    }
    Some(())
}

/// Stores the record of a new connection, and says whether there was room.
#[inline(always)]
fn begin(context: &BtfTracePointContext, socket: Socket<Typed>, mut record: Record) -> bool {
    // SAFETY: the helper takes no argument.
    record.born = unsafe { bpf_ktime_get_boot_ns() };
    let Err(errno) = records::insert(socket, &record) else { return true };
    // A socket can connect again, and an address is reused after a destruction that we missed.
    if let Some(earlier) = records::get(socket) {
        if earlier.opened {
            count(&earlier.key, Event::Closed);
        }
        *earlier = record;
        return true;
    }
    debug!(context, "no record for a socket of pid {}: errno {}", record.key.holder.pid, errno);
    tally(Tally::RecordsLost, 1);
    false
}
