//! How an owner's sockets are divided into populations.

use serde::{Deserialize, Serialize};

use super::usage::Usage;
use crate::observation::{Destination, Direction};

/// Where the sockets of one population lead. Bare addresses on one port are one place, since they are mostly
/// the replicas of one service, or one name that moves.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Place {
    Port(u16),
    Named(Destination),
}

/// Outbound sockets are one population in any state, for a leaked socket changes state as it ages. Inbound ones are
/// two: while a client is there it may be to blame, and once the connection has ended only the server can be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Side {
    Outbound,
    InboundOpen,
    InboundEnded,
}

impl Side {
    pub const ALL: [Self; 3] = [Self::Outbound, Self::InboundOpen, Self::InboundEnded];

    pub fn direction(self) -> Direction {
        if self == Self::Outbound { Direction::Outbound } else { Direction::Inbound }
    }

    pub fn of(direction: Direction, usage: &Usage) -> Self {
        match direction {
            Direction::Outbound => Self::Outbound,
            Direction::Inbound if usage.ended > 0.0 => Self::InboundEnded,
            Direction::Inbound => Self::InboundOpen,
        }
    }
}
