//! What is remembered of one socket, to tell whether the application uses it.

use serde::{Deserialize, Serialize};

use super::clock::{Clock, HORIZON, Windows};
use crate::snapshot::{Direction, Payload, Socket};

/// A ping of HTTP/2, SPDY, a websocket, MQTT or Redis fits in this many bytes, inside TLS too. A request with headers does not.
const PING_BYTES: u32 = 64;
/// Pings come no faster than this in a window: one in two seconds by default. Faster, small segments are requests too.
const PINGS_PER_WINDOW: f32 = 300.0;
/// How many segments a socket may run ahead of that pace, since pings and their answers bunch up.
const PING_SLACK: f32 = 30.0;
/// An answer follows its request within this long: 6 seconds by default.
const ANSWER_WITHIN: Windows = 0.01;
/// An answer takes one segment, and one more for each time this many bytes, the least that a network carries in one.
const FULL_SEGMENT: u16 = 1200;
/// How many answers in a row outweigh any amount of data that came unasked.
const MAX_UNASKED: u8 = 3;
/// The handshakes and the first request are over by this age, even on a busy machine.
const SETUP: Windows = 0.125;
/// Data that nothing has read for this long is a backlog, and not a response on its way to the application.
const BACKLOG_AFTER: Windows = 0.125;

/// Kept for every socket in the sample, so it is small.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub struct Usage {
    pub inode: u32,
    pub pid: u32,
    /// That of the socket.
    #[serde(default = "Socket::only_itself")]
    pub weight: u32,
    /// Outbound: since it last made a request. Receiving alone is no use, for a forgotten subscriber gets the same
    /// broadcasts. Inbound: since any data passed, or since it ended if that was later.
    pub unused: Windows,
    /// Since one side was seen to have ended it. Zero before.
    pub ended: Windows,
    /// The client's bytes, and the low bits of its segments, at the last census.
    bytes: u32,
    segments: u16,
    /// How far its segments are ahead of the pace of pings.
    excess: u8,
    /// The low bits of the bytes and segments that it had received at the last census.
    received: (u16, u8),
    /// By how many censuses those that found data which came unasked are ahead of those that found answers.
    unasked: u8,
    /// Whether it has carried a request since the one that it was opened for. `None` while it is too young to tell.
    pub is_reused: Option<bool>,
    /// The low bits of the backlog at the last census.
    backlog: u16,
    /// The process that holds it has been seen to dial its destination, and did not only inherit it.
    pub is_own: bool,
    /// See [`super::stranding`].
    pub is_stranded: bool,
    /// The application has come back to a backlog on it, so it reads slowly and has not forgotten it.
    pub reads_late: bool,
    /// All of its data has been read and its FIN has not, so the next read can only return the EOF.
    awaits_eof: bool,
    /// A read has certainly returned the EOF.
    pub has_read_eof: bool,
}

impl Usage {
    pub fn first_seen(socket: &Socket, direction: Direction, clock: &Clock) -> Self {
        let quiet_ms = if direction == Direction::Outbound { socket.silent_ms } else { socket.idle_ms };
        let unused = clock.windows_in(quiet_ms);
        let Payload { bytes, segments } = from_client(socket, direction);
        let ended = if socket.state.has_ended() {
            clock.windows_in(socket.idle_ms).max(f32::MIN_POSITIVE)
        } else {
            0.0
        };
        Self {
            inode: socket.inode,
            pid: socket.pid,
            weight: socket.weight,
            unused,
            ended,
            bytes,
            segments: low_bits(segments),
            excess: 0,
            received: received(socket),
            unasked: 0,
            is_reused: None,
            backlog: backlog(socket, clock),
            is_own: false,
            is_stranded: false,
            reads_late: false,
            awaits_eof: socket.unread == 0 && !socket.fin_consumed,
            // Where no data ever came, only a read that returned the EOF can have consumed the FIN.
            has_read_eof: socket.fin_consumed && socket.received.segments == 0,
        }
    }

    /// The same socket, one census later.
    pub fn update(mut self, socket: &Socket, direction: Direction, clock: &Clock) -> Self {
        let later = |time: Windows| (time + clock.step()).min(2.0 * HORIZON);
        let idle = clock.windows_in(socket.idle_ms);
        let segments = low_bits(from_client(socket, direction).segments).wrapping_sub(self.segments);
        let is_answered = direction == Direction::Outbound && self.count_answers(socket, segments, clock);
        let has_requests =
            self.count_requests(from_client(socket, direction), segments, clock.step()) || is_answered;
        self.ended = match socket.state.has_ended() {
            true if self.ended > 0.0 => later(self.ended),
            true => f32::MIN_POSITIVE,
            false => 0.0,
        };
        self.unused = match direction {
            Direction::Outbound if has_requests => clock.windows_in(socket.silent_ms).min(clock.step()),
            Direction::Outbound => later(self.unused),
            Direction::Inbound if self.ended > 0.0 => idle.min(self.ended),
            Direction::Inbound => idle,
        };
        let age = clock.windows_in(socket.age_ms);
        if has_requests && age >= SETUP + clock.step() {
            self.is_reused = Some(true);
        } else if age >= 2.0 * SETUP {
            self.is_reused.get_or_insert(false);
        }
        self.weight = socket.weight;
        self.is_own &= std::mem::replace(&mut self.pid, socket.pid) == socket.pid;

        // Without new data a backlog changes only by being read. With new data, it was read if it is gone.
        let is_quiet = idle >= clock.step();
        let was_read = if is_quiet { low_bits(socket.unread) != self.backlog } else { socket.unread == 0 };
        self.reads_late |= self.backlog != 0 && was_read;
        self.backlog = backlog(socket, clock);
        self.has_read_eof |=
            socket.fin_consumed && (self.awaits_eof && is_quiet || socket.received.segments == 0);
        self.awaits_eof = socket.unread == 0 && !socket.fin_consumed;
        self
    }

