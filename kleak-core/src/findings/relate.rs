//! Sees all the candidates of one census together, so that one cause gives one finding.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    candidate::{About, Candidate, Proposals, Reason, Slot},
    kind::{ClearReason, FindingKind},
    settings::Settings,
    store::{FindingStore, is_muted},
};
use crate::{
    kinds::{
        connections::{evidence::Unread, place::Side},
        seen::Seen,
        threads,
    },
    observation::{DescriptorType, Destination, Direction, Observation, Owner, SocketState},
    ranking::dominates,
};

/// Drops or demotes the candidates that others account for, and ends the open findings that another replaces.
pub fn relate(
    proposals: &mut Proposals,
    store: &FindingStore,
    settings: &Settings,
    observation: &Observation,
) {
    let mut candidates = std::mem::take(&mut proposals.candidates);
    // A candidate about a sum of destinations takes the name of the one that dominates it, and so may share a slot with
    // that destination's own candidate. The smaller of the two stays, since the sum also counts other destinations.
    candidates.sort_by(|a, b| (&a.about.owner, &a.slot, a.size).cmp(&(&b.about.owner, &b.slot, b.size)));
    candidates.dedup_by(|a, b| a.about.owner == b.about.owner && a.slot == b.slot);

    let hung_servers = proposals.notes.iter().filter_map(|note| match &note.reason {
        Reason::WaitsFor(server) => Some((note.about.owner.clone(), server.clone())),
        _ => None,
    });
    let hung_servers: BTreeMap<_, _> = hung_servers.collect();
    for of_owner in candidates.chunk_by(|a, b| a.about.owner == b.about.owner) {
        let owner = &of_owner[0].about.owner;
        let is_open = |candidate: &Candidate| store.get(owner, &candidate.slot).is_some();
        let muted = |candidate: &Candidate| {
            store
                .get(owner, &candidate.slot)
                .map_or_else(|| is_muted(candidate, settings, &store.pods), |open| open.muted)
        };
        // An owner can have a symptom at each of thousands of destinations. Those never account for each other, so
        // they are compared only with the few candidates that are about more than one.
        let is_local = |it: &Candidate| match &it.slot {
            Slot::Symptom(kind, _, to) => *kind != FindingKind::Drained && !to.is_sum(),
            slot => matches!(slot, Slot::FullServer(_)),
        };
        let (all, general): (Vec<_>, Vec<_>) =
            (of_owner.iter().collect(), of_owner.iter().filter(|it| !is_local(it)).collect());
        for candidate in of_owner {
            let is_covered = if is_local(candidate) { &general } else { &all }.iter().any(|other| {
                (muted(candidate) || !muted(other))
                    && accounts_for(other, is_open(other), candidate, is_open(candidate))
            });
            if is_covered {
                proposals.ended.insert((owner.clone(), candidate.slot.clone()), ClearReason::Replaced);
            } else if let Some(server) =
                hung_servers.get(owner).filter(|_| holds_ended_clients(candidate) && !is_open(candidate))
            {
                proposals.notes.insert(0, candidate.clone().demoted(Reason::WaitsFor(server.clone())));
            } else if let Some(holder) =
                held_open_by(candidate).filter(|_| !is_open(candidate) && relays(observation, owner))
            {
                // The first note on a group is the one that is kept.
                proposals.notes.insert(0, candidate.clone().demoted(Reason::HeldBy(holder.clone())));
            } else {
                // Unread responses that came first keep their name, and take the pace of the growth that followed.
                let growth = general
                    .iter()
                    .find(|pile| matches!(candidate.slot, Slot::Unread { .. }) && holds_unread(pile));
                let pace = candidate.pace.or(growth.and_then(|pile| pile.pace));
                let mut candidate = Candidate { pace, ..candidate.clone() };
                // If the leak already has a finding, the empty pool is only a symptom of it.
                candidate.about.is_symptom |= general
                    .iter()
                    .any(|leak| is_open(leak) && !muted(leak) && is_same_pool(&candidate, leak));
                proposals.candidates.push(candidate);
            }
        }
    }
    // Descriptors that leak along with sockets are part of that finding, and need no note.
    proposals.notes.retain(|note| {
        let Reason::Descriptors(kind, _) = note.reason else { return true };
        !proposals.candidates.iter().any(|it| it.about.owner == note.about.owner && brings(it, kind))
    });
    proposals.notes.sort_by(|a, b| subject(&a.about).cmp(&subject(&b.about)));
    proposals.notes.dedup_by(|a, b| subject(&a.about) == subject(&b.about));
}

