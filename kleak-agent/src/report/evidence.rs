//! A finding's evidence as JSON. Its keys are public.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{limits, origins};
use crate::{
    findings::{
        candidate::{Candidate, Evidence, LeakingGroup, Pace, Pile},
        sockets::Peer,
    },
    snapshot::Direction,
    symbols::Frame,
};

const GROUPS_IN_EVIDENCE: usize = 10;

/// An item of `evidence.groups`.
#[derive(Debug, Serialize, Deserialize)]
pub struct GroupEvidence {
    pub pid: u32,
    pub count: u32,
    pub wait_reason: String,
    pub blocked_in: String,
    pub blocked_at: String,
    pub created_by: String,
    pub created_at: String,
    pub stack: Vec<Frame>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub growth_per_minute: Option<f64>,
}

pub fn evidence(candidate: &Candidate) -> Map<String, Value> {
    let mut evidence = Map::new();
    let mut add = |part: Value| evidence.extend(part.as_object().cloned().unwrap_or_default());
    if let Some(sockets) = &candidate.sockets {
        let is_inbound = candidate.about.direction() == Some(Direction::Inbound);
        let (name, top) =
            if is_inbound { ("clients", "top_clients") } else { ("destinations", "top_destinations") };
        let peers: Vec<_> = sockets.peers.iter().map(|it| peer(it, is_inbound)).collect();
        add(
            json!({"sockets": sockets.states.total(), "states": sockets.states.to_map(), name: sockets.peer_count, top: peers}),
        );
    }
    if let Some(Pace::PerSecond(per_second)) = candidate.pace {
        add(json!({"growth_per_hour": rounded(per_second * 3600.0)}));
    }
    if !candidate.companions.is_empty() {
        add(json!({"along_with": candidate.companions.iter().map(limits::grown_json).collect::<Vec<_>>()}));
    }
    add(match &candidate.evidence {
        Evidence::Descriptors { grown, .. } => limits::grown_json(grown),
        Evidence::DescriptorsReleased(kind) => {
            json!({"type": kind.as_str(), "count": 0, "gained": 0, "targets": []})
        }
        Evidence::FullProcess(full) => limits::full_process_json(full),
        Evidence::FullRange(range) => limits::full_range_json(range),
        Evidence::Pile(pile) => pile_evidence(pile, candidate.size),
        Evidence::Released => {
            json!({"sockets": 0, "states": {}, "unused": 0, "stale": 0, "oldest_seconds": 0})
        }
        Evidence::Filling { unused, stale, oldest } => {
            json!({"unused": unused, "stale": stale, "oldest_seconds": oldest.as_secs()})
        }
        Evidence::Unanswered => Value::Null,
        Evidence::Doubling { period } => json!({"doubling_seconds": rounded(period.as_secs_f32())}),
        Evidence::Unread { bytes } => json!({"unread_bytes": bytes}),
        Evidence::WriteAfterFin { per_second, broken_pipes } => {
            json!({"per_second": rounded(*per_second), "broken_pipes": broken_pipes})
        }
        Evidence::ResetStorm { per_second, by_cause: [refused, received, sent] } => {
            json!({"per_second": rounded(*per_second), "refused": refused, "received": received, "sent_with_unread_data": sent})
        }
        Evidence::Churn { per_second, closes_first } => {
            json!({"per_second": rounded(*per_second), "closes_first": closes_first})
        }
        Evidence::Stalled { wait, unacknowledged_bytes } => {
            json!({"stalled_seconds": wait.as_secs(), "unacknowledged_bytes": unacknowledged_bytes.unwrap_or(0)})
        }
        Evidence::AcceptQueue { queued, backlog } => json!({"queued": queued, "backlog": backlog}),
        Evidence::Goroutines { total, groups } => {
            let groups: Vec<_> = groups.iter().take(GROUPS_IN_EVIDENCE).map(group_evidence).collect();
            json!({"goroutines": total, "groups": groups})
        }
    });
    evidence.extend(candidate.provenance.iter().flat_map(|provenance| origins::evidence(provenance)));
    evidence
}

fn pile_evidence(pile: &Pile, unused: u32) -> Value {
    let mut evidence = json!({
        "sockets": pile.held.total(), "states": pile.held.to_map(), "unused": unused, "stale": pile.stale,
        "oldest_seconds": pile.oldest.as_secs(), "eof_read": pile.eof_read, "eof_unread": pile.eof_unread,
    });
    if pile.unread_bytes > 0 {
        evidence["unread_bytes"] = pile.unread_bytes.into();
    }
    if pile.one_look {
        evidence["one_look"] = true.into();
    }
    evidence
}

fn peer(peer: &Peer, is_client: bool) -> Value {
    let mut entry = peer.holder.as_ref().map_or_else(|| json!({}), |holder| json!(holder));
    entry["address"] = if is_client { json!(peer.address.ip) } else { json!(peer.address) };
    entry["sockets"] = peer.sockets.into();
    entry
}

fn group_evidence(LeakingGroup { process, group, per_second, .. }: &LeakingGroup) -> GroupEvidence {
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
