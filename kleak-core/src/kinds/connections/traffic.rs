//! Tells a socket's requests from its pings, by the kernel's counts of bytes and segments.

use serde::{Deserialize, Serialize};

use super::rhythm::Rhythm;
use crate::{
    growth::{Clock, Windows},
    observation::{Direction, Payload, Socket},
};

/// A ping of HTTP/2, SPDY, a websocket, MQTT or Redis fits in this many bytes, inside TLS too. A request with headers does not.
const PING_BYTES: u32 = 64;
/// Pings come no faster than this in a window: one in two seconds by default. Faster, small segments are requests too.
const PINGS_PER_WINDOW: f32 = 300.0;
/// How many segments a socket may run ahead of that pace, since pings and their answers bunch up.
const PING_SLACK: f32 = 30.0;
/// An answer follows its request within this long: 6 seconds by default.
const ANSWER_WITHIN: Windows = 0.01;
/// Every network carries this many bytes in a segment. So an answer takes at most one segment for each, and one more.
const FULL_SEGMENT: u32 = 1200;
/// How many answers in a row outweigh any amount of data that came unasked.
const MAX_UNASKED: u8 = 3;

/// The counts of one socket at the last census, and what has been learned from the earlier ones.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Traffic {
    sent: Payload,
    received: Payload,
    /// How many segments it is ahead of the pace of pings.
    excess: u8,
    /// Goes up for unsolicited data and down for an answer. Answers count only at 0.
    unasked: u8,
    /// The last large data was an answer, so more segments that are full are the rest of it.
    is_answering: bool,
    rhythm: Rhythm,
}

/// What has passed on a socket since the last census.
#[derive(Clone, Copy, Debug, Default)]
pub struct Activity {
    pub sent: Payload,
    pub received: Payload,
    /// The client has sent more than pings.
    pub has_requests: bool,
}

impl Activity {
    /// The bytes that went from the server to the client, unless they were only pings or pongs.
    pub fn served(&self, direction: Direction) -> u32 {
        let payload = if direction == Direction::Outbound { self.received } else { self.sent };
        if exceeds_pings(payload) { payload.bytes } else { 0 }
    }
}

impl Traffic {
    pub fn new(socket: &Socket, clock: &Clock) -> Self {
        Self {
            sent: socket.sent,
            received: socket.received,
            rhythm: Rhythm::new(socket, clock),
            ..Self::default()
        }
    }

    /// Takes in the next census.
    pub fn update(&mut self, socket: &Socket, direction: Direction, clock: &Clock) -> Activity {
        let sent = since(std::mem::replace(&mut self.sent, socket.sent), socket.sent);
        let received = since(std::mem::replace(&mut self.received, socket.received), socket.received);
        let requests = if direction == Direction::Outbound { sent } else { received };
        let mut has_requests = self.outruns_pings(requests, clock) || exceeds_pings(requests);
        if direction == Direction::Outbound && has_requests {
            self.rhythm = Rhythm::new(socket, clock);
        }
        if direction == Direction::Outbound {
            let is_prompt =
                clock.windows_in(socket.silent_ms.saturating_sub(socket.idle_ms)) <= ANSWER_WITHIN;
            let asked = sent.segments.saturating_add(self.rhythm.is_owed.into());
            has_requests =
                has_requests || self.rhythm.has_requests(socket, [sent, received], is_prompt, clock);
            // Data that follows a regular ping late is more likely a broadcast than its answer.
            has_requests |= self.is_answered(asked, received, is_prompt || !self.rhythm.is_periodic());
        }
        Activity { sent, received, has_requests }
    }

    fn outruns_pings(&mut self, requests: Payload, clock: &Clock) -> bool {
        let excess = f32::from(self.excess) + requests.segments as f32 - PINGS_PER_WINDOW * clock.step();
        #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "it is clamped")]
        let kept = excess.clamp(0.0, PING_SLACK) as u8;
        self.excess = kept;
        excess > PING_SLACK
    }

    /// Whether the segments with which it has `asked` drew more than pongs.
    ///
    /// A prepared statement or a cache lookup is no larger than a ping, but its answer is. A subscriber that pings
    /// also gets large messages, but more of them than it asked for, and at other times.
    fn is_answered(&mut self, asked: u32, received: Payload, is_timely: bool) -> bool {
        let full_segments = received.bytes / FULL_SEGMENT;
        if !exceeds_pings(received) || self.is_answering && asked == 0 && received.segments <= full_segments {
            return false;
        }
        let is_asked_for = asked > 0 && is_timely && received.segments <= asked.saturating_add(full_segments);
        self.is_answering = is_asked_for && self.unasked == 0;
        self.unasked =
            if is_asked_for { self.unasked.saturating_sub(1) } else { (self.unasked + 1).min(MAX_UNASKED) };
        self.is_answering
    }
}

/// The kernel's counts wrap.
fn since(before: Payload, now: Payload) -> Payload {
    Payload {
        bytes: now.bytes.wrapping_sub(before.bytes),
        segments: now.segments.wrapping_sub(before.segments),
    }
}

pub fn exceeds_pings(payload: Payload) -> bool {
    payload.bytes > payload.segments.saturating_mul(PING_BYTES)
}
