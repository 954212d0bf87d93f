//! Tells small requests from pings by their timing. A timer sends pings, so they are regular, and use is not.

use serde::{Deserialize, Serialize};

use crate::{
    growth::{Clock, Windows},
    observation::{Payload, Socket, Speaker},
};

/// Two gaps between sends are the same period if neither is longer than this many times the other.
const SAME_PERIOD: f32 = 1.1;
/// Some libraries add jitter to their pings, but never this much.
const JITTER: f32 = 2.5;
/// A pong is as long as its ping, give or take this many bytes.
const ECHO_BYTES: u32 = 8;
/// A command names a key, so it is longer than its `OK` by more than this many bytes.
const COMMAND_BYTES: u32 = 16;
/// An irregular send counts for two regular ones, since about half of all random gaps look regular.
const IRREGULAR: i8 = -2;
/// The lowest and the highest score. From the highest, one stall of the peer does not turn pings into requests. From
/// the lowest, three regular pings show that the requests have ended.
const SCORES: (i8, i8) = (-3, 6);

/// The timing of one outbound socket's small sends.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Rhythm {
    /// Since the last send, as of the last census.
    since_send: Windows,
    /// The last two gaps between sends, the newer first. Zero where there has been none.
    gaps: [Windows; 2],
    /// Below zero, the sends are requests.
    score: i8,
    /// Whether the last gap repeated one of the two before. Both ends may ping, and then two periods alternate.
    is_periodic: bool,
    /// At the last census, something that it had sent had drawn no answer yet.
    pub is_owed: bool,
    /// An answer has come late since the last send.
    had_late_answer: bool,
}

impl Rhythm {
    /// Starts afresh from the socket's last send.
    pub fn new(socket: &Socket, clock: &Clock) -> Self {
        Self { since_send: clock.windows_in(socket.silent_ms), ..Self::default() }
    }

    pub fn is_periodic(&self) -> bool {
        self.is_periodic
    }

    /// Takes in what has passed since the last census, and says whether it has sent requests.
    /// `is_prompt` tells whether the last data came right after the last send.
    pub fn has_requests(
        &mut self,
        socket: &Socket,
        [sent, received]: [Payload; 2],
        is_prompt: bool,
        clock: &Clock,
    ) -> bool {
        let was_owed = self.is_owed;
        let asked = sent.segments.saturating_add(was_owed.into());
        let size = |payload: Payload| payload.bytes.checked_div(payload.segments);
        let sizes = size(sent).zip(size(received));
        // The last word is ours also after we have answered the server's ping, but a pong echoes its ping.
        let has_asked_again = sizes.is_some_and(|(sent, received)| sent.abs_diff(received) > ECHO_BYTES);
        self.is_owed = match socket.last_word {
            Some(Speaker::Peer) => false,
            Some(Speaker::Us) if has_asked_again => true,
            _ => asked > received.segments,
        };
        self.had_late_answer |= (1..=asked).contains(&received.segments) && (was_owed || !is_prompt);
        self.since_send += clock.step();
        if sent.segments == 0 {
            return false;
        }
        let silent = clock.windows_in(socket.silent_ms);
        let gap = (std::mem::replace(&mut self.since_send, silent) - silent).max(f32::MIN_POSITIVE)
            / sent.segments as f32;
        let [last, before] = self.gaps;
        self.gaps = [gap, last];
        let is_within = |factor: f32, other: Windows| gap < other * factor && other < gap * factor;
        self.is_periodic = is_within(SAME_PERIOD, last) || is_within(SAME_PERIOD, before);

        let is_command = sizes.is_some_and(|(sent, answer)| sent.saturating_sub(answer) > COMMAND_BYTES);
        // A ping is answered at once. A blocking command waits for its answer, and may time out like clockwork.
        let is_slow = std::mem::take(&mut self.had_late_answer);
        let is_blocking = is_command && is_slow;
        if before == 0.0 {
            return is_blocking || is_command && !self.is_periodic;
        }
        let is_jittered = !is_command && !is_slow && is_within(JITTER, f32::midpoint(last, before));
        let is_ping = !is_blocking && (self.is_periodic || is_jittered);
        self.score = (self.score + if is_ping { 1 } else { IRREGULAR }).clamp(SCORES.0, SCORES.1);
        self.score < 0
    }
}
