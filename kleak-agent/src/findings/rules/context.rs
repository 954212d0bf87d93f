//! What a rule is given to judge.

use crate::{
    findings::{
        candidate::{About, Candidate, Evidence, Slot},
        kind::FindingKind,
        origins::{self, Provenance},
        selector::Labels,
        settings::Settings,
        store::FindingStore,
    },
    history::{Clock, Gauge, Headroom, Held, OwnerView, Side, TraceHistory, Track, Tracks},
    naming::{Destination, Group, GroupKey},
    observation::Observation,
    snapshot::Socket,
};

/// One census, and the findings that were open before it.
pub struct Context<'a> {
    pub clock: &'a Clock,
    pub observation: &'a Observation,
    pub settings: &'a Settings,
    pub store: &'a FindingStore,
    pub headroom: &'a Headroom,
    pub traces: &'a TraceHistory,
}

impl Context<'_> {
    /// Whether a selector would mute a finding of this kind about this socket's group.
    pub fn mutes(&self, kind: FindingKind, held: &Held) -> bool {
        let GroupKey { owner, direction, destination } = held.group;
        let mutes = |destination| {
            self.store
                .pods
                .mutes(self.settings, &Labels { owner, kind, group: Some((*direction, destination)) })
        };
        // A finding that opened before its address had a name keeps the address, and people mute what they see.
        let address = Destination::Address(held.socket.peer);
        let goes_by_address =
            || self.store.of(owner).any(|it| it.about.group.as_ref().is_some_and(|(_, to)| *to == address));
        mutes(destination)
            || *destination != address
                && self.store.pods.may_mute(self.settings, owner)
                && mutes(&address)
                && goes_by_address()
    }

    /// That of a process's descriptors.
    pub fn gauge(&self, pid: u32) -> Option<&Gauge> {
        self.headroom.of_pid(self.observation, pid)
    }

    /// Of leaked sockets, if they are outbound. Every accepted one has the same opener.
    pub fn provenance(&self, side: Side, leaked: &[&Held]) -> Option<Box<Provenance>> {
        let traced =
            || leaked.iter().map(|held| (held.socket, self.traces.trace(held.socket))).collect::<Vec<_>>();
        (side == Side::Outbound && !leaked.is_empty())
            .then(|| Box::new(origins::provenance(self.traces, &traced())))
    }

    pub fn is_stale(&self, socket: &Socket) -> bool {
        socket.idle() >= self.clock.stale_after
    }
}

/// What a finding about some of an owner's sockets goes by.
pub fn about(view: &OwnerView, side: Side, kind: FindingKind, sockets: &[&Held]) -> About {
    let group = (side.direction(), crate::findings::sockets::destination(sockets));
    About { owner: view.owner.clone(), group: Some(group), kind }
}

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
            .store
            .get(&self.key.owner, &Slot::Symptom(kind, self.key.direction, self.destination()))
            .is_some()
    }

    pub fn symptom(&self, kind: FindingKind, to: Destination, evidence: Evidence) -> Candidate {
        let about =
            About { owner: self.key.owner.clone(), group: Some((self.key.direction, to.clone())), kind };
        Candidate::new(Slot::Symptom(kind, self.key.direction, to), about, evidence)
    }
}
