//! Outbound connections that have begun to grow as a leak's would. It is far too early to accuse anybody.

use super::{held::Held, history::OwnerView, place::Side};
use crate::{
    growth::{self, Windows},
    ranking::heaviest,
};

/// A steady gain of this many, of which half are stranded or have been used only once.
const GAIN: u32 = 8;
/// The growth must reach into this much of the recent past.
const LATELY: Windows = 2.0;
/// The workers of one program run the same code, so a few of them will do.
const PROCESSES: usize = 4;

/// The pids to follow.
pub fn evaluate(view: &OwnerView) -> Vec<u32> {
    let floor = &view.history.total(Side::Outbound).floor;
    if floor.count() < GAIN || floor.risen(&(0.0..LATELY)) == 0 {
        return Vec::new();
    }
    let sockets = view.populations.iter().filter(|it| it.side == Side::Outbound).flat_map(|it| &it.sockets);
    let doubtful =
        sockets.filter(|held: &&Held| held.usage.is_stranded || held.usage.is_reused == Some(false));
    if Held::count(doubtful.clone()) < GAIN / 2
        || growth::best_gain(0.0, floor.known(), |part| floor.risen(part)) < GAIN
    {
        return Vec::new();
    }
    let holders = heaviest(doubtful.map(|held| (held.socket.pid, held.socket.weight)));
    holders.into_iter().take(PROCESSES).map(|(pid, _)| pid).collect()
}
