//! The symptoms that are rates: `write_after_fin`, `reset_storm` and `churn`.

use std::collections::BTreeSet;

use super::{
    evidence::{Churn, ResetStorm, WriteAfterFin},
    track::{RESETS, Track},
    view::GroupView,
};
use crate::{
    findings::{candidate::Candidate, kind::FindingKind},
    growth::{Clock, LASTING, Series, Windows, nearest, persists, sustained},
    observation::{Destination, Direction, Event},
    ranking::dominates,
};

/// Health checks and a rolling restart stay far below this, or do not last.
const RESETS_PER_SECOND: f32 = 5.0;
/// Two thirds of the rate at which 28,232 ephemeral ports, each held for 60 seconds, run out.
const CONNECTS_PER_SECOND: f32 = 300.0;
/// One socket every two seconds.
const PIPES_PER_SECOND: f32 = 0.5;
/// Fewer broken pipes than this are an accident, whatever their rate.
const MIN_PIPES: u32 = 10;
/// At a short window, that many take longer than half of it: up to this many seconds.
const LONGEST_SECONDS: f32 = 30.0;
/// An open finding looks back at least this many seconds, to bridge the gap between two broken pipes.
const SHORTEST_SECONDS: f32 = 3.0;

pub fn reset_storm(view: &GroupView) -> Option<Candidate> {
    let kind = FindingKind::ResetStorm;
    let per_second = outbound_rate(view, kind, &view.track.resets, RESETS_PER_SECOND)?;
    let seconds = view.context.clock.seconds(LASTING);
    let by_cause =
        view.track.resets_by_cause.each_ref().map(|rate| nearest(rate.mean(0.0, LASTING) * seconds));
    let to = name(view, kind, |track| track.resets.mean(0.0, LASTING));
    let candidate = view.symptom(kind, to, ResetStorm { per_second, by_cause });
    Some(candidate.blaming(per_minute(per_second), actors(view, &RESETS)))
}

pub fn churn(view: &GroupView) -> Option<Candidate> {
    let kind = FindingKind::Churn;
    let per_second = outbound_rate(view, kind, &view.track.opened, CONNECTS_PER_SECOND)?;
    let closes_first = view.track.closed_first.mean(0.0, LASTING) * 2.0 > per_second;
    let to = name(view, kind, |track| track.opened.mean(0.0, LASTING));
    let candidate = view.symptom(kind, to, Churn { per_second, closes_first });
    Some(candidate.blaming(per_minute(per_second), actors(view, &[Event::Opened])))
}

/// Judged by process, and over all of its destinations, since the fault is in the process's own closing.
pub fn write_after_fin(view: &GroupView) -> Option<Candidate> {
    if view.track.broken_pipes.is_empty() || matches!(view.key.destination, Destination::AllOn(_)) {
        return None;
    }
    let (clock, kind) = (view.context.clock, FindingKind::WriteAfterFin);
    let recent = LASTING.max(SHORTEST_SECONDS / clock.seconds(1.0));
    let writers = view.track.broken_pipes.iter().filter_map(|(id, pipes)| {
        let span =
            lasted(clock, pipes).or((view.is_open(kind) && pipes.known() >= LASTING).then_some(recent))?;
        persists(pipes.mean(0.0, recent), PIPES_PER_SECOND, clock.seconds(recent))
            .then(|| (id.pid, pipes.mean(0.0, span)))
    });
    let (pids, rates): (Vec<_>, Vec<f32>) = writers.unzip();
    let per_second = Some(rates.iter().sum()).filter(|_| !pids.is_empty())?;
    let to =
        name(view, kind, |track| track.broken_pipes.iter().map(|(_, pipes)| pipes.mean(0.0, recent)).sum());
    let evidence = WriteAfterFin { per_second, broken_pipes: view.track.events[Event::WriteBrokenPipe] };
    Some(view.symptom(kind, to, evidence).blaming(per_minute(per_second), pids))
}

/// The shortest time, of half a window or more, in which there were enough broken pipes throughout.
fn lasted(clock: &Clock, pipes: &Series) -> Option<Windows> {
    let spans = std::iter::successors(Some(LASTING), |span| Some(span * 1.1));
    let mut spans = spans.take_while(|span| *span == LASTING || clock.seconds(*span) <= LONGEST_SECONDS);
    spans.find(|span| {
        let count = nearest(pipes.mean(0.0, *span) * clock.seconds(*span));
        // The series begins with the process's first broken pipe.
        pipes.known() >= LASTING && count >= MIN_PIPES && sustained(pipes, *span, PIPES_PER_SECOND)
    })
}

/// The rate of `series` to one destination or port, if it has been at `per_second` for half a window or, with a
/// finding open, is still about there.
fn outbound_rate(view: &GroupView, kind: FindingKind, series: &Series, per_second: f32) -> Option<f32> {
    let rate = series.mean(0.0, LASTING);
    if rate == 0.0 || view.key.direction == Direction::Inbound || view.key.destination == Destination::All {
        return None;
    }
    let lasts = if view.is_open(kind) {
        persists(rate, per_second, view.context.clock.seconds(LASTING))
    } else {
        series.known() >= LASTING && sustained(series, LASTING, per_second)
    };
    lasts.then_some(rate)
}

/// A new finding about a sum goes by the name of the destination that dominates its `rate`, if one does.
fn name(view: &GroupView, kind: FindingKind, rate: impl Fn(&Track) -> f32) -> Destination {
    if !view.key.destination.is_sum() || view.is_open(kind) {
        return view.destination();
    }
    let is_part = |to: &Destination| match (&view.key.destination, to) {
        (Destination::AllOn(port), Destination::Address(peer)) => peer.port == *port,
        (sum, _) => *sum == Destination::All && !to.is_sum(),
    };
    let parts = view.tracks.iter().filter(|(key, _)| {
        key.owner == view.key.owner && key.direction == Direction::Outbound && is_part(&key.destination)
    });
    let largest = parts.map(|(key, track)| (per_minute(rate(track)), &key.destination)).max();
    largest
        .filter(|(part, _)| dominates(*part, per_minute(rate(view.track))))
        .map_or(Destination::All, |(_, to)| to.clone())
}

/// The processes to which any of `events` happened since the previous census.
fn actors(view: &GroupView, events: &[Event]) -> BTreeSet<u32> {
    let all = view.groups.iter().flat_map(|group| &group.events);
    let actors = all.filter(|(id, counts)| id.pid != 0 && events.iter().any(|event| counts[*event] > 0));
    actors.map(|(id, _)| id.pid).collect()
}

fn per_minute(per_second: f32) -> u32 {
    nearest(per_second * 60.0)
}
