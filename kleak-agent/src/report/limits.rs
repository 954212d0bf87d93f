//! The words and the evidence for descriptors, ports and forecasts.

use std::{collections::BTreeMap, time::Duration};

use super::evidence::{CompanionEvidence, Evidence, TargetEvidence, TypeName};
use crate::{
    findings::{
        candidate::{Candidate, Excuse},
        limits::{FullProcess, FullRange, Grown, Resource, Target},
        sockets::dominates,
    },
    snapshot::{DescriptorType, Direction, SocketState, TypeCounts},
    text::{self, counted},
};

/// How many types a summary names.
const TYPES_IN_SUMMARY: usize = 3;
/// A type with fewer than one in this many of a full process's descriptors is not what fills it, and goes unnamed.
const LEAST_SHARE: u32 = 20;

/// As in `3 UDP sockets`.
pub fn descriptors(count: u32, kind: DescriptorType) -> String {
    let noun = match kind {
        DescriptorType::Tcp => "TCP socket",
        DescriptorType::Listener => "listener",
        DescriptorType::Udp => "UDP socket",
        DescriptorType::Unix => "Unix socket",
        DescriptorType::Netlink => "netlink socket",
        DescriptorType::Socket => "raw or other socket",
        DescriptorType::Pipe => "pipe end",
        DescriptorType::Eventfd => "eventfd",
        DescriptorType::Epoll => "epoll instance",
        DescriptorType::Inotify => "inotify instance",
        DescriptorType::Timerfd => "timerfd",
        DescriptorType::File => "open file",
        DescriptorType::Deleted => "deleted file",
        DescriptorType::Other => "other descriptor",
    };
    counted(count, noun)
}

/// The target that most of `count` descriptors have, in brackets, unless it only repeats their type.
///
/// A summary goes to logs and Events, which more people read than the evidence. So it holds no path.
fn place(target: Option<&Target>, count: u32) -> String {
    let Some(target) = target.filter(|it| dominates(it.count, count) && *it.name != *it.kind.as_str()) else {
        return String::new();
    };
    let words = match target {
        Target { peer: Some(peer), .. } => format!("to {peer}"),
        Target { name, .. } if name.ends_with('/') => "in one folder".into(),
        Target { name, .. } if name.contains(['/', '@']) => "on one path".into(),
        Target { name, .. } => name.to_string(),
    };
    if target.count < count { format!(" ({}: {words})", target.count) } else { format!(" ({words})") }
}

pub fn pile(grown: &Grown, is_near_limit: bool) -> String {
    let verdict = if is_near_limit { "with over half of the descriptors in use" } else { "never closed" };
    format!(
        "{}{}, {verdict}",
        descriptors(grown.gained, grown.kind),
        place(grown.targets.first(), grown.gained)
    )
}

/// Empty if nothing leaks along with a finding's own descriptors.
pub fn companions(companions: &[Grown]) -> String {
    let each: Vec<_> =
        companions.iter().take(TYPES_IN_SUMMARY).map(|it| descriptors(it.gained, it.kind)).collect();
    if each.is_empty() { String::new() } else { format!(", along with {}", each.join(" and ")) }
}

pub fn full_process(full: &FullProcess) -> String {
    let FullProcess { used, limit, types, targets, exits, has_exited } = full;
    let filling =
        types.ranked().into_iter().take(TYPES_IN_SUMMARY).filter(|(_, count)| *count >= used / LEAST_SHARE);
    let filling: Vec<_> = filling
        .map(|(kind, count)| {
            descriptors(count, kind) + &place(targets.iter().find(|it| it.kind == kind), count)
        })
        .collect();
    let filling = if filling.is_empty() { String::new() } else { format!(": {}", filling.join(", ")) };
    let state = if *has_exited { "were in use just before the process ended" } else { "in use" };
    let crashes = if *exits > u32::from(*has_exited) {
        format!("; {} so far ended there", counted(*exits, "process"))
    } else {
        String::new()
    };
    format!("{used} of {limit} descriptors {state}{filling}{crashes}")
}

