//! What a rule is given to judge.

use super::{
    connections::{held::Held, history::OwnerView, place::Side, summary},
    limits::headroom::{Gauge, Headroom},
    seen::Seen,
};
use crate::{
    findings::{
        candidate::{About, Candidate, Slot},
        kind::FindingKind,
        settings::Settings,
    },
    growth::Clock,
    observation::{Destination, GroupKey, Observation, Owner, Socket, Trace},
    origins::{
        attribution,
        provenance::{MIN_TRACED, Provenance},
        traces::TraceHistory,
    },
    selectors::{pods::Pods, selector::Labels},
};

/// The findings that were open before this census, each as its rule last proposed it.
pub trait OpenFindings {
    fn in_slot(&self, owner: &Owner, slot: &Slot) -> Option<&Candidate>;
    /// The open findings of one owner, or of all. Each comes with the labels that it opened with.
    fn each(&self, owner: Option<&Owner>) -> Vec<(&About, &Candidate)>;
}

/// One census, and what every kind may ask about it.
pub struct Context<'a> {
    pub clock: &'a Clock,
    pub observation: &'a Observation,
    pub settings: &'a Settings,
    pub pods: &'a Pods,
    pub open: &'a dyn OpenFindings,
    pub headroom: &'a Headroom,
    pub traces: &'a TraceHistory,
}

impl Context<'_> {
    /// The evidence of the owner's open finding in that slot.
    pub fn open_evidence(&self, owner: &Owner, slot: &Slot) -> Option<&Seen> {
        self.open.in_slot(owner, slot).map(|candidate| &candidate.evidence)
    }

    /// Whether a selector would mute a finding of this kind about this socket's group.
    pub fn mutes(&self, kind: FindingKind, held: &Held) -> bool {
        let GroupKey { owner, direction, destination } = held.group;
        if !self.pods.may_mute(self.settings, owner) {
            return false;
        }
        let mutes = |destination| {
            self.pods.mutes(self.settings, &Labels::new(owner, kind, Some((*direction, destination))))
        };
        // A finding that opened before its address had a name still shows the address, so people mute it by that.
        let address = Destination::Address(held.socket.peer);
        let goes_by_address = || {
            self.open
                .each(Some(owner))
                .iter()
                .any(|(it, _)| it.group.as_ref().is_some_and(|(_, to)| *to == address))
        };
        mutes(destination) || *destination != address && mutes(&address) && goes_by_address()
    }

    /// How many descriptors a process has, and its limit.
    pub fn gauge(&self, pid: u32) -> Option<&Gauge> {
        self.headroom.of_pid(self.observation, pid)
    }

    /// Where leaked sockets come from, if they are outbound. Accepted ones all come from the server's one accept loop.
    pub fn provenance(&self, side: Side, leaked: &[&Held]) -> Option<Box<Provenance>> {
        (side == Side::Outbound).then(|| self.attribute(leaked, MIN_TRACED, |_| true))?
    }

    /// Where a small pool's lost connections come from. No healthy idle one is among them, so two traces are enough.
    /// A trace that shows steady use is left out: a lost connection is silent, so that trace is from before its loss.
    pub fn provenance_of_few(&self, lost: &[&Held]) -> Option<Box<Provenance>> {
        self.attribute(lost, 2, |trace| !trace.is_recurring)
    }

    fn attribute(
        &self,
        leaked: &[&Held],
        least: u32,
        counts: fn(&&Trace) -> bool,
    ) -> Option<Box<Provenance>> {
        let traced: Vec<_> =
            leaked.iter().map(|held| (held.socket, self.traces.trace(held.socket).filter(counts))).collect();
        (!leaked.is_empty()).then(|| Box::new(attribution::provenance(self.traces, &traced, least)))
    }

    pub fn is_stale(&self, socket: &Socket) -> bool {
        socket.idle() >= self.clock.stale_after
    }
}

/// The labels of a finding about some of an owner's sockets.
pub fn about(view: &OwnerView, side: Side, kind: FindingKind, sockets: &[&Held]) -> About {
    let group = (side.direction(), summary::destination(sockets));
    About::new(view.owner, Some(group), kind)
}
