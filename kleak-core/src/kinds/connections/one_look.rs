//! What can be said of sockets that nobody has seen grow.

use super::{held::Held, place::Side, surplus::Surplus};
use crate::{
    growth::{self, Ages, Growth, SLOW_GAIN, UNUSED_AFTER, Windows},
    kinds::context::Context,
    observation::SocketState,
};

/// One look takes this many stale sockets for a pile.
const MANY: u32 = 100;
/// A new agent watches for this long before it trusts a pace.
const WATCHED: Windows = 0.25;

/// Whether so many of these sockets fell silent one after the other, up to `start` ago, that a leak is likely.
fn fell_silent_evenly(silent: &Ages, start: Windows) -> bool {
    growth::best_gain(start, silent.oldest(), |part| silent.within(part)) >= MANY
}

/// For `scan`: many stale sockets that have ended, or that fell silent evenly.
pub fn suggested<'a>(
    context: &Context,
    side: Side,
    sockets: &[&'a Held<'a>],
    is_exhausted: bool,
) -> Option<Vec<&'a Held<'a>>> {
    let mut stale: Vec<_> = sockets.iter().copied().filter(|held| context.is_stale(held.socket)).collect();
    let silent = stale
        .iter()
        .map(|held| (context.clock.windows_in(held.socket.idle_ms), held.socket.weight))
        .collect();
    // A leak goes on up to the present, unless a limit has stopped it.
    let stopped = stale.iter().map(|held| held.socket.idle()).min().filter(|_| is_exhausted);
    if side == Side::Outbound
        && fell_silent_evenly(&silent, context.clock.windows(stopped.unwrap_or(context.clock.stale_after)))
    {
        return Some(stale);
    }
    stale.retain(|held| held.socket.state.has_ended());
    (Held::count(stale.iter().copied()) >= MANY).then_some(stale)
}

/// Many dead sockets that never carried a byte, as after failed connects. Unlike the closed connections of a lazy
/// pool, nothing can be keeping them for later, so they need not grow. One that was only bound may be reserving its port.
pub fn dead_without_data<'a>(
    context: &Context,
    is_open: bool,
    sockets: &[&'a Held<'a>],
) -> Option<Vec<&'a Held<'a>>> {
    let is_dead_without_data = |held: &&Held| {
        held.socket.state == SocketState::Dead
            && (held.socket.local.port == 0 || !held.socket.peer.ip.is_unspecified())
            && (held.socket.sent.segments, held.socket.received.segments) == (0, 0)
            && held.usage.ended >= context.clock.windows(context.clock.stale_after)
    };
    let dead: Vec<_> = sockets.iter().copied().filter(is_dead_without_data).collect();
    (Held::count(dead.iter().copied()) >= if is_open { MANY / 2 } else { MANY }).then_some(dead)
}

/// For a new agent: many sockets were stranded evenly before it began, and it has since seen more come.
pub fn confirmed(surplus: &Surplus) -> Option<Growth> {
    let known = surplus.population.history.floor.known();
    if known < WATCHED
        || surplus.patience > UNUSED_AFTER
        || surplus.stranded.within(&(known..f32::INFINITY)) < MANY
    {
        return None;
    }
    let seen = growth::steady(&(0.0..known), |part| surplus.grown(part));
    let stretch = UNUSED_AFTER..surplus.stranded.oldest().next_up();
    let gain = surplus.stranded.total();
    (seen >= SLOW_GAIN / 2 && fell_silent_evenly(&surplus.stranded, known.max(UNUSED_AFTER)))
        .then_some(Growth { stretch, gain })
}