/// Whether the owner has connections in both directions, as a relay does.
fn relays(observation: &Observation, owner: &Owner) -> bool {
    let has = |direction| {
        observation.groups.iter().any(|it| *it.key.owner == *owner && it.key.direction == direction)
    };
    has(Direction::Inbound) && has(Direction::Outbound)
}

/// Of notes with equal subjects only one is kept. A group can have one on its growth and one on each limit, and a
/// whole process one of each kind.
fn subject(about: &About) -> impl Ord {
    let is_apart =
        about.group.is_none() || matches!(about.kind, FindingKind::Drained | FindingKind::Exhausted);
    (&about.owner, &about.group, is_apart.then_some(about.kind))
}

fn brings(candidate: &Candidate, kind: DescriptorType) -> bool {
    candidate.companions.iter().any(|companion| companion.kind == kind)
}

/// Whether `first` says all that `second` would. Of two that are equally good, the one that is open stays.
fn accounts_for(first: &Candidate, first_is_open: bool, second: &Candidate, second_is_open: bool) -> bool {
    if let Seen::Drained(pool) = &first.evidence {
        // Handlers that wait for the pool hold on to their clients' sockets.
        return !second_is_open
            && (holds_ended_clients(second) || pool.is_leak && is_same_pool(first, second));
    }
    match (&first.slot, &second.slot) {
        (Slot::Doubling { side: doubling, .. }, Slot::Pile { side, .. }) => match second.evidence.pile() {
            Some(pile) => pile.members.places.iter().all(|place| first.covers(*side, place)),
            None => doubling == side,
        },
        (Slot::Pile { .. } | Slot::Doubling { .. }, Slot::Descriptors) => {
            matches!(&second.evidence, Seen::DescriptorPile(pile) if pile.episode.members.is_near_limit && brings(first, pile.grown.kind))
        }
        (Slot::Threads, Slot::Descriptors) => {
            threads::rule::speaks_for(first, first_is_open, second, second_is_open) == Some(true)
        }
        (Slot::Descriptors, Slot::Threads) => {
            threads::rule::speaks_for(second, second_is_open, first, first_is_open) == Some(false)
        }
        // A goroutine that blocks in a system call keeps a thread.
        (Slot::Goroutines, Slot::Threads) => !second_is_open,
        (Slot::Pile { .. }, Slot::Unread { .. }) => !second_is_open && holds_unread_of(first, second),
        (Slot::Unread { .. }, Slot::Pile { .. }) => {
            first_is_open && !second_is_open && holds_unread_of(second, first)
        }
        (Slot::Symptom(kind, direction, to), Slot::Symptom(other, other_direction, other_to))
            if (kind, direction) == (other, other_direction) && !second_is_open =>
        {
            // A symptom over all destinations replaces those of single ones, unless one came first or has most of it.
            match (to, other_to) {
                (Destination::All, _) => !dominates(second.size, first.size),
                (_, Destination::All) => first_is_open || dominates(first.size, second.size),
                _ => false,
            }
        }
        _ => false,
    }
}

fn holds_ended_clients(candidate: &Candidate) -> bool {
    matches!(candidate.slot, Slot::Pile { side: Side::InboundEnded, .. })
}

/// Whether `pool` is about a drained pool, and `leak` a pile or unread responses at the same destination.
fn is_same_pool(pool: &Candidate, leak: &Candidate) -> bool {
    pool.about.kind == FindingKind::Drained
        && matches!(leak.slot, Slot::Pile { .. } | Slot::Unread { .. })
        && pool.about.group == leak.about.group
}

fn holds_unread(pile: &Candidate) -> bool {
    matches!(pile.slot, Slot::Pile { side: Side::Outbound, .. })
        && matches!(&pile.evidence, Seen::Pile(pile) if pile.unread_bytes > 0)
}

/// Whether most of the unread responses lie on the sockets of the pile.
fn holds_unread_of(pile: &Candidate, unread: &Candidate) -> bool {
    match (&pile.evidence, &unread.evidence) {
        (Seen::Pile(on_pile), Seen::Unread(Unread { bytes })) => on_pile.unread_bytes * 2 > *bytes,
        _ => false,
    }
}

/// For half-closed sockets: the process on this node that has been sent their FIN and does not close.
fn held_open_by(candidate: &Candidate) -> Option<&Arc<Owner>> {
    let sockets = candidate.sockets.as_ref().filter(|_| candidate.about.kind == FindingKind::HalfClosed)?;
    let peer =
        sockets.peers.first().filter(|peer| dominates(peer.sockets, sockets.states[SocketState::FinWait]))?;
    peer.holder.as_ref().filter(|holder| **holder != candidate.about.owner)
}
