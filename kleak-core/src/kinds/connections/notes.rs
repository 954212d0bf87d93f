//! Makes a note for a population that is large or growing and has no finding, with the first reason that fits.

use super::{
    held::Held,
    history::{OwnerView, PopulationView},
    pile::commonest,
    place::Side,
};
use crate::{
    findings::{
        candidate::{Note, Reason},
        kind::FindingKind,
    },
    growth::{self, Population, UNUSED_AFTER, Windows},
    kinds::context::about,
    ranking::heaviest,
};

/// Fewer sockets than this worry nobody.
const NOTEWORTHY: u32 = 16;
/// Growth that ended longer ago than this is a level.
const LATELY: Windows = 2.0;

pub fn evaluate<'a>(view: &OwnerView, population: &PopulationView<'a>) -> Option<Note> {
    let PopulationView { side, history, sockets, .. } = population;
    let count = |wanted: &dyn Fn(&Held<'a>) -> bool| Held::count(sockets.iter().filter(|held| wanted(held)));
    let all = Some(count(&|_| true)).filter(|all| *all >= NOTEWORTHY)?;
    let (unused, floor) = (count(&Held::is_unused), &history.floor);
    let is_growing = floor.risen(&(0.0..LATELY)) > 0
        && growth::best_gain(0.0, floor.known(), |part| floor.risen(part)) >= NOTEWORTHY;
    if !is_growing && unused < NOTEWORTHY {
        return None;
    }
    let lately = UNUSED_AFTER..floor.known().clamp(UNUSED_AFTER, LATELY);
    let is_matched_by = |other: &Population| other.floor.risen(&lately) * 2 >= floor.risen(&lately);
    let is_stranded = count(&|held| held.usage.is_stranded) * 2 >= unused;
    // Every new client has just spoken. It is in use only if it also spoke in the later half of its life.
    let has_spoken = |held: &Held| !held.is_unused() && held.socket.idle_ms * 2 < held.socket.age_ms;
    let reason = match () {
        () if !is_growing && floor.known() < LATELY => Reason::TooEarly,
        // A leak that comes in bursts pauses between them, so it may not have stopped.
        () if !is_growing && is_stranded && floor.risen(&(0.0..growth::SLOW)) > 0 => Reason::TooEarly,
        () if !is_growing => Reason::NotGrowing,
        () if !is_matched_by(view.history.total(*side)) => Reason::Moved,
        () if count(&|held| held.has_twin) * 2 > all && is_matched_by(view.history.counterpart(*side)) => {
            Reason::Relayed
        }
        () if count(&|held| !held.is_unused() && held.usage.is_reused == Some(true)) > unused => {
            Reason::InUse
        }
        () if *side == Side::InboundOpen && count(&has_spoken) * 2 > all => Reason::InUse,
        () if !is_stranded => Reason::NotPassedOver,
        () if history.departures().next().is_some_and(|(_, departed)| departed > 1.0) => Reason::OldOnesLeave,
        () => Reason::TooEarly,
    };
    let sockets: Vec<_> = sockets.iter().filter(|held| is_growing || held.is_unused()).collect();
    let kind = FindingKind::of_pile(commonest(&sockets));
    let holders = heaviest(sockets.iter().map(|held| (held.socket.pid, held.socket.weight)));
    let (pids, count) = (holders.into_iter().map(|(pid, _)| pid), if is_growing { all } else { unused });
    Some(Note::new(about(view, *side, kind, &sockets), pids, count, reason).growing(is_growing))
}
