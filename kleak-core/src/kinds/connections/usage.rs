//! What is remembered of one socket, to tell whether the application uses it.

use serde::{Deserialize, Serialize};

use super::traffic::{Activity, Traffic};
use crate::{
    growth::{Clock, HORIZON, UNUSED_AFTER, Windows},
    observation::{Direction, Socket, Speaker},
};

/// The handshakes and the first request are over by this age, even on a busy machine.
const SETUP: Windows = 0.125;
/// Data that nothing has read for this long is a backlog, and not a response on its way to the application.
const BACKLOG_AFTER: Windows = 0.125;

/// Kept for every socket in the sample, so it is small.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub struct Usage {
    pub inode: u32,
    pub pid: u32,
    /// How many sockets this sampled one stands for.
    pub weight: u32,
    /// Outbound: since it last made a request. Receiving alone is no use, for a forgotten subscriber gets the same
    /// broadcasts. Inbound: since any data passed, or since it ended if that was later.
    pub unused: Windows,
    /// Since one side was seen to have ended it. Zero before.
    pub ended: Windows,
    /// Absent where the counts of the previous census are not known.
    pub traffic: Option<Traffic>,
    /// Who sent the last payload. The kernel may lose track of that later, so the last known value is kept.
    pub last_word: Option<Speaker>,
    /// What the client sent last was its first message, or more than a ping.
    pub has_request: bool,
    /// Whether it has carried a request since the one that it was opened for. `None` while it is too young to tell.
    pub is_reused: Option<bool>,
    /// The backlog at the last census.
    pub backlog: u32,
    /// The process that holds it has been seen to dial its destination, did not only inherit it, and is no orphan.
    pub is_own: bool,
    /// See [`super::stranding`].
    pub is_stranded: bool,
    /// The application has come back to a backlog on it, so it reads slowly and has not forgotten it.
    pub reads_late: bool,
    /// All of its data has been read and its FIN has not, so the next read can only return the EOF.
    pub awaits_eof: bool,
    /// A read has certainly returned the EOF.
    pub has_read_eof: bool,
}

impl Usage {
    pub fn first_seen(socket: &Socket, direction: Direction, clock: &Clock) -> Self {
        let quiet_ms = if direction == Direction::Outbound { socket.silent_ms } else { socket.idle_ms };
        let unused = clock.windows_in(quiet_ms);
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
            traffic: Some(Traffic::new(socket, clock)),
            last_word: socket.last_word,
            has_request: true,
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

    /// Brings it up to the next census, and tells what has passed on the socket meanwhile.
    pub fn update(mut self, socket: &Socket, direction: Direction, clock: &Clock) -> (Self, Activity) {
        let later = |time: Windows| (time + clock.step()).min(2.0 * HORIZON);
        let idle = clock.windows_in(socket.idle_ms);
        let activity = self.traffic.as_mut().map(|traffic| traffic.update(socket, direction, clock));
        // Without the earlier counts, a socket stays in use if it was in use and has just sent.
        let activity = activity.unwrap_or_else(|| {
            self.traffic = Some(Traffic::new(socket, clock));
            let has_requests =
                self.unused < UNUSED_AFTER && clock.windows_in(socket.silent_ms) < clock.step();
            Activity { has_requests, ..Activity::default() }
        });
        let has_requests = activity.has_requests;
        let is_unchanged = activity.sent.segments == 0 && activity.received.segments == 0;
        self.last_word = socket.last_word.or(self.last_word.filter(|_| is_unchanged));
        let (from_client, from_server) = if direction == Direction::Outbound {
            (activity.sent, socket.received)
        } else {
            (activity.received, socket.sent)
        };
        if from_client.segments > 0 {
            self.has_request = has_requests || from_server.segments == 0;
        }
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
        let was_read = if is_quiet { socket.unread != self.backlog } else { socket.unread == 0 };
        self.reads_late |= self.backlog != 0 && was_read;
        self.backlog = backlog(socket, clock);
        self.has_read_eof |=
            socket.fin_consumed && (self.awaits_eof && is_quiet || socket.received.segments == 0);
        self.awaits_eof = socket.unread == 0 && !socket.fin_consumed;
        (self, activity)
    }
}

/// The unread bytes, if they have waited for long enough to be a backlog.
fn backlog(socket: &Socket, clock: &Clock) -> u32 {
    if clock.windows_in(socket.idle_ms) >= BACKLOG_AFTER { socket.unread } else { 0 }
}

#[cfg(test)]
mod tests {
    use std::{net::SocketAddr, time::Duration};

    use super::*;
    use crate::observation::{Payload, SocketState};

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
            socket.silent_ms = if sent.is_empty() { socket.silent_ms + 30_000 } else { 25_000 };
            socket.idle_ms = if sent.is_empty() { 0 } else { socket.silent_ms - lag_ms };
            usage = usage.update(&socket, Direction::Outbound, &clock).0;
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
    fn an_answer_of_any_size_is_use() {
        assert!(is_used(|_| (&[40], &[65_536; 3], 5)));
        assert!(is_used(|_| (&[40], &[1448; 256], 5)));
    }

    #[test]
    fn commands_as_small_as_pings_are_use_if_they_come_at_uneven_times() {
        let is_due = |census: u32| [0, 1, 4, 11, 13].contains(&(census % 16));
        assert!(is_used(|census| if is_due(census) { (&[40], &[5], 0) } else { (&[], &[], 0) }));
        assert!(!is_used(|census| if census % 4 == 0 { (&[40], &[5], 0) } else { (&[], &[], 0) }));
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
