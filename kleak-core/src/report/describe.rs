//! Puts typed findings and notes into words.

use std::time::{Duration, SystemTime};

use super::{
    finding::{Change, Cleared, Finding, Note},
    gather::evidence,
};
use crate::{
    findings::{
        Detector, FindingKind, StoredFinding,
        candidate::{self, About, Candidate, Pace, Reason},
    },
    kinds::{connections::summary::Sockets, descriptors, full_server, limits, threads, words::Wording},
    observation::{Destination, Direction, Owner, SocketState},
    origins,
    ranking::dominates,
    text::{counted, rate},
};

pub fn changes(detector: &Detector, changed: &[StoredFinding]) -> Vec<Change> {
    let findings = changed.iter().map(|stored| finding(stored, &detector.settings.node));
    findings.map(|it| if it.cleared.is_some() { Change::Cleared(it) } else { Change::Opened(it) }).collect()
}

pub fn finding(stored: &StoredFinding, node: &str) -> Finding {
    let (about, candidate, forecast) = (&stored.about, &stored.latest.candidate, stored.forecast());
    let mut summary = summary(about, candidate);
    if let Some(Pace::PerSecond(per_second)) = candidate.pace {
        summary = format!("{summary}, growing by {}", rate(per_second));
    }
    summary += &descriptors::words::companions(&candidate.companions);
    if let Some(origin) = candidate.provenance.as_deref().and_then(origins::words::headline) {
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
        more_pids: candidate.more_pids,
        since: timestamp(stored.opened_at),
        summary: match forecast.nearest().filter(|_| about.kind != FindingKind::Exhausted) {
            Some((left, resource)) => {
                format!("{summary}; {}", limits::words::forecast(burdens_server(candidate), left, resource))
            }
            None => summary,
        },
        evidence: evidence(candidate),
        exhaustion_seconds: forecast.nearest().map(|(left, _)| left.as_secs_f64().round()),
        exhaustion: forecast.iter().map(|(left, resource)| (resource, left.as_secs_f64().round())).collect(),
        muted: stored.muted,
        cleared: stored.cleared.map(|(at, reason)| Cleared { at: timestamp(at), reason }),
    }
}

pub fn note(candidate::Note { about, pids, more_pids, count, is_growing, reason }: &candidate::Note) -> Note {
    let noun = match about.kind {
        FindingKind::Goroutines => "goroutine",
        FindingKind::Threads => "thread",
        FindingKind::Drained => "unanswered request",
        FindingKind::Exhausted => "connection",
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
        Reason::Descriptors(kind, _) => descriptors::words::descriptors(*count, *kind),
        Reason::Draining(size) => format!("{count} of a pool of {}", counted(*size, "connection")),
        _ => counted(*count, noun),
    };
    let reason = match reason {
        Reason::Descriptors(_, excuse) => descriptors::words::excuse(*excuse).into(),
        Reason::Threads(excuse) => threads::words::excuse(*excuse).into(),
        Reason::Draining(_) => {
            "the pool passes them over, as if they were borrowed and never returned".into()
        }
        Reason::WaitsFor(server) => {
            format!("it waits for {server}, which has stopped answering, as a locked database does")
        }
        Reason::Full(occupants) => full_server::evidence::occupied_by(occupants),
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
        Reason::FollowsConnections => {
            "they grow with the connections that the process serves, or with their streams".into()
        }
        Reason::TooEarly => "too early to tell: they have not been seen to pile up for long enough".into(),
        Reason::NotGrowing => "their number does not grow, as with an idle pool".into(),
    };
    let (direction, destination) = group(about);
    let summary = format!("{members}{}{course}", place(about, None));
    Note {
        kind: about.kind,
        owner: Owner::clone(&about.owner),
        direction,
        destination,
        pids: pids.clone(),
        more_pids: *more_pids,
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

/// `opened` is what the finding was about when it opened. Its sockets may have moved to another destination since.
fn summary(opened: &About, candidate: &Candidate) -> String {
    // With no socket left there is no present destination.
    let about = if candidate.size == 0 { opened } else { &candidate.about };
    let place = &place(about, candidate.sockets.as_ref());
    let wording =
        Wording { kind: opened.kind, size: candidate.size, place, is_growing: candidate.pace.is_some() };
    candidate.evidence.words().summary(&wording)
}

/// Whether a server holds the other ends of most of these sockets, so that its limit may come first.
fn burdens_server(candidate: &Candidate) -> bool {
    let is_mostly_open = |it: &Sockets| it.states[SocketState::Established] * 2 > it.states.total();
    candidate.about.direction() == Some(Direction::Outbound)
        && candidate.sockets.as_ref().is_some_and(is_mostly_open)
}

/// In RFC 3339.
pub fn timestamp(since_epoch: Duration) -> String {
    humantime::format_rfc3339_seconds(SystemTime::UNIX_EPOCH + since_epoch).to_string()
}
