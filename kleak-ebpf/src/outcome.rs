//! What became of a reset from the peer and of writes after its FIN, without a hook on `send`.
//!
//! `tcp_reset` sets `sk_err`, and the system call that returns the error clears it. After the peer's FIN,
//! `tcp_recvmsg` gives EOF before it looks at `sk_err`, so no read can have cleared it. `getsockopt(SO_ERROR)` can, so a
//! broken pipe also takes data that the peer never accepted. MPTCP and kernel TLS clear it on their own.

use kleak_common::{Event, field::Field};

use crate::{
    kernel::{Object, Socket},
    maps::{
        counters::Counter,
        record::{Record, Reset},
    },
};

/// A system call has returned the reset. Only meaningful in the CLOSE state, which follows the setting of `sk_err`.
#[inline(always)]
pub fn ran_into_reset(socket: Socket<impl Object>, record: &Record) -> bool {
    record.reset == Reset::Pending
        && socket.word(Field::Error) == 0
        && socket.0.read::<u64>(Field::UpperLayer) == 0
}

#[inline(always)]
pub fn count_error(socket: Socket<impl Object>, record: &mut Record, counter: &mut Counter) {
    record.reset = Reset::Counted;
    counter.add(Event::ReceivedError, 1);
    if record.peer_closed_first
        && record.seq_after_fin.wrapping_sub(socket.word(Field::SndUna)).cast_signed() > 0
    {
        record.broke_pipe = true;
        counter.add(Event::WriteBrokenPipe, 1);
    }
}

/// Counts whatever was still open when the socket was destroyed.
#[inline(always)]
pub fn count_final(socket: Socket<impl Object>, record: &mut Record, counter: &mut Counter) {
    if ran_into_reset(socket, record) {
        count_error(socket, record, counter);
    } else if matches!(record.reset, Reset::Pending | Reset::Orphaned) {
        counter.add(Event::ReceivedUnnoticed, 1);
    }
    if record.seq_after_fin != record.seq_at_fin && !record.broke_pipe {
        if socket.word(Field::SndUna).wrapping_sub(record.seq_at_fin).cast_signed() > 0 {
            counter.add(Event::WriteDelivered, 1);
        } else {
            counter.add(Event::WriteUnnoticed, 1);
        }
    }
}
