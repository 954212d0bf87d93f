//! The words and the public evidence for descriptors, which other kinds list too.

use std::collections::BTreeMap;

use super::evidence::{DescriptorPile, DescriptorsTo, Excuse, Grown};
use crate::{
    kinds::words::{Wording, Words},
    observation::{DescriptorType, TypeCounts},
    ranking::dominates,
    report::evidence::{CompanionEvidence, Evidence, TargetEvidence, TypeName},
    text::counted,
};

/// How many types a summary names.
pub const TYPES_IN_SUMMARY: usize = 3;

impl Words for DescriptorPile {
    fn summary(&self, _: &Wording) -> String {
        let Grown { kind, gained, targets, .. } = &self.grown;
        if self.episode.released_at.is_some() {
            return format!(
                "the {} descriptors have just gone; watching whether they pile up again",
                kind.as_str()
            );
        }
        let verdict = if self.episode.members.is_near_limit {
            "with over half of the descriptors in use"
        } else {
            "never closed"
        };
        format!("{}{}, {verdict}", descriptors(*gained, *kind), place(targets.first(), *gained))
    }

    fn evidence(&self, _: u32) -> Evidence {
        let grown = &self.grown;
        Evidence {
            descriptor_type: Some(TypeName(grown.kind)),
            count: Some(grown.count),
            gained: Some(grown.gained),
            targets: Some(targets(&grown.targets)),
            ..Evidence::default()
        }
    }
}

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
pub fn place(target: Option<&DescriptorsTo>, count: u32) -> String {
    let Some(target) = target.filter(|it| dominates(it.count, count) && *it.name != *it.kind.as_str()) else {
        return String::new();
    };
    let words = match target {
        DescriptorsTo { peer: Some(peer), .. } => format!("to {peer}"),
        DescriptorsTo { name, .. } if name.ends_with('/') => "in one folder".into(),
        DescriptorsTo { name, .. } if name.contains(['/', '@']) => "on one path".into(),
        DescriptorsTo { name, .. } => name.to_string(),
    };
    if target.count < count { format!(" ({}: {words})", target.count) } else { format!(" ({words})") }
}

/// Empty if nothing leaks along with a finding's own descriptors.
pub fn companions(companions: &[Grown]) -> String {
    let each: Vec<_> =
        companions.iter().take(TYPES_IN_SUMMARY).map(|it| descriptors(it.gained, it.kind)).collect();
    if each.is_empty() { String::new() } else { format!(", along with {}", each.join(" and ")) }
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

pub fn targets(targets: &[DescriptorsTo]) -> Vec<TargetEvidence> {
    let entry = |DescriptorsTo { kind, name, count, peer }: &DescriptorsTo| TargetEvidence {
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