    /// Whether the client has sent more than pings since the last census.
    fn count_requests(&mut self, now: Payload, segments: u16, step: Windows) -> bool {
        let bytes = now.bytes.wrapping_sub(std::mem::replace(&mut self.bytes, now.bytes));
        self.segments = low_bits(now.segments);
        let excess = f32::from(self.excess) + f32::from(segments) - PINGS_PER_WINDOW * step;
        #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "it is clamped")]
        let kept = excess.clamp(0.0, PING_SLACK) as u8;
        self.excess = kept;
        bytes > PING_BYTES * u32::from(segments) || excess > PING_SLACK
    }

    /// Whether the segments that it has `sent` since the last census drew more than pongs.
    ///
    /// A prepared statement or a cache lookup is no larger than a ping, but its answer is. A subscriber that pings
    /// also gets large messages, but more of them than it asked for, and at other times.
    fn count_answers(&mut self, socket: &Socket, sent: u16, clock: &Clock) -> bool {
        let before = std::mem::replace(&mut self.received, received(socket));
        let (bytes, segments) =
            (self.received.0.wrapping_sub(before.0), u16::from(self.received.1.wrapping_sub(before.1)));
        if u32::from(bytes) <= PING_BYTES * u32::from(segments) {
            return false;
        }
        let is_prompt = clock.windows_in(socket.silent_ms.saturating_sub(socket.idle_ms)) <= ANSWER_WITHIN;
        let is_asked_for = sent > 0 && is_prompt && segments <= sent.saturating_add(bytes / FULL_SEGMENT);
        let is_answered = is_asked_for && self.unasked == 0;
        self.unasked =
            if is_asked_for { self.unasked.saturating_sub(1) } else { (self.unasked + 1).min(MAX_UNASKED) };
        is_answered
    }
}

fn from_client(socket: &Socket, direction: Direction) -> Payload {
    if direction == Direction::Outbound { socket.sent } else { socket.received }
}

fn backlog(socket: &Socket, clock: &Clock) -> u16 {
    if socket.unread > 0 && clock.windows_in(socket.idle_ms) >= BACKLOG_AFTER {
        low_bits(socket.unread)
    } else {
        0
    }
}

fn received(socket: &Socket) -> (u16, u8) {
    (low_bits(socket.received.bytes), socket.received.segments.to_le_bytes()[0])
}

fn low_bits(count: u32) -> u16 {
    (count & 0xffff) as u16
}

#[cfg(test)]
mod tests {
    use std::{net::SocketAddr, time::Duration};

    use super::*;
    use crate::snapshot::SocketState;

    /// Whether an outbound socket stays in use that, at each of 20 censuses a window, has sent and received these
    /// segments, the last of them this many milliseconds after the last send.
    fn is_used(census: impl Fn(u32) -> (&'static [u32], &'static [u32], u64)) -> bool {
        let (window, address) = (Duration::from_mins(10), SocketAddr::from(([10, 0, 0, 1], 80)).into());
        let clock = Clock { now: Duration::ZERO, elapsed: window / 20, window, stale_after: window / 2 };
        let mut socket = Socket {
            inode: 1,
            pid: 1,
            fd: 3,
            state: SocketState::Established,
            local: address,
            peer: address,
            age_ms: 0,
            age_is_exact: true,
            idle_ms: 0,
            unread: 0,
            unacknowledged: 0,
            unanswered_ms: 0,
            fin_consumed: false,
            silent_ms: 0,
            last_word: None,
            sent: Payload { bytes: u32::MAX - 500, segments: 65_530 },
            received: Payload::default(),
            network: 1,
            weight: 1,
        };
        let mut usage = Usage::first_seen(&socket, Direction::Outbound, &clock);
        for number in 0..60 {
            let (sent, received, lag_ms) = census(number);
            for (payload, segments) in [(&mut socket.sent, sent), (&mut socket.received, received)] {
                payload.bytes = payload.bytes.wrapping_add(segments.iter().sum());
                payload.segments += u32::try_from(segments.len()).unwrap();
            }
            socket.silent_ms = lag_ms;
            usage = usage.update(&socket, Direction::Outbound, &clock);
        }
        usage.unused < 0.5
    }

    #[test]
    fn requests_are_use_however_small_if_they_are_many_or_draw_an_answer() {
        assert!(is_used(|_| (&[300], &[], 0)));
        assert!(is_used(|_| (&[10; 25], &[10; 25], 0)));
        assert!(is_used(|_| (&[49], &[750], 5)));
        assert!(is_used(|_| (&[20], &[1448, 1448, 600], 5)));
        assert!(is_used(|census| (&[49], &[750], if census % 20 == 0 { 20_000 } else { 5 })));
    }

    #[test]
    fn pings_and_broadcasts_are_no_use_alone_or_together() {
        assert!(!is_used(|_| (&[64; 15], &[64; 15], 0)));
        assert!(!is_used(|census| (if census % 2 == 0 { &[64; 25] } else { &[] }, &[], 0)));
        assert!(!is_used(|_| (&[], &[900], 0)));
        assert!(!is_used(|_| (&[14], &[7, 900], 0)));
        assert!(!is_used(|census| (&[14], &[900], if census % 3 == 2 { 5 } else { 20_000 })));
    }
}
