//! Gathers a finding's evidence from what its rule proposed.

use std::collections::BTreeMap;

use super::{
    evidence::{Evidence, GroupEvidence, Groups, PeerEvidence, TypeName},
    limits, origins,
};
use crate::{
    findings::{
        candidate::{Candidate, Evidence as Seen, LeakingGroup, Pace, Pile},
        sockets::{Peer, Sockets},
    },
    snapshot::Direction,
};

const GROUPS_IN_EVIDENCE: usize = 10;

pub fn evidence(candidate: &Candidate) -> Evidence {
    let is_inbound = candidate.about.direction() == Some(Direction::Inbound);
    let companions = &candidate.companions;
    let common = Evidence {
        growth_per_hour: match candidate.pace {
            Some(Pace::PerSecond(per_second)) => Some(rounded(per_second * 3600.0)),
            _ => None,
        },
        along_with: (!companions.is_empty()).then(|| companions.iter().map(limits::companion).collect()),
        ..candidate.sockets.as_ref().map(|sockets| of_sockets(sockets, is_inbound)).unwrap_or_default()
    };
    let origins = candidate.provenance.as_deref().map(origins::evidence).unwrap_or_default();
    of_kind(candidate).or(common).or(origins)
}

fn of_kind(candidate: &Candidate) -> Evidence {
    let none = Evidence::default();
    match &candidate.evidence {
        Seen::Descriptors { grown, .. } => limits::grown_evidence(grown),
        Seen::DescriptorsReleased(kind) => Evidence {
            descriptor_type: Some(TypeName(*kind)),
            count: Some(0),
            gained: Some(0),
            targets: Some(Vec::new()),
            ..none
        },
        Seen::FullProcess(full) => limits::full_process_evidence(full),
        Seen::FullRange(range) => limits::full_range_evidence(range),
        Seen::Pile(pile) => of_pile(pile, candidate.size),
        Seen::Released => Evidence {
            sockets: Some(0),
            states: Some(BTreeMap::new()),
            unused: Some(0),
            stale: Some(0),
            oldest_seconds: Some(0),
            ..none
        },
        Seen::Filling { unused, stale, oldest } => Evidence {
            unused: u32::try_from(*unused).ok(),
            stale: u32::try_from(*stale).ok(),
            oldest_seconds: Some(oldest.as_secs()),
            ..none
        },
        Seen::Unanswered => none,
        Seen::Doubling { period } => {
            Evidence { doubling_seconds: Some(rounded(period.as_secs_f32())), ..none }
        }
        Seen::Unread { bytes } => Evidence { unread_bytes: Some(*bytes), ..none },
        Seen::WriteAfterFin { per_second, broken_pipes } => {
            Evidence { per_second: Some(rounded(*per_second)), broken_pipes: Some(*broken_pipes), ..none }
        }
        Seen::ResetStorm { per_second, by_cause: [refused, received, sent] } => Evidence {
            per_second: Some(rounded(*per_second)),
            refused: Some(*refused),
            received: Some(*received),
            sent_with_unread_data: Some(*sent),
            ..none
        },
        Seen::Churn { per_second, closes_first } => {
            Evidence { per_second: Some(rounded(*per_second)), closes_first: Some(*closes_first), ..none }
        }
        Seen::Stalled { wait, unacknowledged_bytes } => Evidence {
            stalled_seconds: Some(wait.as_secs()),
            unacknowledged_bytes: Some(unacknowledged_bytes.unwrap_or(0)),
            ..none
        },
        Seen::AcceptQueue { queued, backlog } => {
            Evidence { queued: Some(*queued), backlog: Some(*backlog), ..none }
        }
        Seen::Goroutines { total, groups } => Evidence {
            goroutines: Some(*total),
            groups: Some(Groups::Goroutines(groups.iter().take(GROUPS_IN_EVIDENCE).map(group).collect())),
            ..none
        },
    }
}

fn of_sockets(sockets: &Sockets, is_inbound: bool) -> Evidence {
    let counts = Evidence {
        sockets: Some(sockets.states.total()),
        states: Some(sockets.states.to_map()),
        ..Evidence::default()
    };
    let (count, top) =
        (Some(sockets.peer_count), Some(sockets.peers.iter().map(|it| peer(it, is_inbound)).collect()));
    if is_inbound {
        Evidence { clients: count, top_clients: top, ..counts }
    } else {
        Evidence { destinations: count, top_destinations: top, ..counts }
    }
}

fn of_pile(pile: &Pile, unused: u32) -> Evidence {
    Evidence {
        sockets: Some(pile.held.total()),
        states: Some(pile.held.to_map()),
        unused: Some(unused),
        stale: Some(pile.stale),
        oldest_seconds: Some(pile.oldest.as_secs()),
        eof_read: Some(pile.eof_read),
        eof_unread: Some(pile.eof_unread),
        unread_bytes: (pile.unread_bytes > 0).then_some(pile.unread_bytes),
        one_look: pile.one_look.then_some(true),
        ..Evidence::default()
    }
}

fn peer(peer: &Peer, is_client: bool) -> PeerEvidence {
    PeerEvidence {
        address: if is_client { peer.address.ip.to_string() } else { peer.address.to_string() },
        sockets: peer.sockets,
        unused: None,
        holder: peer.holder.as_deref().cloned(),
    }
}

fn group(LeakingGroup { process, group, per_second, .. }: &LeakingGroup) -> GroupEvidence {
    let site = &group.site;
    GroupEvidence {
        pid: process.pid,
        count: group.count,
        wait_reason: site.wait_reason.to_string(),
        blocked_in: site.blocked_in.function.to_string(),
        blocked_at: site.blocked_in.position(),
        created_by: site.created_by.function.to_string(),
        created_at: site.created_by.position(),
        stack: group.stack.clone(),
        growth_per_minute: per_second.map(|per_second| rounded(per_second * 60.0)),
    }
}

/// A measured value, to three decimals.
fn rounded(value: f32) -> f64 {
    (f64::from(value) * 1000.0).round() / 1000.0
}
