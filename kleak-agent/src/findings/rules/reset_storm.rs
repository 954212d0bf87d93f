//! Outbound connections to one destination that keep ending in a reset that hurts.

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
    meaning: "Connections to one destination keep being reset. Resets that harm nobody, \
              such as the one after a TLS goodbye, are not counted.",
    causes: &[
        "Refused: nothing listens there, and the client retries without a back-off.",
        "Received: the peer or a proxy crashes, sheds load, or has closed the connection before.",
        "Sent: the client closes without reading the whole response.",
    ],
    next_step: "See which of the three the evidence counts most. Then check the destination's health, \
                the client's back-off, or that it drains response bodies.",
};

/// Health checks and a rolling restart stay far below this, or do not last.
const PER_SECOND: f32 = 5.0;

fn judge(subject: &Subject, open: Option<&Basis>) -> Option<Verdict> {
    let per_second = subject.outbound_rate(&subject.track.resets, PER_SECOND, open.is_some())?;
    let events = &subject.track.events;
    let causes = [
        (events[Event::ReceivedRefused], "connects are refused"),
        (events[Event::ReceivedError], "the peer resets connections in use"),
        (events[Event::SentUnreadData], "it closes with data unread"),
    ];
    let (_, cause) = causes.iter().max_by_key(|(count, _)| count)?;
    let summary = format!("resets {} at {}: mostly, {cause}", subject.place(), verdict::rate(per_second));
    let evidence = json!({
        "refused": causes[0].0,
        "received": causes[1].0,
        "sent_with_unread_data": causes[2].0,
    });
    Some(Verdict::new(summary, evidence).at_rate(per_second).held_by(subject.actors(&[
        Event::ReceivedRefused,
        Event::ReceivedError,
        Event::SentUnreadData,
    ])))
}
