//! Puts typed findings and notes into words.

use std::time::{Duration, SystemTime};

use super::{
    finding::{Change, Cleared, Finding, Note},
    gather::evidence,
    limits, origins,
};
use crate::{
    findings::{
        Detector, FindingKind, StoredFinding,
        candidate::{About, Candidate, Evidence, GoroutineSign, LeakingGroup, Pace, Pile, Reason, Remark},
        sockets::{Sockets, dominates},
    },
    goroutines::SECOND_LOOK,
    naming::{Destination, Owner},
    snapshot::Direction,
    text::{self, counted, rate},
};

/// One leak often strands two or three goroutines, and any of them may be the one that names the cause.
const GROUPS_IN_SUMMARY: usize = 3;

pub fn changes(detector: &Detector, changed: &[StoredFinding]) -> Vec<Change> {
    let findings = changed.iter().map(|stored| finding(stored, &detector.settings().node));
    findings.map(|it| if it.cleared.is_some() { Change::Cleared(it) } else { Change::Opened(it) }).collect()
}

pub fn finding(stored: &StoredFinding, node: &str) -> Finding {
    let (about, candidate, forecast) = (&stored.about, &stored.account.candidate, stored.forecast());
    let mut summary = summary(about, candidate);
    if let Some(Pace::PerSecond(per_second)) = candidate.pace {
        summary = format!("{summary}, growing by {}", rate(per_second));
    }
    summary += &limits::companions(&candidate.companions);
    if let Some(origin) = candidate.provenance.as_deref().and_then(origins::headline) {
        summary = format!("{summary}; {origin}");
    }
    let (direction, destination) = group(about);
    Finding {
        kind: about.kind,
        class: about.class(),
        node: node.to_owned(),
        owner: Owner::clone(&about.owner),
        workload: stored.workload.name.clone(),
        workload_kind: stored.workload.kind.clone(),
        image: stored.workload.image.clone(),
        direction,
        destination,
        pids: candidate.pids.clone(),
        since: timestamp(stored.opened_at),
        summary: match forecast.nearest().filter(|_| about.kind != FindingKind::Exhausted) {
            Some((left, resource)) => format!("{summary}; {}", limits::forecast(candidate, left, resource)),
            None => summary,
        },
        evidence: evidence(candidate),
        exhaustion_seconds: forecast.nearest().map(|(left, _)| left.as_secs_f64().round()),
        exhaustion: forecast.iter().map(|(left, resource)| (resource, left.as_secs_f64().round())).collect(),
        muted: stored.muted,
        cleared: stored.cleared.map(|(at, reason)| Cleared { at: timestamp(at), reason }),
    }
}

pub fn note(Remark { about, pids, count, is_growing, reason }: &Remark) -> Note {
    let noun = match about.kind {
        FindingKind::Goroutines => "goroutine",
        _ if *is_growing => "connection",
        FindingKind::Abandoned => "unused connection",
        _ => "ended connection",
    };
    let course = match about.kind {
        _ if !is_growing => "",
        FindingKind::Doubling => ", doubling",
        _ => ", growing",
    };
    let is_inbound = about.direction() == Some(Direction::Inbound);
    let members = match reason {
        Reason::Descriptors(kind, _) => limits::descriptors(*count, *kind),
        _ => counted(*count, noun),
    };
    let reason = match reason {
        Reason::Descriptors(_, excuse) => limits::excuse(*excuse).into(),
        Reason::InUse => "they are in use, so their number follows the load".into(),
        Reason::Relayed if is_inbound => "its outbound connections grow with them, as a proxy's do".into(),
        Reason::Relayed => "its inbound connections grow with them, as a proxy's do".into(),
        Reason::HeldBy(holder) => format!("it has passed on the close, and waits for {holder}"),
        Reason::NotPassedOver => {
            "it does not dial a peer again while it has an unused connection to it".into()
        }
        Reason::OldOnesLeave => "others that were unused for as long have been closed or used again".into(),
        Reason::Moved => "they have moved here from other destinations, and the total does not grow".into(),
        Reason::MoreClients => "it is the clients that multiply, and each holds only a few".into(),
        Reason::FollowsConnections => "they grow with the connections that the process serves".into(),
        Reason::TooEarly => "too early to tell: they have not been seen to pile up for long enough".into(),
        Reason::NotGrowing => "their number does not grow, as with an idle or a drained pool".into(),
    };
    let (direction, destination) = group(about);
    let summary = format!("{members}{}{course}", place(about, None));
    Note {
        kind: about.kind,
        owner: Owner::clone(&about.owner),
        direction,
        destination,
        pids: pids.clone(),
        summary,
        reason,
    }
}

fn group(about: &About) -> (String, String) {
    let names = about.group.as_ref().map(|(direction, to)| (direction.as_str().to_owned(), to.to_string()));
    names.unwrap_or_default()
}

/// ` to apiserver` or ` on :8080`, and who is at the other end if that is on this node and has no name yet.
fn place(about: &About, sockets: Option<&Sockets>) -> String {
    let holder = sockets.and_then(|sockets| {
        sockets.peers.first().filter(|peer| dominates(peer.sockets, sockets.states.total()))?.holder.as_ref()
    });
    match (&about.group, holder) {
        (None, _) => String::new(),
        (Some((Direction::Inbound, Destination::All)), _) => " on several ports".into(),
        (Some((_, Destination::All)), _) => " to several destinations".into(),
        (Some((_, Destination::Unknown)), _) => " to an unknown address".into(),
        (Some((Direction::Inbound, port)), Some(holder)) => format!(" on {port} from {holder}"),
        (Some((Direction::Inbound, port)), None) => format!(" on {port}"),
        (Some((_, Destination::Address(peer))), Some(holder)) => format!(" to {holder} on :{}", peer.port),
        (Some((_, destination)), _) => format!(" to {destination}"),
    }
}

