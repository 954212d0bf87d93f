//! The symptoms in which connections wait: `stalled`, `unanswered` and `accept_queue`.

use std::time::Duration;

use super::{
    evidence::{AcceptBacklog, Stalled, Unanswered},
    view::GroupView,
};
use crate::{
    findings::{candidate::Candidate, kind::FindingKind},
    growth::{LASTING, millis, sustained},
    kinds::{connections::summary::Sockets, seen::Seen},
    observation::{Destination, Socket, SocketState},
};

/// A pool that reconnects has as many connects waiting for a moment, not for half a window.
const MIN_CONNECTS: u32 = 100;
/// The share of censuses that must find a queue full. A server that accepts slowly makes room for moments.
const FULL: f32 = 0.8;

/// Connections whose peer has gone without a word.
pub fn stalled(view: &GroupView) -> Option<Candidate> {
    let (tally, patience) = (&view.track.tally, view.context.clock.millis(LASTING));
    let is_watched = view.key.destination == Destination::ApiServer;
    let timeout = if is_watched { millis(view.context.settings.watch_timeout) } else { u64::MAX };
    if view.key.destination.is_sum()
        || (u64::from(tally.longest_unanswered_ms) < patience && tally.longest_idle_ms < timeout)
    {
        return None;
    }
    let is_unanswered = |socket: &Socket| {
        u64::from(socket.unanswered_ms) >= patience
            && !matches!(socket.state, SocketState::SynSent | SocketState::Dead)
    };
    let is_silent = |socket: &Socket| socket.state == SocketState::Established && socket.idle_ms >= timeout;
    let stalled = view.sockets().filter(|socket| is_unanswered(socket) || is_silent(socket));
    let unanswered = stalled.clone().filter(|socket| is_unanswered(socket));
    let (wait_ms, unacknowledged_bytes) = match unanswered.clone().map(|socket| socket.unanswered_ms).max() {
        Some(wait_ms) => (
            wait_ms.into(),
            Some(unanswered.map(|socket| u64::from(socket.unacknowledged) * u64::from(socket.weight)).sum()),
        ),
        None => (stalled.clone().map(|socket| socket.idle_ms).max()?, None),
    };
    let evidence = Stalled { wait: Duration::from_millis(wait_ms), unacknowledged_bytes };
    Some(holding(view, FindingKind::Stalled, evidence, stalled))
}

/// Connects to one destination that pile up without an answer.
pub fn unanswered(view: &GroupView) -> Option<Candidate> {
    let (history, level) = (&view.track.connecting, MIN_CONNECTS as f32);
    if view.key.destination.is_sum() || history.peak(0.0, LASTING) < level / 2.0 {
        return None;
    }
    let waiting = view.sockets().filter(|socket| socket.state == SocketState::SynSent);
    let patience = view.context.clock.millis(LASTING);
    // Either the same connects have waited all that time, which one look can tell, or ever new ones.
    let lasts = Socket::count(waiting.clone().filter(|socket| socket.age_ms >= patience)) >= MIN_CONNECTS
        || if view.is_open(FindingKind::Unanswered) {
            history.mean(0.0, LASTING) >= 0.75 * level
        } else {
            history.at(0.0) >= level && history.known() >= LASTING && sustained(history, LASTING, level)
        };
    lasts.then(|| holding(view, FindingKind::Unanswered, Unanswered, waiting))
}

/// A listener whose queue stays full, or that leaves a connection waiting in it, as one with no free worker does.
pub fn accept_queue(view: &GroupView) -> Option<Candidate> {
    let ((pid, queue), full, clock) = (view.track.listener?, &view.track.queue_full, view.context.clock);
    let is_open = view.is_open(FindingKind::AcceptQueue);
    let stays_full = if is_open {
        full.mean(0.0, LASTING) >= FULL / 2.0
    } else {
        queue.full
            && full.known() >= LASTING
            && sustained(full, LASTING, FULL)
            && full.at(LASTING * 0.99) > 0.0
    };
    let is_stuck =
        queue.length > 0 && queue.waiting_ms >= clock.millis(if is_open { LASTING / 2.0 } else { LASTING });
    (stays_full || is_stuck).then(|| {
        let stuck_for = (!stays_full && !queue.full).then_some(Duration::from_millis(queue.waiting_ms));
        let seen = AcceptBacklog { queued: queue.length, backlog: queue.backlog, stuck_for };
        view.symptom(FindingKind::AcceptQueue, view.destination(), seen).blaming(queue.length, [pid])
    })
}

fn holding<'a>(
    view: &GroupView,
    kind: FindingKind,
    evidence: impl Into<Seen>,
    sockets: impl Iterator<Item = &'a Socket> + Clone,
) -> Candidate {
    let history = view.track.count.points(view.context.clock);
    view.symptom(kind, view.destination(), evidence)
        .holding(Sockets::of(view.key.direction, sockets), history)
}
