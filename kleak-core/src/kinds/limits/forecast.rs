//! How long a leak has until its process is out of descriptors, or of ports to its destination.

use std::time::Duration;

use rustc_hash::FxHashSet;

use super::{
    evidence::Forecast,
    headroom::{Gauge, Route},
};
use crate::{
    findings::candidate::{Candidate, Pace, Slot},
    growth::{self, SLOW, UNUSED_AFTER, Windows},
    kinds::context::Context,
    observation::{Direction, GroupKey},
};

/// Adds the forecast to a candidate about something that piles up. The `crowded` groups lead to a full server.
pub fn add(context: &Context, crowded: &FxHashSet<GroupKey>, candidate: &mut Candidate) {
    if matches!(candidate.slot, Slot::Symptom(..) | Slot::FullServer(_) | Slot::Exhausted | Slot::Goroutines)
        || candidate.size == 0
    {
        return;
    }
    // Threads use up descriptors only if they hold some.
    if candidate.slot == Slot::Threads && candidate.companions.is_empty() {
        return;
    }
    let age = candidate.onset.map_or(f32::INFINITY, |onset| context.clock.since(onset));
    let leak = Leak { context, candidate, age };
    let is_stopped =
        !crowded.is_empty() && candidate.about.group_key().is_some_and(|group| crowded.contains(&group));
    // A leak that a full server has stopped will not reach any other limit.
    let is_possible = |left: &Duration| !is_stopped || left.is_zero();
    let (fds, ports) = (leak.descriptors().filter(is_possible), leak.ports().filter(is_possible));
    candidate.forecast = Forecast { fds, ports, ..candidate.forecast };
}

struct Leak<'a> {
    context: &'a Context<'a>,
    candidate: &'a Candidate,
    /// Since its growth began.
    age: Windows,
}

impl Leak<'_> {
    /// The time until the first of its processes is out of descriptors.
    fn descriptors(&self) -> Option<Duration> {
        let Candidate { sockets, pids, size, .. } = self.candidate;
        let holders: Vec<_> = match sockets {
            Some(sockets) => sockets.holders.iter().map(|(pid, held)| (*pid, *held as f32)).collect(),
            None => pids.iter().map(|pid| (*pid, *size as f32 / pids.len() as f32)).collect(),
        };
        let left = |(pid, held): (u32, f32)| {
            let gauge = self.context.gauge(pid)?;
            self.left(gauge, held, |per_window| {
                // Each leaked socket may take other descriptors with it, so the steady growth of all of them counts.
                let stretch = UNUSED_AFTER..self.age.min(gauge.floor.known()).min(UNUSED_AFTER + SLOW);
                let all = growth::steady(&stretch, |part| gauge.floor.risen(part)) as f32
                    / (stretch.end - stretch.start);
                Some((per_window * held / *size as f32).max(all))
            })
        };
        holders.into_iter().filter_map(left).min()
    }

    /// The time until the ports to the first of its addresses are used up.
    fn ports(&self) -> Option<Duration> {
        let sockets = self
            .candidate
            .sockets
            .as_ref()
            .filter(|_| self.candidate.about.direction() == Some(Direction::Outbound))?;
        let span = self.candidate.evidence.pile().map_or(SLOW, |pile| pile.span);
        let left = sockets.peers.iter().filter_map(|peer| {
            let gauge = &self.context.headroom.ports.get(&peer.traced.iter().find_map(Route::of)?)?.gauge;
            // The leak's own pace would not do: it may have moved to another address, and a dead socket frees its port.
            let rate = |_| growth::rate(&gauge.floor, span, self.age, |part| gauge.floor.risen(part));
            self.left(gauge, peer.sockets as f32, rate)
        });
        left.min()
    }

    /// The leak has `held` of what the gauge measures. `rate` turns its pace in a window into the gauge's.
    fn left(&self, gauge: &Gauge, held: f32, rate: impl FnOnce(f32) -> Option<f32>) -> Option<Duration> {
        let window = self.context.clock.seconds(1.0);
        let seconds = match self.candidate.pace {
            _ if gauge.is_at_limit() => 0.0,
            Some(Pace::PerSecond(per_second)) => gauge.free() / rate(per_second * window)? * window,
            Some(Pace::DoublingEvery(period)) => {
                let doubling = held.max(gauge.floor.risen(&(0.0..self.age)) as f32);
                period.as_secs_f32() * (1.0 + gauge.free() / doubling).log2()
            }
            None => return None,
        };
        Duration::try_from_secs_f32(seconds).ok()
    }
}
