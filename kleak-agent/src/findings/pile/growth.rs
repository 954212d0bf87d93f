//! Finds a pile by its growth: sockets keep arriving, and the old ones never leave.

use super::{Pile, STATES, Sign, commonest, is_ended};
use crate::{
    findings::{
        subject::Subject,
        trend::{self, MIN_GROWTH, QUIET, RECENT, SCALES, SLOTS, Slots},
    },
    history::{StateCounts, Stays, Windows, millis, nearest},
    snapshot::{Socket, SocketState},
};

/// A server filling up looks like a leak until its longest stays have ended, so inbound connections
/// that are still established are judged from this scale on: after seven windows.
const INBOUND_SCALE: Windows = 4.0;
/// "Never leave" allows one departure for this many sockets that stay.
const STAYING: f32 = 25.0;
/// The Kubernetes client for Python holds up to this many ended connections until they are collected,
/// however long that takes.
const UNCOLLECTED: u32 = 37;
/// The scale at which one socket an hour shows, at the default window.
const VERY_SLOW: Windows = 100.0;
/// A scale is looked at this often per scale. Its slots move no faster.
const LOOKS: f64 = 32.0;

pub fn find(subject: &Subject) -> Option<Pile> {
    let floor = &subject.track.floor;
    if floor.count() < MIN_GROWTH {
        return None;
    }
    let fresh = subject.acquitted.map_or(f32::INFINITY, |at| subject.clock.since(at));
    let due =
        SCALES.into_iter().take_while(|scale| 1.75 * scale <= fresh).filter(|scale| is_due(subject, *scale));
    due.filter(|scale| floor.risen_within(2.0 * scale) >= MIN_GROWTH / 2).find_map(|scale| {
        let pile =
            kept(subject, scale).or_else(|| ended(subject, scale)).or_else(|| counted(subject, scale))?;
        let innocent = subject.is_inbound()
            && pile.state == SocketState::Established
            && (scale < INBOUND_SCALE || subject.clients_scale_out(scale));
        let pile = if innocent { ended(subject, scale)? } else { pile };
        (!may_be_garbage(subject, &pile)).then_some(pile)
    })
}

/// Whether a few ended outbound connections may only be waiting for a garbage collector.
///
/// A very slow pile cannot wait until it is larger than that, and is excused only if it has been released before.
fn may_be_garbage(subject: &Subject, pile: &Pile) -> bool {
    let track = subject.track;
    let was_released = || track.ended_floor.deepest_fall_ever() >= MIN_GROWTH;
    pile.state != SocketState::Established
        && !subject.is_inbound()
        && track.tally.sockets.ended() <= UNCOLLECTED
        && (pile.scale < VERY_SLOW || was_released())
}

fn is_due(subject: &Subject, scale: Windows) -> bool {
    let period = f64::from(subject.clock.seconds(scale)) / LOOKS;
    subject.clock.now.as_secs_f64() % period < subject.clock.elapsed.as_secs_f64()
}

/// When `sockets` were born.
pub fn births<'a>(subject: &Subject, sockets: impl Iterator<Item = &'a Socket>, scale: Windows) -> Slots {
    let per_ms = 1.0 / subject.clock.millis(scale) as f32;
    let mut slots = Slots::default();
    sockets.for_each(|socket| slots.add(socket.age_ms as f32 * per_ms, 1));
    slots
}

/// One socket from each slot of age, so that a pool opened in a burst supplies few.
fn witnesses<'a>(
    subject: &Subject,
    sockets: impl Iterator<Item = &'a Socket>,
    scale: Windows,
) -> Vec<&'a Socket> {
    let slot_ms = subject.clock.millis(scale / 8.0).max(1);
    let mut chosen = [None; SLOTS + 1];
    for socket in sockets {
        chosen[usize::try_from(socket.age_ms / slot_ms).unwrap_or(SLOTS).min(SLOTS)] = Some(socket);
    }
    chosen.into_iter().flatten().collect()
}

/// Reads growth from the ages of the sockets, which short-lived traffic does not blur.
fn kept(subject: &Subject, scale: Windows) -> Option<Pile> {
    let track = subject.track;
    // A new agent lacks history, but the idle times of the sockets that it found reach further back.
    let needed = if scale == SCALES[0] && track.tally.inexact > 0 { scale } else { 1.75 * scale };
    if track.floor.known() + subject.clock.step() < needed {
        return None;
    }
    let mut tiers =
        (0..Stays::AGES.len()).filter(|tier| (scale / 10.0..=1.25 * scale).contains(&Stays::AGES[*tier]));
    tiers.find_map(|tier| {
        let stay = Stays::AGES[tier];
        let left = track.stays.left(tier, 1.75 * scale - stay);
        let reached = track.stays.reached(tier);
        (reached >= MIN_GROWTH / 2 && left * STAYING <= reached as f32)
            .then(|| kept_past(subject, scale, stay, left))?
    })
}

