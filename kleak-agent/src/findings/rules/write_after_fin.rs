//! One long-lived process that keeps hitting a broken pipe after the peer's FIN.

use serde_json::json;

use super::{Family, Rule, Test};
use crate::{
    findings::{
        Class,
        subject::Subject,
        trend::{self, LASTING},
        verdict::{self, Basis, Verdict},
    },
    history::{Clock, Series, Windows, nearest},
    naming::Destination,
    snapshot::{Event, ProcessId},
};

pub const RULE: Rule = Rule {
    test: Test::Group(judge),
    family: Family::Alone,
    class: Class::Symptom,
    inbound_class: Class::Symptom,
    meaning: "One process keeps writing to connections that the peer has closed, and gets a broken pipe.",
    causes: &[
        "A protocol's closing messages race with the peer's close. In spdystream 0.2.0 (exec and port-forward \
         in client-go 0.21), each such failure strands a goroutine for ten minutes.",
        "A pool keeps idle connections for longer than the server or a proxy does.",
        "Inbound: clients give up before the response is written.",
    ],
    next_step: "Search the logs for \"broken pipe\", and check whether memory or goroutines grow with it \
                (--goroutines counts those).",
};

/// One socket every two seconds.
const PER_SECOND: f32 = 0.5;
/// Fewer broken pipes than this are an accident, whatever their rate.
const MIN_PIPES: u32 = 10;
/// At a short window, that many take longer than half of it: up to this many seconds.
const LONGEST_SECONDS: f32 = 30.0;
/// An open finding looks back at least this many seconds, to bridge the gap between two broken pipes.
const SHORTEST_SECONDS: f32 = 3.0;

fn judge(subject: &Subject, open: Option<&Basis>) -> Option<Verdict> {
    let clock = subject.clock;
    if subject.track.broken_pipes.is_empty() {
        return None;
    }
    let recent = LASTING.max(SHORTEST_SECONDS / clock.seconds(1.0));
    let writers: Vec<(ProcessId, Windows, f32)> = (subject.track.broken_pipes.iter())
        .filter_map(|(id, pipes)| {
            let lately = pipes.mean(0.0, recent);
            let persists = trend::persists(lately, PER_SECOND, clock.seconds(recent));
            let span =
                lasted(clock, pipes).or((open.is_some() && pipes.known() >= LASTING).then_some(recent));
            span.filter(|_| persists).map(|span| (*id, span, pipes.mean(0.0, span)))
        })
        .filter(|(id, span, rate)| {
            open.is_some() || !subject.is_spread() || !has_culprit(subject, *id, *span, *rate)
        })
        .collect();
    if writers.is_empty() {
        return None;
    }

    let per_second: f32 = writers.iter().map(|(.., rate)| rate).sum();
    let summary = format!(
        "broken pipes {} at {}: it keeps writing after the peer has closed",
        subject.place(),
        verdict::rate(per_second)
    );
    let evidence = json!({
        "broken_pipes": subject.track.events[Event::WriteBrokenPipe],
    });
    Some(Verdict::new(summary, evidence).at_rate(per_second).held_by(writers.iter().map(|(id, ..)| id.pid)))
}

/// The shortest time, of half a window or more, in which there were enough broken pipes throughout.
fn lasted(clock: &Clock, pipes: &Series) -> Option<Windows> {
    let spans = std::iter::successors(Some(LASTING), |span| Some(span * 1.1));
    let mut spans = spans.take_while(|span| *span == LASTING || clock.seconds(*span) <= LONGEST_SECONDS);
    spans.find(|span| {
        let count = nearest(pipes.mean(0.0, *span) * clock.seconds(*span));
        // The series begins with the process's first broken pipe.
        pipes.known() >= LASTING && count >= MIN_PIPES && trend::sustained(pipes, *span, PER_SECOND)
    })
}

/// Whether one destination has a third of a process's broken pipes, and enough for a finding of its own.
fn has_culprit(subject: &Subject, writer: ProcessId, span: Windows, rate: f32) -> bool {
    let destinations = subject.history.iter().filter(|(key, _)| {
        key.owner == subject.key.owner
            && key.direction == subject.key.direction
            && key.destination != Destination::All
    });
    let mut rates = destinations.flat_map(|(_, track)| &track.broken_pipes).filter(|(id, _)| *id == writer);
    rates.any(|(_, pipes)| pipes.mean(0.0, span) >= (rate / 3.0).max(0.8 * PER_SECOND))
}
