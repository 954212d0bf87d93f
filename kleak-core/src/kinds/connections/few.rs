//! Leaks that a small limit stops before they grow large.
//!
//! Growth alone must reach dozens before it accuses anybody. A few sockets are enough if they came one by one, and
//! each takes up something scarce: a worker of this process, or a slot on a server that is full.

use rustc_hash::FxHashSet;

use super::{held::Held, place::Side, surplus::Surplus};
use crate::{
    growth::{Clock, Growth, UNUSED_AFTER, Windows},
    observation::{GroupKey, SocketState},
};

/// Sockets that came within this long of each other came together, as a pool opens or a crowd of clients leaves.
const APART: Windows = 0.0625;

/// How many sockets must have come at how many different times, and stayed for how long.
struct Bar {
    sockets: u32,
    moments: u32,
    stay: Windows,
}

/// A handler that is only slow finishes within 1.5 windows.
const STUCK: Bar = Bar { sockets: 8, moments: 4, stay: 1.5 };
/// One idle connection for each of two purposes is common, so it takes three.
pub const FEWEST: u32 = 3;
const ON_FULL_SERVER: Bar = Bar { sockets: FEWEST, moments: FEWEST, stay: UNUSED_AFTER };

/// Inbound sockets that ended one by one and are still held, each by a handler that is blocked for good.
pub fn stuck_workers(surplus: &Surplus, clock: &Clock) -> Option<Growth> {
    // A handler that has read the EOF has got to its end, and may have left the socket to a garbage collector.
    let blocked =
        surplus.population.sockets.iter().filter(|held| held.usage.is_stranded && !held.usage.has_read_eof);
    let is_enough = surplus.population.side == Side::InboundEnded && Held::count(blocked) >= STUCK.sockets;
    is_enough.then(|| one_by_one(surplus, clock, &STUCK))?
}

/// Open connections that were stranded one by one on a server which now turns clients away.
pub fn on_full_server(surplus: &Surplus, clock: &Clock, crowded: &FxHashSet<GroupKey>) -> Option<Growth> {
    let takes_slot = |held: &&Held| {
        held.usage.is_stranded
            && held.socket.state == SocketState::Established
            && crowded.contains(held.group)
    };
    let is_enough =
        !crowded.is_empty() && Held::count(surplus.population.sockets.iter().filter(takes_slot)) >= FEWEST;
    is_enough.then(|| one_by_one(surplus, clock, &ON_FULL_SERVER))?
}

fn one_by_one(surplus: &Surplus, clock: &Clock, bar: &Bar) -> Option<Growth> {
    // The stretch reaches a little past the oldest socket, because the floor dates a rise only roughly.
    let oldest = surplus.stranded.oldest() * 1.125 + clock.step();
    let stretch = surplus.patience.max(bar.stay)..oldest;
    let gain = surplus.gain(&stretch);
    (gain >= bar.sockets && surplus.stranded.moments(&stretch, APART) >= bar.moments)
        .then_some(Growth { stretch, gain })
}
