//! Sockets that pile up: what `abandoned`, `close_wait`, `dead_fd` and `half_closed` have in common.
//!
//! A leaked socket changes state as it ages, so a pile is found over all states together. The rule of
//! the state that most of it is in opens the finding, and keeps it whatever becomes of the sockets.

mod growth;
mod level;

use std::time::Duration;

use super::{
    subject::Subject,
    trend::{MIN_GROWTH, QUIET, SLOTS, Slots},
    verdict::{self, Basis, Pace, Verdict},
};
use crate::{
    history::{StateCounts, Stays, Windows, millis, nearest},
    naming::Destination,
    snapshot::{Socket, SocketState},
};

/// The states in which a held socket can be a leak. Connects that hang are `unanswered`.
const STATES: [SocketState; 4] =
    [SocketState::Established, SocketState::CloseWait, SocketState::FinWait, SocketState::Dead];

/// Sockets that should have left and have not.
#[derive(Clone, Debug)]
pub struct Pile {
    /// The state that most of them are in.
    pub state: SocketState,
    /// For `*`: the destinations that are left out, being judged on their own.
    pub named: Vec<Destination>,
    sign: Sign,
    /// The scale at which they grow.
    scale: Windows,
    /// The inodes of a few of them, sorted. The pile is there as long as most of these are.
    witnesses: Vec<u32>,
    /// The scale at which the witnesses were chosen. Infinite for the oldest of one look, which stay for good.
    witnessed_scale: Windows,
    /// When it last grew or, failing that, was first seen.
    grew: Duration,
}

/// What gave a pile away, and thereby which sockets belong to it.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Sign {
    /// Sockets born since `born` (in milliseconds since boot) keep passing the age `stay`, and none leave after it.
    Kept { stay: Windows, born: u64 },
    /// The count of the sockets that one side has ended keeps rising, or is high.
    Ended,
    /// The count keeps rising, and the sockets' ages are not known.
    Count,
    /// One look found many stale sockets, last used one after the other.
    OneLook,
}

fn is_ended(socket: &Socket) -> bool {
    matches!(socket.state, SocketState::CloseWait | SocketState::FinWait | SocketState::Dead)
}

/// The state of [`STATES`] with the highest score; of equals, the later in a socket's life.
fn commonest(score: impl Fn(SocketState) -> u32) -> SocketState {
    STATES.into_iter().max_by_key(|state| score(*state)).unwrap_or(SocketState::Established)
}

/// The pile behind the finding of the rule for `state`: the `open` one while it lasts, or a new one.
pub fn find(subject: &Subject, open: Option<&Basis>, state: SocketState) -> Option<Pile> {
    let found =
        || subject.pile.get_or_init(|| growth::find(subject).or_else(|| level::find(subject))).as_ref();
    match open {
        Some(Basis::Pile(pile)) => pile.lasting(subject, found()),
        _ => found().filter(|pile| pile.state == state).cloned(),
    }
}

