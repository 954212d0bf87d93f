//! What a rule proposes when it finds its pattern, or sees growth that it can explain.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::kind::{Class, ClearReason, FindingKind};
use crate::{
    growth::Point,
    kinds::{
        connections::{
            place::{Place, Side},
            summary::Sockets,
        },
        descriptors::evidence::{Excuse, Grown},
        full_server::evidence::Occupant,
        limits::evidence::Forecast,
        seen::Seen,
        threads,
    },
    observation::{DescriptorType, Destination, Direction, GroupKey, Owner, stacks::Watch},
    origins::provenance::Provenance,
    ranking::first_pids,
    selectors::selector::Labels,
};

/// What one rule says of one owner at one census.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Candidate {
    pub slot: Slot,
    pub about: About,
    /// It also holds what the rule needs to follow the finding, and is handed back to it at the next census.
    pub evidence: Seen,
    /// How many descriptors or goroutines, or events in a minute, are behind it.
    pub size: u32,
    /// The processes to blame.
    pub pids: Vec<u32>,
    /// How many more processes there are than `pids` lists.
    #[serde(default)]
    pub more_pids: usize,
    pub sockets: Option<Sockets>,
    /// The code that its members come from.
    pub provenance: Option<Box<Provenance>>,
    /// What `--stacks` must watch to learn that, if the members are not connections and more are coming.
    #[serde(skip)]
    pub watch: Option<Watch>,
    /// The other types of descriptor that have grown with it.
    pub companions: Vec<Grown>,
    pub pace: Option<Pace>,
    pub forecast: Forecast,
    /// When the growth began, since boot.
    pub onset: Option<Duration>,
    pub history: Vec<Point>,
}

/// What identifies a finding or a note: its labels in metrics and alerts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct About {
    pub owner: Arc<Owner>,
    /// Absent for a whole process.
    pub group: Option<(Direction, Destination)>,
    pub kind: FindingKind,
    /// This one is only a symptom, although its kind is usually a leak.
    #[serde(default)]
    pub is_symptom: bool,
}

/// An owner has at most one finding in each slot, whatever its sockets' state and destination are by now.
/// Muted sockets are judged apart and have slots of their own, so that a muted leak cannot hide another.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Slot {
    Doubling {
        side: Side,
        muted: bool,
    },
    Pile {
        side: Side,
        muted: bool,
    },
    Unread {
        muted: bool,
    },
    Goroutines,
    Threads,
    Descriptors,
    /// A process that is out of descriptors. Being out of ports is a symptom of one destination.
    Exhausted,
    Symptom(FindingKind, Direction, Destination),
    FullServer(Destination),
}

/// How fast the sockets behind a candidate grow.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Pace {
    PerSecond(f32),
    DoublingEvery(Duration),
}

/// Growth or a level that accuses nobody, with the reason.
#[derive(Clone, Debug)]
pub struct Note {
    pub about: About,
    pub pids: Vec<u32>,
    /// How many more processes there are than `pids` lists.
    pub more_pids: usize,
    pub count: u32,
    pub is_growing: bool,
    pub reason: Reason,
}

/// Why growth or a level is no finding.
#[derive(Clone, Debug)]
pub enum Reason {
    InUse,
    /// It matches growth in the other direction.
    Relayed,
    /// The process relays, and this other one holds the connections open.
    HeldBy(Arc<Owner>),
    NotPassedOver,
    OldOnesLeave,
    Moved,
    MoreClients,
    FollowsConnections,
    TooEarly,
    NotGrowing,
    Descriptors(DescriptorType, Excuse),
    Threads(threads::evidence::Excuse),
    /// A pool of this size has stopped using some of its connections, while it uses the others.
    Draining(u32),
    /// The process's requests to this destination go unanswered.
    WaitsFor(Destination),
    /// This server turns clients away, and these hold its connections.
    Full(Vec<Occupant>),
}

impl Note {
    pub fn new(about: About, pids: impl IntoIterator<Item = u32>, count: u32, reason: Reason) -> Self {
        let (pids, more_pids) = first_pids(pids);
        Self { about, pids, more_pids, count, is_growing: false, reason }
    }

    pub fn growing(self, is_growing: bool) -> Self {
        Self { is_growing, ..self }
    }
}

