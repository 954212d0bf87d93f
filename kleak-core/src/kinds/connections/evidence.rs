//! What the findings about connections rest on.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::place::Place;
use crate::{growth::Episode, kinds::symptoms::tally::StateCounts, observation::SocketState};

/// Sockets that are held and not used.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pile {
    /// The state that most of them are in.
    pub state: SocketState,
    /// All the sockets of their groups, leaked or not, and how many of those are stale.
    pub held: StateCounts,
    pub stale: u32,
    pub oldest: Duration,
    /// How many of those in `close_wait` have certainly had their EOF read, and how many certainly have not.
    pub eof_read: u32,
    pub eof_unread: u32,
    /// The bytes of responses that nobody has read.
    pub unread_bytes: u64,
    /// One look suggests it, and nothing has been seen to grow.
    pub one_look: bool,
    /// Absent where the finding rests on no growth.
    pub episode: Option<Episode<PileMembers>>,
}

/// The sockets of a pile have gone, and more may be about to come.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Released(pub Episode<PileMembers>);

/// What tells the sockets of a pile from its owner's others.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PileMembers {
    pub places: Vec<Place>,
    /// The inodes of a few of the sockets. The pile is there as long as most of these are held unused.
    pub tracked_sockets: Vec<u32>,
    /// Connections in the other direction grow too, so the sockets that have a twin there are no part of it.
    pub spares_twins: bool,
}

/// Inbound connections, in use or not, are using up the server's descriptors.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Filling {
    pub unused: u32,
    pub stale: u32,
    pub oldest: Duration,
}

/// A count that multiplies. Times are since boot.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Doubling {
    /// Absent where only the sum of the places doubles.
    pub place: Option<Place>,
    pub period: Duration,
    /// The finding lasts while the count is above this.
    pub least: f32,
    pub peak: f32,
    pub grew_at: Duration,
    pub onset: Duration,
}

/// Responses that nobody reads.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unread {
    pub bytes: u64,
}
