//! What a rule proposes when it finds its pattern, or sees growth that it can explain.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use super::{
    kind::{Class, FindingKind},
    limits::{Forecast, FullProcess, FullRange, Grown},
    origins::Provenance,
    selector::Labels,
    sockets::Sockets,
};
use crate::{
    goroutines,
    history::{MAX_PIDS, Place, Point, Side, StateCounts, Windows},
    naming::{Destination, GroupKey, Owner},
    snapshot::{DescriptorType, Direction, ProcessId, SocketState},
};

/// One rule's account of one owner at one census.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Candidate {
    pub slot: Slot,
    pub about: About,
    pub evidence: Evidence,
    /// How many descriptors or goroutines, or events in a minute, are behind it.
    pub size: u32,
    /// The processes to blame.
    pub pids: Vec<u32>,
    pub sockets: Option<Sockets>,
    /// Of outbound sockets that have leaked.
    pub provenance: Option<Box<Provenance>>,
    /// The other types of descriptor that have grown with it.
    pub companions: Vec<Grown>,
    pub pace: Option<Pace>,
    pub forecast: Forecast,
    /// When the growth began, since boot.
    pub onset: Option<Duration>,
    pub history: Vec<Point>,
    /// Handed back to the rule at the next census.
    pub state: RuleState,
}

/// What a finding or a note goes by.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct About {
    pub owner: Arc<Owner>,
    /// Absent for a whole process.
    pub group: Option<(Direction, Destination)>,
    pub kind: FindingKind,
}

/// An owner has at most one finding in each slot, whatever its sockets' state and destination are by now.
/// What `--ignore` mutes has slots of its own, so that it cannot occupy another finding's.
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
    Descriptors,
    /// Of descriptors. That of ports is a symptom of one destination.
    Exhausted,
    Symptom(FindingKind, Direction, Destination),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Evidence {
    Pile(Pile),
    /// The pile has gone, and may be about to come back.
    Released,
    /// Inbound connections, in use or not, are using up the server's descriptors.
    Filling {
        unused: usize,
        stale: usize,
        oldest: Duration,
    },
    Doubling {
        period: Duration,
    },
    Unread {
        bytes: u64,
    },
    WriteAfterFin {
        per_second: f32,
        broken_pipes: u64,
    },
    /// The counts are those of the last half window, in the order of [`crate::history::RESETS`].
    ResetStorm {
        per_second: f32,
        by_cause: [u32; 3],
    },
    Churn {
        per_second: f32,
        closes_first: bool,
    },
    /// With no bytes waiting, it is a watch that is silent.
    Stalled {
        wait: Duration,
        unacknowledged_bytes: Option<u64>,
    },
    AcceptQueue {
        queued: u32,
        backlog: u32,
    },
    Unanswered,
    /// The total of their processes, and the leaking groups, largest first.
    Goroutines {
        total: u32,
        groups: Vec<LeakingGroup>,
    },
    /// Near the limit, their growth would be explained if the process had room for it.
    Descriptors {
        grown: Grown,
        is_near_limit: bool,
    },
    /// They have gone, and may be about to come back.
    DescriptorsReleased(DescriptorType),
    FullProcess(FullProcess),
    FullRange(FullRange),
}

/// Sockets that are held and not used.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pile {
    /// The state that most of them are in.
    pub state: SocketState,
    /// All the sockets of their groups, leaked or not, and how many of those are stale.
    pub held: StateCounts,
    pub stale: u32,
    pub oldest: Duration,
    /// Of those in `close_wait`: where a read has certainly returned the EOF, and where none has.
    pub eof_read: u32,
    pub eof_unread: u32,
    /// The bytes of responses that nobody has read.
    pub unread_bytes: u64,
    /// One look suggests it, and nothing has been seen to grow.
    pub one_look: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LeakingGroup {
    pub process: ProcessId,
    pub group: goroutines::Group,
    pub sign: GoroutineSign,
    pub per_second: Option<f32>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum GoroutineSign {
    /// It stands while the count is at `least` or more. `span` is the shortest that has shown it.
    Growth { least: u32, span: Windows, onset: Duration },
    /// Many are stuck in one channel send.
    Crowd,
    /// The same, as far as two looks can tell.
    StillCrowd,
}

/// How fast the sockets behind a candidate grow.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Pace {
    PerSecond(f32),
    DoublingEvery(Duration),
}

