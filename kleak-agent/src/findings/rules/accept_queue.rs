//! A listener whose queue stays full.

use serde_json::json;

use super::{Family, Rule, Test};
use crate::{
    findings::{
        Class,
        subject::Subject,
        trend::{self, LASTING},
        verdict::{Basis, Verdict},
    },
    text::counted,
};

pub const RULE: Rule = Rule {
    test: Test::Group(judge),
    family: Family::Alone,
    class: Class::Symptom,
    inbound_class: Class::Symptom,
    meaning: "The server does not accept connections as fast as they come, and the kernel turns new ones away.",
    causes: &[
        "The process is at its descriptor limit, so accept fails.",
        "The accept loop is blocked, or every worker is busy.",
        "The process is throttled or stopped.",
    ],
    next_step: "Check the descriptor headroom, then take a thread dump. A longer backlog helps only with bursts.",
};

/// The share of censuses that must find it full. A server that accepts slowly makes room for moments.
const FULL: f32 = 0.8;

fn judge(subject: &Subject, open: Option<&Basis>) -> Option<Verdict> {
    let (pid, queue) = subject.track.listener?;
    let full = &subject.track.queue_full;
    let lasts = if open.is_some() {
        full.mean(0.0, LASTING) >= FULL / 2.0
    } else if subject.clock.elapsed.is_zero() {
        // One look cannot tell how long it has been full, but can that nothing has been accepted.
        queue.full && queue.waiting_ms >= subject.clock.millis(LASTING)
    } else {
        queue.full
            && full.known() >= LASTING
            && trend::sustained(full, LASTING, FULL)
            && full.at(LASTING * 0.99) > 0.0
    };
    if !lasts {
        return None;
    }
    let waiting = counted(queue.length, "connection");
    let summary = format!("the accept queue {} stays full: {waiting} not yet accepted", subject.place());
    let verdict = Verdict::new(summary, json!({"queued": queue.length, "backlog": queue.backlog}));
    Some(Verdict { size: queue.length, ..verdict.held_by([pid]) })
}
