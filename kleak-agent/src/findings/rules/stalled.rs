//! Connections whose peer has gone without a word.

use serde_json::json;

use super::{Family, Rule, Test};
use crate::{
    findings::{
        Class,
        subject::Subject,
        trend::LASTING,
        verdict::{Basis, Verdict},
    },
    history::{StateCounts, millis},
    naming::Destination,
    snapshot::{Socket, SocketState},
    text::{self, counted},
};

pub const RULE: Rule = Rule {
    test: Test::Group(judge),
    family: Family::Alone,
    class: Class::Symptom,
    inbound_class: Class::Symptom,
    meaning: "A connection looks open and its peer has gone: data is not acknowledged, \
              or a watch has been silent for longer than any watch lives.",
    causes: &[
        "The peer's node died, or a load balancer, NAT or network policy dropped the flow without a reset.",
        "The client has no keepalive, HTTP/2 ping or read deadline, so it never notices.",
    ],
    next_step: "Restart the client if it works from a stale cache. Then turn on keepalives, \
                HTTP/2 health checks or TCP_USER_TIMEOUT.",
};

fn judge(subject: &Subject, _open: Option<&Basis>) -> Option<Verdict> {
    let tally = &subject.track.tally;
    let patience = subject.clock.millis(LASTING);
    let watched = subject.key.destination == Destination::ApiServer;
    let timeout = if watched { millis(subject.settings.watch_timeout) } else { u64::MAX };
    if subject.is_spread()
        || (u64::from(tally.longest_unanswered_ms) < patience && tally.longest_idle_ms < timeout)
    {
        return None;
    }
    let is_unanswered = |socket: &Socket| {
        u64::from(socket.unanswered_ms) >= patience
            && !matches!(socket.state, SocketState::SynSent | SocketState::Dead)
    };
    let is_silent = |socket: &Socket| socket.state == SocketState::Established && socket.idle_ms >= timeout;
    let stalled = subject.sockets().filter(|socket| is_unanswered(socket) || is_silent(socket));
    let unanswered = stalled.clone().filter(|socket| is_unanswered(socket));

    let (wait_ms, what) = match unanswered.clone().map(|socket| socket.unanswered_ms).max() {
        Some(wait_ms) => (wait_ms.into(), "with data unacknowledged"),
        None => (stalled.clone().map(|socket| socket.idle_ms).max()?, "silent"),
    };
    let wait = std::time::Duration::from_millis(wait_ms);
    let states: StateCounts = stalled.clone().collect();
    let connections = counted(states.total(), "connection");
    let summary =
        format!("{connections} {} {what} for {}: the peer seems gone", subject.place(), text::duration(wait));
    let evidence = json!({
        "stalled_seconds": wait.as_secs(),
        "unacknowledged_bytes": unanswered.map(|socket| u64::from(socket.unacknowledged)).sum::<u64>(),
    });
    Some(Verdict::new(summary, evidence).about(subject, stalled).with_states(states))
}
