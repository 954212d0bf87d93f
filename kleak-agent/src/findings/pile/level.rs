//! Finds a pile without history: by its size, or by the idle times of its sockets.

use super::{Pile, Sign, commonest, is_ended};
use crate::{
    findings::{subject::Subject, trend::SLOTS},
    history::StateCounts,
    snapshot::{Socket, SocketState},
};

/// This many stale sockets are a pile. Healthy pools keep up to 50 that the peer has closed.
const MANY: u32 = 100;
/// For `*`: a destination with this many is a pool or a leak of its own.
const OWN: u32 = MANY / 4;
/// One look sorts idle times into this many equal parts, to see whether they are evenly spread.
const PARTS: usize = 5;
/// Even parts differ by less than this factor. Twenty sockets a part at random times seldom differ more.
const EVEN: usize = 3;
/// One look's finding clears when half of this many of its oldest sockets have left.
const OLDEST: usize = 6;

pub fn find(subject: &Subject) -> Option<Pile> {
    if subject.track.tally.stale.total() < MANY {
        return None;
    }
    let first_look = subject.clock.elapsed.is_zero() && !subject.is_inbound();
    let (ended, spread) = (many_ended(subject), first_look.then(|| evenly_spread(subject)).flatten());
    match (ended, spread) {
        // Most of one leak is still established, and its oldest sockets have ended.
        (Some(_), Some(spread)) if spread.state == SocketState::Established => Some(spread),
        (ended, spread) => ended.or(spread),
    }
}

/// Whether enough ended sockets are left for an open finding to stand without growth.
pub fn lasts(subject: &Subject, pile: &Pile) -> bool {
    let stale =
        subject.sockets_except(&pile.named).filter(|socket| is_ended(socket) && subject.is_stale(socket));
    stale.count() >= (MANY * 3 / 4) as usize
}

/// Some of `sockets`, stale ones if there are any, since the others may be about to be closed.
pub fn witnesses<'a>(
    subject: &Subject,
    sockets: impl Iterator<Item = &'a Socket> + Clone,
) -> Vec<&'a Socket> {
    let any_stale = sockets.clone().any(|socket| subject.is_stale(socket));
    let suitable = sockets.filter(|socket| !any_stale || subject.is_stale(socket));
    let count = suitable.clone().count();
    suitable.step_by(count.div_ceil(SLOTS).max(1)).collect()
}

fn many_ended(subject: &Subject) -> Option<Pile> {
    if subject.track.tally.stale.ended() < MANY {
        return None;
    }
    let suspect = |socket: &Socket| is_ended(socket) && subject.is_stale(socket);
    let named = subject.named(OWN, suspect);
    let sockets = subject.sockets_except(&named).filter(|socket| suspect(socket));
    let states: StateCounts = sockets.clone().collect();
    let pile = Pile::new(subject, Sign::Ended, 1.0, witnesses(subject, sockets).into_iter());
    (states.total() >= MANY).then(|| Pile { state: commonest(|state| states[state]), named, ..pile })
}

/// Finds stale sockets that fell silent one after the other, for a window or more.
fn evenly_spread(subject: &Subject) -> Option<Pile> {
    let suspect = |socket: &Socket| socket.state != SocketState::SynSent && subject.is_stale(socket);
    let named = subject.named(OWN, suspect);
    let mut sockets: Vec<&Socket> = subject.sockets_except(&named).filter(|socket| suspect(socket)).collect();
    if sockets.len() < MANY as usize {
        return None;
    }
    sockets.sort_unstable_by_key(|socket| socket.idle_ms);

    // A pool may lie beside the leak, at either end or in the middle, so stretches are tried, longest first.
    let mut cuts: Vec<usize> = (0..=SLOTS).map(|cut| cut * (sockets.len() - 1) / SLOTS).collect();
    let gap = subject.clock.millis(0.25);
    let jumps = (1..sockets.len()).filter(|at| sockets[*at].idle_ms - sockets[at - 1].idle_ms > gap);
    cuts.extend(jumps.take(SLOTS).flat_map(|at| [at - 1, at]));
    let stretches = cuts
        .iter()
        .flat_map(|start| cuts.iter().filter(move |end| start < end).map(move |end| (*start, *end)));
    let least = subject.clock.millis(0.95);
    let leak = stretches
        .filter_map(|(start, end)| even(&sockets[start..=end], least))
        .max_by_key(|leak| leak.len())?;

    let states: StateCounts = leak.iter().copied().collect();
    let oldest = leak.iter().rev().take(OLDEST).copied();
    let scale = (subject.clock.windows(leak[leak.len() - 1].idle()) / 2.0).max(1.0);
    Some(Pile {
        state: commonest(|state| states[state]),
        named,
        ..Pile::new(subject, Sign::OneLook, scale, oldest)
    })
}

/// If `sockets`, sorted by idle time, are spread evenly over `least` milliseconds or more: those up to the
/// oldest even part. One part may be crowded by a pool.
fn even<'a, 'b>(sockets: &'a [&'b Socket], least: u64) -> Option<&'a [&'b Socket]> {
    let (youngest, oldest) = (sockets.first()?.idle_ms, sockets.last()?.idle_ms);
    let edge = |part: usize| {
        let limit = youngest + (oldest - youngest + 1) * part as u64 / PARTS as u64;
        sockets.partition_point(|socket| socket.idle_ms < limit)
    };
    let parts: [usize; PARTS] = std::array::from_fn(|part| edge(part + 1) - edge(part));
    let limit = EVEN * parts.iter().min()?;
    let crowded = parts.iter().filter(|count| **count > limit).count();
    let counted: usize = parts.iter().map(|count| *count.min(&limit)).sum();
    let end = if parts[PARTS - 1] > limit { edge(PARTS - 1) } else { sockets.len() };
    (oldest - youngest >= least && crowded <= 1 && counted >= MANY as usize).then(|| &sockets[..end])
}
