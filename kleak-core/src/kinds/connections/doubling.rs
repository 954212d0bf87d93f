//! A count that multiplies again and again. None of its sockets need ever be old, so it has a test of its own.

use std::time::Duration;

use super::{
    evidence::Doubling,
    held::Held,
    history::OwnerView,
    place::{Place, Side},
    summary::Sockets,
};
use crate::{
    findings::{
        candidate::{Candidate, Pace, Proposals, Reason, Slot},
        kind::FindingKind,
    },
    growth::{
        Clock, Episode, LASTING, Population, Series, Windows,
        exponential::{Fit, fit},
        nearest,
    },
    kinds::{
        context::{Context, about},
        seen::Seen,
    },
    ranking::dominates,
};

/// A client whose connections have doubled five times holds this many. If no client does, the clients have multiplied.
const PER_CLIENT: u32 = 32;
/// Steps come unevenly, so a count still doubles until this many periods have passed since it last grew.
const OVERDUE: f32 = 1.5;
/// A count at its ceiling still wanders by a connection or two, so it has grown only at this many times its peak.
const NEW_PEAK: f32 = 1.02;
/// A process works in bursts if its count has fallen back this often from such a share of the present growth, within
/// this long before the growth began. Once can be a start-up.
const BURSTS: usize = 2;
const BURST_SHARE: f32 = 0.33;
const BURSTS_WITHIN: Windows = 12.0;

pub fn evaluate(context: &Context, view: &OwnerView, side: Side, muted: bool, proposals: &mut Proposals) {
    let (clock, slot, total) = (context.clock, Slot::Doubling { side, muted }, view.history.total(side));
    let populations = || view.populations.iter().filter(|population| population.side == side);
    let history = |place: Option<&Place>| match place {
        Some(_) => populations().find(|it| Some(it.place) == place).map(|it| it.history),
        None => Some(total),
    };
    let sockets = |place: Option<&Place>| -> Vec<&Held> {
        populations()
            .filter(|it| place.is_none_or(|place| it.place == place))
            .flat_map(|it| &it.sockets)
            .collect()
    };
    let propose = |state: Doubling, series: &Series| {
        let (sockets, period) = (sockets(state.place.as_ref()), state.period);
        let is_growing =
            clock.since(state.grew_at) <= OVERDUE * clock.windows(period) && series.at(0.0) >= state.least;
        let about = about(view, side, FindingKind::Doubling, &sockets);
        Candidate {
            pace: is_growing.then_some(Pace::DoublingEvery(period)),
            onset: Some(state.onset),
            provenance: context.provenance(side, &sockets),
            ..Candidate::new(slot.clone(), about, state)
        }
        .holding(Sockets::of(side.direction(), sockets.iter().map(|held| held.socket)), series.points(clock))
    };

    if let Some(Seen::Doubling(open)) = context.open_evidence(view.owner, &slot) {
        let series = history(open.place.as_ref()).map(|it| &it.count);
        let lasting = series.filter(|_| !are_reused(clock, open.onset, sockets(open.place.as_ref())));
        return proposals
            .candidates
            .extend(lasting.and_then(|series| Some(propose(follow(clock, open, series)?, series))));
    }
    // A known leak that picks up speed again after a collection draws the same curve.
    let pile = context.open_evidence(view.owner, &Slot::Pile { side, muted }).and_then(Seen::pile);
    if pile.is_some_and(Episode::has_been_released) {
        return;
    }
    // An inbound doubling is only a symptom, so it must not replace the leak that ended inbound sockets are.
    let places = populations().map(|it| Some(it.place)).chain([None]).filter(|_| side != Side::InboundEnded);
    for place in places {
        let Some((series, fit)) = history(place).and_then(|it| Some((&it.count, find(it)?))) else {
            continue;
        };
        let (count, onset) = (series.at(0.0), clock.ago(fit.began));
        let least = f32::midpoint(fit.base, count);
        let (period, grew_at) = (clock.duration(fit.period), clock.now);
        let state = Doubling { place: place.cloned(), period, least, peak: count, grew_at, onset };
        let candidate = propose(state, series);
        if context.pods.mutes(context.settings, &candidate.about.labels()) != muted
            || comes_in_bursts(context, &candidate.pids, series, fit)
        {
            continue;
        }
        let gained = |of: &Series| of.at(0.0) - of.at(fit.began);
        // Unrelated places can add up to a curve by chance. A sum counts if its growth is spread over several,
        // and little of it is a pool's.
        let parts = populations().filter(|it| !are_reused(clock, onset, &it.sockets));
        let parts: Vec<_> = parts.map(|it| nearest(gained(&it.history.count))).collect();
        let (whole, largest) = (nearest(gained(series)), parts.iter().copied().max().unwrap_or(0));
        if place.is_none() && (!dominates(parts.iter().sum(), whole) || dominates(largest, whole)) {
            continue;
        }
        let (gain, relayed) = (gained(series), gained(&view.history.counterpart(side).count).max(0.0));
        let largest_peer =
            candidate.sockets.iter().filter_map(|it| it.peers.first()).map(|peer| peer.sockets).sum::<u32>();
        let reason = match () {
            () if gained(&total.count) < gain / 2.0 => Reason::Moved,
            () if gained(&total.count) - relayed < gain / 2.0 => Reason::Relayed,
            () if are_reused(clock, onset, sockets(place)) => Reason::InUse,
            () if side == Side::InboundOpen && largest_peer < PER_CLIENT => Reason::MoreClients,
            () => return proposals.candidates.push(candidate),
        };
        proposals.notes.push(candidate.demoted(reason));
    }
}