impl About {
    /// A leak, or a process at its limit. These get a report, and the first share of every allowance.
    pub fn is_serious(&self) -> bool {
        self.class() == Class::Leak || matches!(self.kind, FindingKind::Exhausted | FindingKind::Drained)
    }

    pub fn new(owner: &Arc<Owner>, group: Option<(Direction, Destination)>, kind: FindingKind) -> Self {
        Self { owner: owner.clone(), group, kind, is_symptom: false }
    }

    pub fn of_group(key: &GroupKey, kind: FindingKind) -> Self {
        Self::new(&key.owner, Some((key.direction, key.destination.clone())), kind)
    }

    pub fn direction(&self) -> Option<Direction> {
        self.group.as_ref().map(|(direction, _)| *direction)
    }

    pub fn group_key(&self) -> Option<GroupKey> {
        let (direction, destination) = self.group.clone()?;
        Some(GroupKey { owner: self.owner.clone(), direction, destination })
    }

    pub fn is_group(&self, key: &GroupKey) -> bool {
        let is_it =
            |(direction, to): &(_, Destination)| *direction == key.direction && *to == key.destination;
        self.owner == key.owner && self.group.as_ref().is_some_and(is_it)
    }

    pub fn class(&self) -> Class {
        if self.is_symptom { Class::Symptom } else { self.kind.class(self.direction()) }
    }

    pub fn labels(&self) -> Labels<'_> {
        let group = self.group.as_ref().map(|(direction, destination)| (*direction, destination));
        Labels { owner: &self.owner, kind: self.kind, class: self.class(), group }
    }
}

impl Candidate {
    pub fn new(slot: Slot, about: About, evidence: impl Into<Seen>) -> Self {
        Self {
            slot,
            about,
            evidence: evidence.into(),
            size: 0,
            pids: Vec::new(),
            more_pids: 0,
            sockets: None,
            provenance: None,
            watch: None,
            companions: Vec::new(),
            pace: None,
            forecast: Forecast::default(),
            onset: None,
            history: Vec::new(),
        }
    }

    /// Makes it about these sockets, and blames their holders.
    pub fn holding(self, sockets: Sockets, history: Vec<Point>) -> Self {
        let pids = sockets.holders.iter().map(|(pid, _)| *pid).collect();
        let more_pids = sockets.more_holders;
        Self { size: sockets.states.total(), pids, more_pids, sockets: Some(sockets), history, ..self }
    }

    /// Blames processes, whatever they hold.
    pub fn blaming(self, size: u32, pids: impl IntoIterator<Item = u32>) -> Self {
        let (pids, more_pids) = first_pids(pids);
        Self { size, pids, more_pids, ..self }
    }

    /// Whether it is about the population of this side and place. A candidate that lists no place covers its whole side.
    pub fn covers(&self, side: Side, place: &Place) -> bool {
        let has_place = match &self.evidence {
            Seen::Doubling(doubling) => doubling.place.as_ref().is_none_or(|it| it == place),
            other => other.pile().is_none_or(|pile| pile.members.places.contains(place)),
        };
        has_place
            && match self.slot {
                Slot::Doubling { side: own, .. } | Slot::Pile { side: own, .. } => own == side,
                Slot::Unread { .. } => side == Side::Outbound,
                _ => false,
            }
    }

    /// The note that takes its place, because `reason` explains it.
    pub fn demoted(self, reason: Reason) -> Note {
        let note = Note::new(self.about, self.pids, self.size, reason).growing(self.pace.is_some());
        Note { more_pids: self.more_pids, ..note }
    }
}

/// What the rules make of one census.
#[derive(Debug, Default)]
pub struct Proposals {
    pub candidates: Vec<Candidate>,
    pub notes: Vec<Note>,
    /// The open findings that end now, for a reason that the store cannot see.
    pub ended: BTreeMap<(Arc<Owner>, Slot), ClearReason>,
    /// The pids whose connections have begun to grow.
    pub growing: Vec<u32>,
    /// The pids with a pool that keeps losing connections.
    pub draining: Vec<u32>,
    /// The groups that lead to a server which is full.
    pub crowded: FxHashSet<GroupKey>,
    /// The outbound groups that have stranded sockets, and how many.
    pub stranded: Vec<(GroupKey, u32)>,
}