impl Pile {
    fn new<'a>(
        subject: &Subject,
        sign: Sign,
        scale: Windows,
        witnesses: impl Iterator<Item = &'a Socket>,
    ) -> Self {
        let mut witnesses: Vec<u32> = witnesses.map(|socket| socket.inode).collect();
        witnesses.sort_unstable();
        witnesses.dedup();
        let state = SocketState::Established;
        let witnessed_scale = if sign == Sign::OneLook { f32::INFINITY } else { scale };
        Self { state, named: Vec::new(), sign, scale, witnesses, witnessed_scale, grew: subject.clock.now }
    }

    /// Whether one look found it, with no history to confirm it since.
    pub fn is_from_one_look(&self) -> bool {
        self.sign == Sign::OneLook
    }

    /// The sockets that make it up.
    pub fn sockets<'a>(&'a self, subject: &'a Subject) -> impl Iterator<Item = &'a Socket> + Clone {
        let ages = match self.sign {
            Sign::Kept { stay, born } => {
                subject.clock.millis(stay)..=millis(subject.clock.now).saturating_sub(born)
            }
            _ => 0..=u64::MAX,
        };
        subject.sockets_except(&self.named).filter(move |socket| match self.sign {
            Sign::Ended => is_ended(socket),
            Sign::OneLook => socket.state != SocketState::SynSent && subject.is_stale(socket),
            Sign::Kept { .. } | Sign::Count => {
                socket.state != SocketState::SynSent && ages.contains(&socket.age_ms)
            }
        })
    }

    /// This pile, brought up to date, unless it has gone or has long stopped growing.
    fn lasting(&self, subject: &Subject, found: Option<&Self>) -> Option<Self> {
        let held =
            subject.sockets().filter(|socket| self.witnesses.binary_search(&socket.inode).is_ok()).count();
        let mut pile = self.clone();
        let mut stands = held * 2 > self.witnesses.len();
        if let Some(found) = found {
            // History now tells more than one look or a level did.
            if matches!(self.sign, Sign::OneLook | Sign::Ended) {
                (pile.sign, pile.scale) = (found.sign, found.scale);
            }
            // The first few are no longer typical of a pile that has grown for much longer.
            let outgrown = found.scale > self.witnessed_scale && held == self.witnesses.len();
            if outgrown || (found.sign == Sign::Ended && pile.sign == Sign::Ended) {
                (pile.witnesses, pile.witnessed_scale, stands) = (found.witnesses.clone(), found.scale, true);
            }
        }
        // Many ended sockets are a finding even if they are not the same ones all the time.
        if !(stands || (self.sign == Sign::Ended && level::lasts(subject, self))) {
            return None;
        }
        pile.grew = pile.last_growth(subject).unwrap_or(self.grew);
        // At a large scale, ages go on showing a trend for a while after it has stopped.
        let rising = found.is_some_and(|found| {
            !matches!(found.sign, Sign::Kept { .. }) || subject.track.floor.risen_within(QUIET) >= MIN_GROWTH
        });
        if subject.clock.since(pile.grew) >= QUIET && !rising && !level::lasts(subject, self) {
            return None;
        }
        let states: StateCounts = pile.sockets(subject).collect();
        pile.state = commonest(|state| states[state]);
        Some(pile)
    }

    /// When it grew, if a socket has proved to be a part of it since the previous census.
    fn last_growth(&self, subject: &Subject) -> Option<Duration> {
        let (clock, stays) = (subject.clock, &subject.track.stays);
        // Younger sockets than this may yet leave.
        let tier = (0..Stays::AGES.len()).find(|tier| stays.left(*tier, 4.0 * Stays::AGES[*tier]) < 0.5)?;
        let stay = clock.millis(Stays::AGES[tier]);
        let ages = stay..=stay + millis(clock.elapsed);
        let joined = subject.sockets_except(&self.named).any(|socket| ages.contains(&socket.age_ms));
        // That is when the socket was born, unless the next would then be too late to prove itself.
        joined.then(|| clock.now.saturating_sub(clock.duration(Stays::AGES[tier].min(QUIET / 4.0))))
    }

    /// Sockets per window, lately.
    fn rate(&self, subject: &Subject) -> f32 {
        let stay = match self.sign {
            Sign::Kept { stay, .. } if stay < self.scale => stay,
            Sign::OneLook => subject.clock.windows(subject.clock.stale_after),
            Sign::Ended if subject.track.floor.known() < 1.0 => 0.0,
            Sign::Ended => return Slots::of(&subject.track.ended_floor, self.scale).rate(0) / self.scale,
            Sign::Kept { .. } | Sign::Count => {
                return Slots::of(&subject.track.floor, self.scale).rate(0) / self.scale;
            }
        };
        let first = (nearest((stay / self.scale * 8.0).ceil()) as usize).min(SLOTS / 2 + 2);
        growth::births(subject, self.sockets(subject), self.scale).rate(first) / self.scale
    }

    /// Completes `statement`, a rule's words and evidence about the sockets, with their growth.
    pub fn verdict(self, subject: &Subject, statement: Verdict) -> Verdict {
        let states = subject.sockets_except(&self.named).collect();
        let mut verdict = statement.about(subject, self.sockets(subject)).with_states(states);
        verdict.note(
            "stale",
            subject.sockets_except(&self.named).filter(|socket| subject.is_stale(socket)).count(),
        );
        let oldest = self.sockets(subject).map(|socket| socket.age().as_secs()).max();
        verdict.note("oldest_seconds", oldest.unwrap_or(0));
        let per_second = self.rate(subject) / subject.clock.seconds(1.0);
        if per_second > 0.0 {
            verdict.summary = format!("{}, growing by {}", verdict.summary, verdict::rate(per_second));
            verdict.note("growth_per_hour", verdict::rounded(per_second * 3600.0));
            verdict.pace = Some(Pace::PerSecond(per_second));
        }
        if self.is_from_one_look() {
            verdict.summary += " (from one look, which cannot tell a leak from many quiet connections)";
            verdict.note("one_look", true);
        }
        verdict.basis = Basis::Pile(self);
        verdict
    }

    /// How many sockets are in `state`, and words for the rest of the pile once it has moved on.
    pub fn count_in(&self, subject: &Subject, state: SocketState) -> (u32, String) {
        let states: StateCounts = subject.sockets_except(&self.named).collect();
        if self.state == state {
            return (states[state], String::new());
        }
        let ended = if state == SocketState::Established { states.total() } else { states.ended() };
        (ended, format!(" (most are now {})", self.state.as_str()))
    }
}
