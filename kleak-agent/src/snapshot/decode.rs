//! Turns the kernel programs' entries into values.

use std::net::Ipv6Addr;

use kleak_common::{
    census::{ProcessEntry, SocketEntry},
    maps::{Address, CounterKey, Counts},
    tcp,
};
use kleak_core::observation::{
    AcceptQueue, Direction, Endpoint, Event, Events, Payload, Process, ProcessId, Socket, SocketState,
    Speaker, TypeCounts,
};
use rustix::time::{ClockId, clock_getres};

use super::item::{Item, Target};

/// A peer delays an acknowledgement by at most half a second, and the earliest keepalive leaves after a whole one.
const ACKNOWLEDGED_WITHIN_MS: u64 = 900;

/// The length of the kernel's tick, in microseconds.
#[derive(Clone, Copy)]
pub struct Jiffy(u64);

impl Jiffy {
    /// The coarse clock moves once per tick. `CLK_TCK` is a different, fixed unit.
    pub fn of_running_kernel() -> Self {
        Self(clock_getres(ClockId::MonotonicCoarse).tv_nsec.unsigned_abs() / 1000)
    }

    fn millis(self, jiffies: impl Into<u64>) -> u64 {
        jiffies.into() * self.0 / 1000
    }
}

pub fn endpoint(address: Address, port: u16) -> Endpoint {
    Endpoint { ip: Ipv6Addr::from(bytemuck::cast::<_, [u8; 16]>(address)).to_canonical(), port }
}

pub fn process(entry: &ProcessEntry, types: TypeCounts) -> Process {
    Process {
        id: ProcessId::from(&entry.holder),
        descriptors: entry.descriptors,
        descriptor_limit: entry.descriptor_limit,
        types,
        threads: entry.threads,
        network: entry.network,
        ports: entry.ports,
        is_ending: entry.is_ending != 0,
        is_orphan: entry.is_orphan != 0,
    }
}

pub fn listener(entry: &SocketEntry, jiffy: Jiffy) -> Item<'static> {
    let (length, backlog) = (entry.receive_queue, entry.send_queue);
    // As `sk_acceptq_is_full` has it: the queue takes one more than the backlog.
    let queue = AcceptQueue { length, backlog, full: length > backlog, waiting_ms: jiffy.millis(entry.idle) };
    Item::Listener { port: entry.local_port, inode: entry.inode, queue }
}

/// The socket as it was at `now_ms`. The census visited it `late_ms` after that, so that is taken off its idle times.
pub fn socket(entry: &SocketEntry, pid: u32, now_ms: u64, late_ms: u64, jiffy: Jiffy) -> (Target, Socket) {
    let times = if entry.idle == SocketEntry::NEVER_CONNECTED {
        [u64::from(entry.waiting_ms); 2]
    } else {
        [entry.idle, entry.silent].map(|jiffies| jiffy.millis(jiffies))
    };
    let [idle_ms, silent_ms] = times.map(|time| time.saturating_sub(late_ms));
    let age_is_exact = entry.born != 0;
    let age_ms = if age_is_exact { now_ms.saturating_sub(entry.born / 1_000_000) } else { silent_ms };
    let unanswered_ms = u32::try_from(jiffy.millis(entry.unanswered)).unwrap_or(u32::MAX);
    let socket = Socket {
        inode: entry.inode,
        pid,
        fd: entry.fd,
        state: match entry.state {
            tcp::ESTABLISHED | tcp::SYN_RECV => SocketState::Established,
            tcp::SYN_SENT => SocketState::SynSent,
            tcp::CLOSE_WAIT => SocketState::CloseWait,
            tcp::CLOSE => SocketState::Dead,
            _ => SocketState::FinWait,
        },
        local: endpoint(entry.local, entry.local_port),
        peer: endpoint(entry.peer, entry.peer_port),
        age_ms,
        age_is_exact,
        // Idle times are measured in coarse ticks, and so can come out longer than the age.
        idle_ms: idle_ms.min(age_ms),
        unread: entry.receive_queue,
        unacknowledged: entry.send_queue,
        unanswered_ms: unanswered_ms.min(entry.waiting_ms),
        fin_consumed: entry.fin_consumed != 0,
        silent_ms: silent_ms.min(age_ms),
        last_word: last_word(entry, jiffy),
        sent: Payload { bytes: entry.bytes_sent, segments: entry.segments_sent },
        received: Payload { bytes: entry.bytes_received, segments: entry.segments_received },
        network: entry.network,
        weight: 1,
    };
    let target = match u16::try_from(entry.dialled_port) {
        _ if entry.inbound != 0 => Target::Inbound(entry.local_port),
        Ok(port @ 1..) => Target::Outbound(endpoint(entry.dialled, port)),
        _ => Target::Outbound(socket.peer),
    };
    (target, socket)
}

/// Who sent the latest payload.
fn last_word(entry: &SocketEntry, jiffy: Jiffy) -> Option<Speaker> {
    // The handshake sets the kernel's times of the last payload too, so they mean something only after a payload.
    match (entry.segments_sent > 0, entry.segments_received > 0) {
        (false, false) => None,
        (true, false) => Some(Speaker::Us),
        (false, true) => Some(Speaker::Peer),
        (true, true) if entry.same_tick != 0 => last_word_within_a_tick(entry, jiffy),
        (true, true) => Some(if entry.idle < entry.silent { Speaker::Peer } else { Speaker::Us }),
    }
}

/// Both sides sent within one tick: a request and its answer, or an answer and the next request.
/// If we sent last, the peer's latest segment is a bare acknowledgement of that, or the peer still owes us one.
fn last_word_within_a_tick(entry: &SocketEntry, jiffy: Jiffy) -> Option<Speaker> {
    let is_open = entry.state == tcp::ESTABLISHED;
    // Once a side has closed, one sequence number in either direction may be a FIN and not payload.
    let fin = u32::from(!is_open);
    let delay_ms = jiffy.millis(entry.acknowledged_after.max(0).cast_unsigned());
    if entry.send_queue > fin {
        Some(Speaker::Us)
    } else if entry.latest_segment > fin {
        Some(Speaker::Peer)
    } else {
        // The reply to a keepalive is a bare acknowledgement too, whoever sent last.
        (is_open && delay_ms <= ACKNOWLEDGED_WITHIN_MS).then_some(Speaker::Us)
    }
}

pub fn target(key: &CounterKey) -> Target {
    let port = u16::try_from(key.port).unwrap_or(0);
    match (key.folded, key.inbound) {
        (0, 0) => Target::Outbound(endpoint(key.address, port)),
        (0, _) => Target::Inbound(port),
        (_, 0) => Target::Folded(Direction::Outbound),
        (_, _) => Target::Folded(Direction::Inbound),
    }
}

pub fn events(counts: &Counts) -> Events {
    let mut events = Events::default();
    for (event, count) in events.0.iter_mut().zip(counts.events) {
        *event = count.try_into().unwrap_or(0);
    }
    events[Event::BytesAtClose] = counts.bytes_at_close;
    events
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;

    use super::*;

    #[test]
    fn a_late_visit_adds_nothing_to_a_sockets_idle_times() {
        let entry = SocketEntry { born: 1_000_000, idle: 200, silent: 700, ..SocketEntry::zeroed() };
        let (_, socket) = socket(&entry, 1, 5001, 300, Jiffy(1000));
        assert_eq!([socket.age_ms, socket.idle_ms, socket.silent_ms], [5000, 0, 400]);
    }
}
