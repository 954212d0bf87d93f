//! Stale sockets that hold data which the application never read.

use serde_json::json;

use super::{Family, Rule, Test};
use crate::{
    findings::{
        Class,
        subject::Subject,
        trend::LASTING,
        verdict::{Basis, Verdict},
    },
    history::StateCounts,
    snapshot::Socket,
    text::counted,
};

pub const RULE: Rule = Rule {
    test: Test::Group(judge),
    family: Family::Alone,
    class: Class::Leak,
    inbound_class: Class::Leak,
    meaning: "Data has arrived on these connections and nothing reads it. It pins kernel memory, \
              and a pool cannot reuse them.",
    causes: &[
        "Responses are neither read nor closed, often on the path for an unexpected status.",
        "The reader is blocked on a lock or a full queue.",
    ],
    next_step: "Close or drain the response on every path. If requests hang, this is what has emptied the pool.",
};

/// More than a goodbye or a session ticket, which healthy idle connections often hold.
const MIN_BYTES: u32 = 1_000;
/// A few unread responses are in flight, or an accident.
const MIN_SOCKETS: u32 = 20;

fn judge(subject: &Subject, open: Option<&Basis>) -> Option<Verdict> {
    let least = if open.is_some() { MIN_SOCKETS * 3 / 4 } else { MIN_SOCKETS };
    // An open finding does not flap when more data arrives on its sockets and is not read either.
    let is_suspect = |socket: &Socket| {
        socket.unread >= MIN_BYTES
            && (subject.is_stale(socket) || (open.is_some() && socket.age() >= subject.clock.stale_after))
    };
    // Behind a slow reader's closed window nothing arrives for long, but the data does get read.
    let is_read = subject.track.since_slow_read < LASTING;
    if open.is_none() && (subject.track.tally.stale_unread < least || is_read) {
        return None;
    }
    let named = if open.is_some() { Vec::new() } else { subject.named(MIN_SOCKETS / 2, is_suspect) };
    let sockets = subject.sockets_except(&named).filter(|socket| is_suspect(socket));
    let states: StateCounts = sockets.clone().collect();
    if states.total() < least {
        return None;
    }
    let bytes: u64 = sockets.clone().map(|socket| u64::from(socket.unread)).sum();
    let size = if bytes < 10 << 20 { format!("{} KiB", bytes >> 10) } else { format!("{} MiB", bytes >> 20) };
    let connections = counted(states.total(), "stale connection");
    let summary = format!("{connections} {} hold {size} that was never read", subject.place());
    Some(Verdict::new(summary, json!({"unread_bytes": bytes})).about(subject, sockets).with_states(states))
}
