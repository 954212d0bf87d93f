//! The one pass over a group's sockets that every census makes.

use std::{collections::BTreeMap, net::IpAddr, ops::Index};

use rustc_hash::FxHashSet;

use super::{
    Clock, millis,
    stays::{AgeCounts, AgeScale},
};
use crate::snapshot::{Socket, SocketState};

/// A count for each [`SocketState`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StateCounts([u32; SocketState::ALL.len()]);

impl StateCounts {
    pub fn count(&mut self, state: SocketState) {
        self.0[state as usize] += 1;
    }

    pub fn total(&self) -> u32 {
        self.0.iter().sum()
    }

    /// Those that one side has ended.
    pub fn ended(&self) -> u32 {
        self[SocketState::CloseWait] + self[SocketState::FinWait] + self[SocketState::Dead]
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
        sockets.into_iter().for_each(|socket| counts.count(socket.state));
        counts
    }
}

/// What a group's sockets add up to. Rules read it first, and the sockets only when it gives cause.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub sockets: StateCounts,
    pub stale: StateCounts,
    /// Stale sockets that hold any unread data.
    pub stale_unread: u32,
    /// Sockets whose age is only a lower bound.
    pub inexact: u32,
    pub longest_idle_ms: u64,
    pub longest_unanswered_ms: u32,
    pub(super) ages: AgeCounts,
}

impl Tally {
    pub fn of(sockets: &[Socket], clock: &Clock) -> Self {
        let (scale, stale_ms) = (AgeScale::new(clock), millis(clock.stale_after));
        let mut tally = Self::default();
        for socket in sockets {
            tally.sockets.count(socket.state);
            if socket.idle_ms >= stale_ms {
                tally.stale.count(socket.state);
                tally.stale_unread += u32::from(socket.unread > 0);
            }
            tally.inexact += u32::from(!socket.age_is_exact);
            tally.longest_idle_ms = tally.longest_idle_ms.max(socket.idle_ms);
            tally.longest_unanswered_ms = tally.longest_unanswered_ms.max(socket.unanswered_ms);
            tally.ages.count(scale, socket.age_ms);
        }
        tally
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.sockets.add(&other.sockets);
        self.stale.add(&other.stale);
        self.stale_unread += other.stale_unread;
        self.inexact += other.inexact;
        self.longest_idle_ms = self.longest_idle_ms.max(other.longest_idle_ms);
        self.longest_unanswered_ms = self.longest_unanswered_ms.max(other.longest_unanswered_ms);
        self.ages.add(&other.ages);
    }
}

/// Counts the addresses that sockets lead to. Past this many, the rest are taken to be as varied.
const MAX_CLIENTS: usize = 7_000;

/// How many addresses `sockets` come from. `seen` is scratch space.
pub(super) fn clients(sockets: &[Socket], seen: &mut FxHashSet<IpAddr>) -> f32 {
    seen.clear();
    let mut previous = None;
    for (index, socket) in sockets.iter().enumerate() {
        if seen.len() == MAX_CLIENTS {
            return MAX_CLIENTS as f32 * sockets.len() as f32 / index as f32;
        }
        if previous.replace(socket.peer.ip) != Some(socket.peer.ip) {
            seen.insert(socket.peer.ip);
        }
    }
    seen.len() as f32
}
