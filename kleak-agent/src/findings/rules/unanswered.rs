//! Connects to one destination that pile up without an answer.

use serde_json::json;

use super::{Family, Rule, Test};
use crate::{
    findings::{
        Class,
        subject::Subject,
        trend::{self, LASTING},
        verdict::{Basis, Verdict},
    },
    snapshot::SocketState,
    text::counted,
};

pub const RULE: Rule = Rule {
    test: Test::Group(judge),
    family: Family::Alone,
    class: Class::Symptom,
    inbound_class: Class::Symptom,
    meaning: "Many connects to one destination wait for an answer that does not come.",
    causes: &[
        "A network policy or firewall drops the packets, or the address belongs to a pod or node that is gone.",
        "The server's accept queue is full.",
        "The client has no connect timeout or no limit on attempts: the kernel keeps trying for two minutes.",
    ],
    next_step: "Try the destination from inside the pod, and look for an accept_queue finding at the other end.",
};

/// A pool that reconnects has as many for a moment, not for half a window.
const MIN_SOCKETS: u32 = 100;

fn judge(subject: &Subject, open: Option<&Basis>) -> Option<Verdict> {
    let count = subject.track.tally.sockets[SocketState::SynSent];
    if subject.is_spread() || (open.is_none() && count < MIN_SOCKETS) {
        return None;
    }
    let waiting = subject.sockets().filter(|socket| socket.state == SocketState::SynSent);
    let (history, level) = (&subject.track.connecting, MIN_SOCKETS as f32);
    let patience = subject.clock.millis(LASTING);
    // Either the same connects have waited all that time, which one look can tell, or ever new ones.
    let waited = waiting.clone().filter(|socket| socket.age_ms >= patience).count();
    let lasts = waited >= MIN_SOCKETS as usize
        || if open.is_some() {
            history.mean(0.0, LASTING) >= 0.75 * level
        } else {
            history.known() >= LASTING && trend::sustained(history, LASTING, level)
        };
    if !lasts {
        return None;
    }
    let summary = format!("{} {} waiting for an answer", counted(count, "connect"), subject.place());
    Some(Verdict::new(summary, json!({})).about(subject, waiting.clone()).with_states(waiting.collect()))
}
