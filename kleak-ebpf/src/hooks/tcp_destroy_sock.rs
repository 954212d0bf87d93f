//! The end of a socket: no descriptor and no connection is left. Counts closed connections and final outcomes.

use aya_ebpf::{macros::btf_tracepoint, programs::BtfTracePointContext};
use kleak_common::Event;

use crate::{
    kernel::{Socket, Untyped},
    maps::{counters::Counter, epoch, record::Reset, records, tombstones},
    outcome,
};

#[btf_tracepoint(function = "tcp_destroy_sock")]
fn kleak_destroy(context: BtfTracePointContext) -> i32 {
    let socket = Socket(Untyped(context.arg(0)));
    let Some(record) = records::get(socket) else { return 0 };
    if record.outlived_connection {
        record.close(socket);
    }
    let epoch = epoch();
    // A connect that never completed has nothing left to count.
    if (record.opened || matches!(record.reset, Reset::Pending | Reset::Orphaned) || record.peer_closed_first)
        && let Some(mut counter) = Counter::open(&record.key, epoch)
    {
        if record.opened {
            counter.add(Event::Closed, 1);
            if record.key.inbound == 0 {
                counter.add_bytes_at_close(socket.payload_received());
            }
            if record.we_closed_first {
                counter.add(Event::ClosedFirst, 1);
            }
        }
        outcome::count_final(socket, record, &mut counter);
    }
    // No data follows the peer's FIN.
    if record.we_closed_first && !socket.peer_has_closed() {
        record.epoch = epoch as u8;
        tombstones::bury(socket, record);
    }
    records::remove(socket);
    0
}