/// The fit is costly, so it is only for a count that has lately risen.
fn find(population: &Population) -> Option<Fit> {
    (population.floor.risen(&(0.0..LASTING)) > 0).then(|| fit(&population.count, population.count.at(0.0)))?
}

/// Bursts that overlap at random draw the curve of a doubling now and then, but such a process has often been about as
/// high before, and has come down again. Only its own life counts, since one that doubles may crash and start over.
fn comes_in_bursts(context: &Context, pids: &[u32], series: &Series, fit: Fit) -> bool {
    let processes = pids.iter().filter_map(|pid| context.observation.processes.get(pid));
    let life = processes.map(|(_, process)| process.id.age(context.clock.now)).min().unwrap_or_default();
    let before = fit.began..context.clock.windows(life).min(fit.began + BURSTS_WITHIN);
    series.falls(&before, fit.base + (series.at(0.0) - fit.base) * BURST_SHARE) >= BURSTS
}

/// A pool whose connections carry request after request only follows its load. Those that are older than
/// the `onset` of the doubling are no part of it.
fn are_reused<'a>(clock: &Clock, onset: Duration, sockets: impl IntoIterator<Item = &'a Held<'a>>) -> bool {
    let new = sockets.into_iter().filter(|held| held.socket.age() <= clock.now.saturating_sub(onset));
    let known = new
        .filter_map(|held| Some((held.usage.is_reused? && !held.is_unused(), i64::from(held.socket.weight))));
    known.map(|(is_reused, weight)| if is_reused { weight } else { -weight }).sum::<i64>() > 0
}

/// An open finding one census later, unless most of its connections have gone.
fn follow(clock: &Clock, open: &Doubling, series: &Series) -> Option<Doubling> {
    // All the connections may be gone for a moment while they are replaced.
    if series.peak(0.0, LASTING) < open.least {
        return None;
    }
    let (mut state, count) = (open.clone(), series.at(0.0));
    if count > open.peak * NEW_PEAK {
        (state.peak, state.grew_at) = (count, clock.now);
    }
    // A fit in the middle of a step is rough, so each only moves the period a part of the way.
    if let Some(refit) =
        (clock.since(state.grew_at) <= clock.windows(open.period) / 2.0).then(|| fit(series, count)).flatten()
    {
        state.period = (3 * open.period + clock.duration(refit.period)) / 4;
    }
    Some(state)
}