/// What an open finding rests on, where its rule cannot see that again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum RuleState {
    None,
    Pile(PileState),
    Doubling(DoublingState),
    Descriptors(DescriptorState),
    /// If that process dies at its limit, the finding lasts `until` then, since boot.
    Exhausted {
        process: ProcessId,
        until: Option<Duration>,
    },
    OutOfPorts {
        failed_at: Option<Duration>,
    },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct DescriptorState {
    pub kind: DescriptorType,
    pub is_near_limit: bool,
    pub onset: Duration,
    /// The shortest span that has shown the growth, and what that gained.
    pub span: Windows,
    pub gain: u32,
    /// The finding lasts while the count is at least this.
    pub least: u32,
    pub released_at: Option<Duration>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PileState {
    pub places: Vec<Place>,
    /// The inodes of a few of the sockets. The pile is there as long as most of these are held unused.
    pub tracked_sockets: Vec<u32>,
    /// When the first of the sockets fell out of use, since boot.
    pub onset: Duration,
    /// The shortest span that has shown the growth, and the sockets a window that it showed.
    pub span: Windows,
    pub rate: f32,
    /// Connections in the other direction grow too, so the sockets that have a twin there are no part of it.
    pub spares_twins: bool,
    pub released_at: Option<Duration>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DoublingState {
    /// Absent where only the sum of the places doubles.
    pub place: Option<Place>,
    pub period: Windows,
    /// The finding lasts while the count is above this.
    pub least: f32,
    pub peak: f32,
    pub grew_at: Duration,
    pub onset: Duration,
}

/// A note, until an output writes it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Remark {
    pub about: About,
    pub pids: Vec<u32>,
    pub count: u32,
    pub is_growing: bool,
    pub reason: Reason,
}

/// Why growth or a level is no finding.
#[derive(Clone, Debug, Serialize, Deserialize)]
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
}

/// Why descriptors that grow are no leak.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Excuse {
    Connections,
    Threads,
    Distinct,
    MoreProcesses,
    InUse,
    TooEarly,
}

impl About {
    pub fn direction(&self) -> Option<Direction> {
        self.group.as_ref().map(|(direction, _)| *direction)
    }

    pub fn is_group(&self, key: &GroupKey) -> bool {
        let is_it =
            |(direction, to): &(_, Destination)| *direction == key.direction && *to == key.destination;
        self.owner == key.owner && self.group.as_ref().is_some_and(is_it)
    }

    pub fn class(&self) -> Class {
        self.kind.class(self.direction())
    }

    pub fn labels(&self) -> Labels<'_> {
        let group = self.group.as_ref().map(|(direction, destination)| (*direction, destination));
        Labels { owner: &self.owner, kind: self.kind, group }
    }
}

impl Candidate {
    pub fn new(slot: Slot, about: About, evidence: Evidence) -> Self {
        Self {
            slot,
            about,
            evidence,
            size: 0,
            pids: Vec::new(),
            sockets: None,
            provenance: None,
            companions: Vec::new(),
            pace: None,
            forecast: Forecast::default(),
            onset: None,
            history: Vec::new(),
            state: RuleState::None,
        }
    }

    /// Makes it about these sockets, and blames their holders.
    pub fn holding(self, sockets: Sockets, history: Vec<Point>) -> Self {
        let pids = sockets.holders.iter().map(|(pid, _)| *pid).collect();
        Self { size: sockets.states.total(), pids, sockets: Some(sockets), history, ..self }
    }

    /// Blames processes, whatever they hold.
    pub fn blaming(self, size: u32, pids: impl IntoIterator<Item = u32>) -> Self {
        Self { size, pids: pids.into_iter().take(MAX_PIDS).collect(), ..self }
    }

    /// Whether it is about the population of this side and place. One that remembers no place is about them all.
    pub fn covers(&self, side: Side, place: &Place) -> bool {
        let has_place = match &self.state {
            RuleState::Pile(pile) => pile.places.contains(place),
            RuleState::Doubling(doubling) => doubling.place.as_ref().is_none_or(|it| it == place),
            _ => true,
        };
        has_place
            && match self.slot {
                Slot::Doubling { side: own, .. } | Slot::Pile { side: own, .. } => own == side,
                Slot::Unread { .. } => side == Side::Outbound,
                Slot::Goroutines | Slot::Descriptors | Slot::Exhausted | Slot::Symptom(..) => false,
            }
    }

    pub fn demoted(self, reason: Reason) -> Remark {
        Remark {
            about: self.about,
            pids: self.pids,
            count: self.size,
            is_growing: self.pace.is_some(),
            reason,
        }
    }
}

/// What the rules make of one census.
#[derive(Debug, Default)]
pub struct Proposals {
    pub candidates: Vec<Candidate>,
    pub remarks: Vec<Remark>,
    /// The pids whose connections have begun to grow.
    pub growing: Vec<u32>,
}