/// `left` is how many sockets older than `stay` have left during the growth.
fn kept_past(subject: &Subject, scale: Windows, stay: Windows, left: f32) -> Option<Pile> {
    let (clock, floor) = (subject.clock, &subject.track.floor);
    let ages = clock.millis(stay)..clock.millis(2.0 * scale);
    let is_kept = |socket: &Socket| ages.contains(&socket.age_ms) && socket.state != SocketState::SynSent;
    let enough = if stay > 0.7 * scale { MIN_GROWTH / 2 } else { MIN_GROWTH };
    let named = subject.named(enough, is_kept);
    let sockets = subject.sockets_except(&named).filter(|socket| socket.state != SocketState::SynSent);
    let born = births(subject, sockets.clone(), scale);
    let first = nearest((stay / scale * 8.0).ceil()) as usize;
    let risen = Slots::of(floor, scale);

    let (grows, rate) = if first <= RECENT + 1 {
        (born.is_trend(first) && count_follows(subject, scale, &risen, born.rate(first)), born.rate(first))
    } else {
        // What comes and goes lifts the newest part of the floor by as much as it swings.
        let is_calm = floor.deepest_fall(2.0 * scale) * 2 <= risen.without_burst(0);
        (
            risen.is_trend(0) && is_calm && risen.is_even() && beginning_stays(&born, &risen, first),
            risen.rate(0),
        )
    };
    // Over a long time, a few steps up come about in healthy ways too.
    let gradual = scale == SCALES[0] || born.is_gradual(first.min(RECENT));
    let arriving = born.sum(0..RECENT).min(risen.sum(0..RECENT)) as f32 * 8.0 >= rate
        && sockets.clone().any(|socket| socket.age_ms < clock.millis(QUIET));
    // A pool that was opened meanwhile must not make the departures look few.
    let staying = (born.sum(first..SLOTS) as f32).min(rate * (SLOTS - first) as f32 / 8.0);
    if !(grows && gradual && arriving && rate * 2.0 >= MIN_GROWTH as f32 && left * STAYING <= staying) {
        return None;
    }

    let state = leaked_state(subject, sockets.clone(), scale, rate);
    let sign = Sign::Kept { stay, born: millis(clock.now).saturating_sub(ages.end) };
    let witnesses = witnesses(subject, sockets.filter(|socket| is_kept(socket)), scale);
    let pile = Pile::new(subject, sign, scale, witnesses.into_iter());
    Some(Pile { state, named, ..pile })
}

/// The state that most of a leak of `rate` sockets per scale is in.
///
/// Neither a pool nor short-lived traffic may outvote the leak, so they count no more than it supplies.
fn leaked_state<'a>(
    subject: &Subject,
    sockets: impl Iterator<Item = &'a Socket>,
    scale: Windows,
    rate: f32,
) -> SocketState {
    let per_ms = 1.0 / subject.clock.millis(scale) as f32;
    let mut by_state = [Slots::default(); SocketState::ALL.len()];
    sockets.for_each(|socket| by_state[socket.state as usize].add(socket.age_ms as f32 * per_ms, 1));
    let most_young = nearest(0.75 * rate * RECENT as f32 / 8.0);
    commonest(|state| {
        let born = &by_state[state as usize];
        born.sum(RECENT..SLOTS).min(born.without_burst(RECENT) * 2 + 1) + born.sum(0..RECENT).min(most_young)
    })
}

/// Whether what the count rose by in the slots from `first` on is still there, but for one burst.
///
/// This is all that ages can add when healthy sockets stay long enough to hide the leak's younger ones.
fn beginning_stays(born: &Slots, risen: &Slots, first: usize) -> bool {
    let gone = || (first..SLOTS).map(|slot| risen.0[slot].saturating_sub(born.0[slot]));
    let old = born.sum(first..SLOTS);
    let several = born.0[first..].iter().filter(|count| **count > 0).count() >= 2;
    several && old >= MIN_GROWTH / 2 && (gone().sum::<u32>() - gone().max().unwrap_or(0)) * 8 <= old
}

/// Whether the count has risen at half the `rate` of the kept sockets, or they only took the place of others.
fn count_follows(subject: &Subject, scale: Windows, risen: &Slots, rate: f32) -> bool {
    let watched = (subject.track.floor.known() / scale).min(1.75);
    // Without the whole history, one step must not pass for the trend that older sockets suggest.
    let spread = watched >= 1.7 || risen.without_burst(0) as f32 >= rate / 4.0;
    risen.sum(0..SLOTS) as f32 >= rate * watched / 2.0 && spread
}

/// Finds connections of any age that end and are not closed, among others that come and go.
fn ended(subject: &Subject, scale: Windows) -> Option<Pile> {
    let track = subject.track;
    if !trend::grows_steadily(&track.ended_floor, scale) {
        return None;
    }
    // A pool whose connections end one by one does not grow.
    let grown = track.ended_floor.risen_within(2.0 * scale);
    let beyond_a_burst = |floor| Slots::of(floor, scale).without_burst(0);
    if beyond_a_burst(&track.floor) * 2 < beyond_a_burst(&track.ended_floor) {
        return None;
    }
    let named = subject.named(MIN_GROWTH / 2, is_ended);
    let sockets = subject.sockets_except(&named).filter(|socket| is_ended(socket));
    let states: StateCounts = sockets.clone().collect();
    if states.total() < MIN_GROWTH.max(grown / 2) {
        return None;
    }
    let pile = Pile::new(subject, Sign::Ended, scale, super::level::witnesses(subject, sockets).into_iter());
    Some(Pile { state: commonest(|state| states[state]), named, ..pile })
}

/// Finds growth from the count alone, when the kernel had no room for the new sockets' records.
fn counted(subject: &Subject, scale: Windows) -> Option<Pile> {
    let track = subject.track;
    if subject.is_spread() || track.tally.inexact < MIN_GROWTH {
        return None;
    }
    if !trend::grows_steadily(&track.floor, scale) {
        return None;
    }
    let watched = subject.clock.millis(track.floor.known() - 0.25);
    let ageless = subject.sockets().filter(|socket| !socket.age_is_exact && socket.age_ms < watched);
    let states: StateCounts = ageless.clone().collect();
    let grown = STATES.iter().map(|state| states[*state]).sum::<u32>();
    if grown * 2 < track.floor.risen_within(2.0 * scale) {
        return None;
    }
    let witnesses = ageless.step_by((states.total() as usize / SLOTS).max(1));
    Some(Pile {
        state: commonest(|state| states[state]),
        ..Pile::new(subject, Sign::Count, scale, witnesses)
    })
}
