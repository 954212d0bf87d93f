//! New outbound connections to one destination, at a rate that can exhaust the local ports.

use serde_json::json;

use super::{Family, Rule, Test};
use crate::{
    findings::{
        Class,
        subject::Subject,
        verdict::{self, Basis, Verdict},
    },
    snapshot::Event,
};

pub const RULE: Rule = Rule {
    test: Test::Group(judge),
    family: Family::Alone,
    class: Class::Symptom,
    inbound_class: Class::Symptom,
    meaning: "Connections to one destination are opened and closed at a very high rate. The side that closes \
              first keeps each port for a minute, so by default a client runs out near 470 a second.",
    causes: &[
        "Keep-alive is off, or a new client is made for each request.",
        "The pool keeps fewer idle connections than there are concurrent requests: Go's default is two per host.",
        "Response bodies are not read to the end, so connections cannot be reused.",
    ],
    next_step: "Share one client, and raise its limit on idle connections to the number of concurrent requests.",
};

/// Two thirds of the rate at which 28,232 ephemeral ports, each held for 60 seconds, run out.
const PER_SECOND: f32 = 300.0;

fn judge(subject: &Subject, open: Option<&Basis>) -> Option<Verdict> {
    let per_second = subject.outbound_rate(&subject.track.opened, PER_SECOND, open.is_some())?;
    let events = &subject.track.events;
    let closes_first = events[Event::ClosedFirst] * 2 > events[Event::Closed];
    let risk = if closes_first { "; this side closes first, so ports run out near 470/s" } else { "" };
    let summary = format!("new connections {} at {}{risk}", subject.place(), verdict::rate(per_second));
    let evidence = json!({"closes_first": closes_first});
    Some(Verdict::new(summary, evidence).at_rate(per_second).held_by(subject.actors(&[Event::Opened])))
}