/// `opened` is what the finding went by when it opened. Its sockets may have moved on since.
fn summary(opened: &About, candidate: &Candidate) -> String {
    // With no socket left there is no present destination.
    let about = if candidate.size == 0 { opened } else { &candidate.about };
    let (place, size) = (place(about, candidate.sockets.as_ref()), candidate.size);
    let connections = counted(size, "connection");
    match &candidate.evidence {
        Evidence::Pile(pile) => pile_summary(opened.kind, pile, size, &place),
        Evidence::Released => {
            format!("the unused connections{place} have just gone; watching whether they pile up again")
        }
        Evidence::Filling { .. } => format!("{connections}{place}, with over half of the descriptors in use"),
        Evidence::Doubling { period } => {
            let tense = if candidate.pace.is_some() { "doubling" } else { "after doubling" };
            format!("{connections}{place}, {tense} every {}", text::duration(*period))
        }
        Evidence::Unread { bytes } => {
            format!(
                "{}{place} hold {} that was never read",
                counted(size, "stale connection"),
                text::bytes(*bytes)
            )
        }
        Evidence::WriteAfterFin { per_second, .. } => {
            format!(
                "broken pipes{place} at {}: it keeps writing after the peer has closed",
                rate(*per_second)
            )
        }
        Evidence::ResetStorm { per_second, by_cause } => {
            let causes =
                ["connects are refused", "the peer resets connections in use", "it closes with data unread"];
            let cause = by_cause.iter().zip(causes).max().map_or("", |(_, cause)| cause);
            format!("resets{place} at {}: mostly, {cause}", rate(*per_second))
        }
        Evidence::Churn { per_second, closes_first } => {
            let risk = if *closes_first {
                "; this side closes first, so ports run out near 470/s to one address"
            } else {
                ""
            };
            format!("new connections{place} at {}{risk}", rate(*per_second))
        }
        Evidence::Stalled { wait, unacknowledged_bytes } => {
            let what = if unacknowledged_bytes.is_some() { "with data unacknowledged" } else { "silent" };
            format!("{connections}{place} {what} for {}: the peer seems gone", text::duration(*wait))
        }
        Evidence::AcceptQueue { .. } => {
            format!("the accept queue{place} stays full: {connections} not yet accepted")
        }
        Evidence::Descriptors { grown, is_near_limit } => limits::pile(grown, *is_near_limit),
        Evidence::DescriptorsReleased(kind) => {
            format!("the {} descriptors have just gone; watching whether they pile up again", kind.as_str())
        }
        Evidence::FullProcess(full) => limits::full_process(full),
        Evidence::FullRange(range) => limits::full_range(range, &place),
        Evidence::Unanswered => format!("{}{place} waiting for an answer", counted(size, "connect")),
        Evidence::Goroutines { groups, .. } => {
            let more = groups.len().checked_sub(GROUPS_IN_SUMMARY).filter(|more| *more > 0);
            let clauses = groups.iter().take(GROUPS_IN_SUMMARY).map(clause);
            clauses.chain(more.map(|more| counted(more, "more group"))).collect::<Vec<_>>().join("; ")
        }
    }
}

fn pile_summary(kind: FindingKind, pile: &Pile, size: u32, place: &str) -> String {
    let connections = counted(size, "connection");
    let what = match kind {
        FindingKind::CloseWait => format!("{connections}{place} closed by the peer and still held"),
        FindingKind::DeadFd => format!("{} held for dead connections{place}", counted(size, "descriptor")),
        FindingKind::HalfClosed => format!("{connections}{place} shut down and still waiting for the peer"),
        _ if pile.one_look => format!("{connections}{place} that fell silent one by one"),
        _ => format!("{}{place}, never closed", counted(size, "unused connection")),
    };
    let detail = match kind {
        _ if FindingKind::of_pile(pile.state) != kind => format!(" (most are now {})", pile.state.as_str()),
        _ if pile.unread_bytes > 0 => format!(", with {} never read", text::bytes(pile.unread_bytes)),
        FindingKind::CloseWait if dominates(pile.eof_read, size) => ", EOF read".into(),
        FindingKind::CloseWait if dominates(pile.eof_unread, size) => ", EOF not read".into(),
        _ => String::new(),
    };
    let doubt =
        if pile.one_look { " (from one look, which cannot tell a leak from a quiet pool)" } else { "" };
    format!("{what}{detail}{doubt}")
}

fn clause(LeakingGroup { group, sign, per_second, .. }: &LeakingGroup) -> String {
    let caller = group.caller().map(|frame| format!(" under {}", frame.short_function())).unwrap_or_default();
    let course = match (sign, per_second) {
        (_, Some(per_second)) => format!("growing by {}", rate(*per_second)),
        (GoroutineSign::Growth { .. }, _) => "not growing at present".to_owned(),
        (GoroutineSign::Crowd, _) => "with nobody receiving".to_owned(),
        (GoroutineSign::StillCrowd, _) => {
            format!("unmoved for {} (one look cannot rule out a slow receiver)", text::duration(SECOND_LOOK))
        }
    };
    let (site, goroutines) = (&group.site, counted(group.count, "goroutine"));
    let creator = site.created_by.short_function();
    format!(
        "{goroutines} in {} at {}{caller}, started by {creator}, {course}",
        site.wait_reason, site.blocked_in
    )
}

/// In RFC 3339.
pub fn timestamp(since_epoch: Duration) -> String {
    humantime::format_rfc3339_seconds(SystemTime::UNIX_EPOCH + since_epoch).to_string()
}
