//! The one pass over a group's sockets that every census makes.

use std::{collections::BTreeMap, ops::Index};

use serde::{Deserialize, Serialize};

use crate::{
    growth::{Clock, millis},
    observation::{Socket, SocketState},
};

/// A count for each [`SocketState`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StateCounts([u32; SocketState::ALL.len()]);

impl StateCounts {
    pub fn count(&mut self, socket: &Socket) {
        self.0[socket.state as usize] += socket.weight;
    }

    pub fn total(&self) -> u32 {
        self.0.iter().sum()
    }

    /// The states that have any socket.
    pub fn to_map(self) -> BTreeMap<SocketState, u32> {
        SocketState::ALL.into_iter().zip(self.0).filter(|(_, count)| *count > 0).collect()
    }

    fn add(&mut self, other: &Self) {
        for (sum, count) in self.0.iter_mut().zip(other.0) {
            *sum += count;
        }
    }
}

impl Index<SocketState> for StateCounts {
    type Output = u32;

    fn index(&self, state: SocketState) -> &u32 {
        &self.0[state as usize]
    }
}

impl<'a> FromIterator<&'a Socket> for StateCounts {
    fn from_iter<I: IntoIterator<Item = &'a Socket>>(sockets: I) -> Self {
        let mut counts = Self::default();
        sockets.into_iter().for_each(|socket| counts.count(socket));
        counts
    }
}

/// What a group's sockets add up to. Rules read it first, and the sockets only when it gives cause.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    pub sockets: StateCounts,
    pub stale: StateCounts,
    pub longest_idle_ms: u64,
    pub longest_unanswered_ms: u32,
}

impl Tally {
    pub fn of(sockets: &[Socket], clock: &Clock) -> Self {
        let stale_ms = millis(clock.stale_after);
        let mut tally = Self::default();
        for socket in sockets {
            tally.sockets.count(socket);
            if socket.idle_ms >= stale_ms {
                tally.stale.count(socket);
            }
            tally.longest_idle_ms = tally.longest_idle_ms.max(socket.idle_ms);
            tally.longest_unanswered_ms = tally.longest_unanswered_ms.max(socket.unanswered_ms);
        }
        tally
    }

    /// Adds only the counts, since no rule asks how long the sockets of a sum have waited.
    pub(super) fn add(&mut self, other: &Self) {
        self.sockets.add(&other.sockets);
        self.stale.add(&other.stale);
    }
}