/// `place` is as in ` to apiserver`.
pub fn full_range(range: &FullRange, place: &str) -> String {
    let held = match range.limit {
        Some(limit) => format!("{} of {limit}", range.held),
        None => range.held.to_string(),
    };
    if !range.is_failing {
        return format!("{held} ports{place} in use");
    }
    let is_explained = range.limit.is_none_or(|limit| dominates(range.held, limit));
    let rest = if is_explained { "" } else { ", and the rest are in TIME_WAIT, bound or reserved" };
    format!("{}{place} found no free port: {held} are held{rest}", counted(range.failed_connects, "connect"))
}

/// The end of a leak's summary.
pub fn forecast(candidate: &Candidate, left: Duration, resource: Resource) -> String {
    // A node sees its own limits. A server counts each open connection against one that kleak cannot see.
    let burdens_server = candidate.about.direction() == Some(Direction::Outbound)
        && candidate
            .sockets
            .as_ref()
            .is_some_and(|it| it.states[SocketState::Established] * 2 > it.states.total());
    let doubt = if burdens_server { ", unless the server's limit comes first" } else { "" };
    match (resource, left) {
        (Resource::Fds, Duration::ZERO) => "at the descriptor limit".into(),
        (Resource::Ports, Duration::ZERO) => "out of ports".into(),
        (Resource::Server, _) => "the server is full".into(),
        (Resource::Threads, Duration::ZERO) => "at the thread limit".into(),
        (Resource::Threads, _) => format!("thread limit in {}", text::duration(left)),
        (Resource::Fds, _) => format!("descriptor limit in {}{doubt}", text::duration(left)),
        (Resource::Ports, _) => format!("out of ports in {}{doubt}", text::duration(left)),
    }
}

pub fn excuse(excuse: Excuse) -> &'static str {
    match excuse {
        Excuse::Connections => "they grow with the process's connections",
        Excuse::Threads => "there are no more than the process's threads account for",
        Excuse::Distinct => {
            "they follow live files or peers that are each opened once, and are not heading for the limit"
        }
        Excuse::MoreProcesses => "it is the processes that multiply, and each holds as many as before",
        Excuse::InUse => "they are in use, so their number follows the load",
        Excuse::TooEarly => "too early to tell: they have not been seen to pile up for long enough",
    }
}

pub fn named_types(types: TypeCounts) -> BTreeMap<TypeName, u32> {
    types.ranked().into_iter().map(|(kind, count)| (TypeName(kind), count)).collect()
}

fn targets(targets: &[Target]) -> Vec<TargetEvidence> {
    let entry = |Target { kind, name, count, peer }: &Target| TargetEvidence {
        target: name.to_string(),
        count: *count,
        descriptor_type: TypeName(*kind),
        peer: peer.as_deref().cloned(),
    };
    targets.iter().map(entry).collect()
}

pub fn companion(grown: &Grown) -> CompanionEvidence {
    CompanionEvidence {
        descriptor_type: TypeName(grown.kind),
        count: grown.count,
        gained: grown.gained,
        targets: targets(&grown.targets),
    }
}

pub fn grown_evidence(grown: &Grown) -> Evidence {
    Evidence {
        descriptor_type: Some(TypeName(grown.kind)),
        count: Some(grown.count),
        gained: Some(grown.gained),
        targets: Some(targets(&grown.targets)),
        ..Evidence::default()
    }
}

pub fn full_process_evidence(full: &FullProcess) -> Evidence {
    Evidence {
        resource: Some(Resource::Fds),
        used: Some(full.used),
        limit: Some(full.limit),
        types: Some(named_types(full.types)),
        targets: Some(targets(&full.targets)),
        exits: Some(full.exits),
        ..Evidence::default()
    }
}

pub fn full_range_evidence(range: &FullRange) -> Evidence {
    Evidence {
        resource: Some(Resource::Ports),
        // A connect fails only when every port is taken, whoever has it.
        used: Some(range.limit.filter(|_| range.is_failing).unwrap_or(range.held)),
        limit: range.limit.map(u64::from),
        types: Some([(TypeName(DescriptorType::Tcp), range.held)].into()),
        failed_connects: Some(range.failed_connects),
        ..Evidence::default()
    }
}
