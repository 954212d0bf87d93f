//! What the rules for symptoms are given to judge.

use super::{track::Track, tracks::Tracks};
use crate::{
    findings::{
        candidate::{About, Candidate, Slot},
        kind::FindingKind,
    },
    kinds::{context::Context, seen::Seen},
    observation::{Destination, Group, GroupKey, Socket},
};

/// One group at one census, or the sum of several.
pub struct GroupView<'a> {
    pub context: &'a Context<'a>,
    pub key: &'a GroupKey,
    pub track: &'a Track,
    pub groups: &'a [&'a Group],
    pub tracks: &'a Tracks,
}

impl GroupView<'_> {
    pub fn sockets(&self) -> impl Iterator<Item = &Socket> + Clone {
        self.groups.iter().flat_map(|group| &group.sockets)
    }

    /// As findings name it: every sum is `*`.
    pub fn destination(&self) -> Destination {
        if self.key.destination.is_sum() { Destination::All } else { self.key.destination.clone() }
    }

    pub fn is_open(&self, kind: FindingKind) -> bool {
        self.context
            .open
            .in_slot(&self.key.owner, &Slot::Symptom(kind, self.key.direction, self.destination()))
            .is_some()
    }

    pub fn symptom(&self, kind: FindingKind, to: Destination, evidence: impl Into<Seen>) -> Candidate {
        let about = About::new(&self.key.owner, Some((self.key.direction, to.clone())), kind);
        Candidate::new(Slot::Symptom(kind, self.key.direction, to), about, evidence)
    }
}
