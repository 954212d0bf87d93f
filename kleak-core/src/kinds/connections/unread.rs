//! Responses that are neither read nor closed.

use super::{evidence::Unread, held::Held, history::OwnerView, place::Side, summary::Sockets};
use crate::{
    findings::{
        candidate::{Candidate, Slot},
        kind::FindingKind,
    },
    growth::{UNUSED_AFTER, Windows},
    kinds::context::{Context, about},
    observation::{Direction, Socket},
};

/// A few unread responses are in flight, or an accident.
const MIN_SOCKETS: u32 = 20;
/// A response has arrived within this long of its request. Later data is a subscription's, which is read at leisure.
const RESPONSE_WITHIN: Windows = 0.25;
/// While their number still rises, the growth rule gets this long to report them with their pace.
const LEFT_TO_GROWTH: Windows = 3.0;

/// Whether a socket holds the response to its own request, and nothing has come to read it.
pub fn is_unread(context: &Context, held: &Held) -> bool {
    let socket = held.socket;
    socket.unread >= Socket::RESPONSE_BYTES
        && held.group.direction == Direction::Outbound
        && context.is_stale(socket)
        && socket.sent.segments > 0
        && context.clock.windows_in(socket.silent_ms.saturating_sub(socket.idle_ms)) <= RESPONSE_WITHIN
        && !held.usage.reads_late
}

pub fn bytes<'a>(sockets: impl Iterator<Item = &'a Held<'a>>) -> u64 {
    sockets.map(|held| u64::from(held.socket.unread) * u64::from(held.socket.weight)).sum()
}

pub fn evaluate(context: &Context, view: &OwnerView, muted: bool) -> Option<Candidate> {
    let (clock, slot) = (context.clock, Slot::Unread { muted });
    let is_open = context.open.in_slot(view.owner, &slot).is_some();
    let all = view.populations.iter().flat_map(|population| &population.sockets);
    let is_suspect =
        |held: &&Held| is_unread(context, held) && context.mutes(FindingKind::Unread, held) == muted;
    let unread: Vec<_> = all.clone().filter(is_suspect).collect();
    let least = if is_open { MIN_SOCKETS / 2 } else { MIN_SOCKETS };
    // A relay stops reading from upstream for each client that stops reading, so each such client excuses one socket.
    // Relayed sockets that are backed up but not yet stale use up those excuses first.
    let excused = || {
        let blocked = all.clone().filter(|held| held.has_live_client() && held.socket.unacknowledged > 0);
        let relayed = all.clone().filter(|held| held.has_twin && held.group.direction == Direction::Outbound);
        let backed_up =
            relayed.filter(|held| held.socket.unread >= Socket::RESPONSE_BYTES && !is_unread(context, held));
        Held::count(blocked).saturating_sub(Held::count(backed_up))
    };
    let count = Held::count(unread.iter().copied());
    if count < least || count < least + excused() {
        return None;
    }
    let silences = || unread.iter().map(|held| clock.windows_in(held.socket.idle_ms));
    let total = view.history.total(Side::Outbound);
    let is_rising =
        silences().any(|silent| silent < 2.0 * UNUSED_AFTER) && total.floor.risen(&(0.0..UNUSED_AFTER)) > 0;
    if !is_open && is_rising && silences().all(|silent| silent < LEFT_TO_GROWTH) {
        return None;
    }
    let evidence = Unread { bytes: bytes(unread.iter().copied()) };
    let sockets = Sockets::of(Direction::Outbound, unread.iter().map(|held| held.socket));
    let candidate = Candidate::new(slot, about(view, Side::Outbound, FindingKind::Unread, &unread), evidence);
    let provenance = context.provenance(Side::Outbound, &unread);
    Some(Candidate { provenance, ..candidate.holding(sockets, total.count.points(clock)) })
}
