//! The last `close` of a socket, counted by the state that it finds. Needs fentry, and Linux 6.4 on arm64.

use aya_ebpf::{macros::fentry, programs::FEntryContext};
use kleak_common::{
    Event,
    tcp::{CLOSE, CLOSE_WAIT, ESTABLISHED, SYN_RECV, SYN_SENT},
};

use crate::{
    kernel::{Socket, Typed},
    maps::{counters::count, records},
};

#[fentry(function = "tcp_close")]
fn kleak_close(context: FEntryContext) -> i32 {
    let socket = Socket(Typed(context.arg(0)));
    if let Some(record) = records::get(socket) {
        record.pass_to_current(socket);
        let event = match socket.state() {
            ESTABLISHED | SYN_RECV => Event::CloseEstablished,
            SYN_SENT => Event::CloseSynSent,
            CLOSE_WAIT => Event::CloseCloseWait,
            CLOSE => Event::CloseDead,
            _ => Event::CloseFinWait,
        };
        count(&record.key, event);
    }
    0
}
