//! `tcp_reset`. Counts refused connects, and leaves the outcome of other resets to be settled later.

use aya_ebpf::{macros::btf_tracepoint, programs::BtfTracePointContext};
use kleak_common::{Event, tcp::SYN_SENT};

use crate::{
    kernel::{Socket, Typed},
    maps::{counters::count, record::Reset, records},
};

#[btf_tracepoint(function = "tcp_receive_reset")]
fn kleak_reset_in(context: BtfTracePointContext) -> i32 {
    let socket = Socket(Typed(context.arg(0)));
    let Some(record) = records::get(socket) else { return 0 };
    if socket.state() == SYN_SENT {
        record.reset = Reset::Counted;
        count(&record.key, Event::ReceivedRefused);
    } else if record.reset == Reset::None {
        record.reset = if socket.is_orphan() { Reset::Orphaned } else { Reset::Pending };
    }
    0
}
