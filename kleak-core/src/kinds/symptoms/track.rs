//! The counts and rates of one group.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::tally::Tally;
use crate::{
    growth::{Clock, Series, Windows},
    observation::{AcceptQueue, Event, Events, Group, Observation, ProcessId, Socket, SocketState},
    ranking::{MAX_PIDS, evenly_spaced},
};

/// Rates are judged over half a window.
const RATE_HORIZON: Windows = 0.5;
/// Broken pipes are kept for at least this long, since ten of them may take 20 seconds however short the window is.
const PIPE_HORIZON: Duration = Duration::from_secs(32);
/// After a longer gap between two censuses, nobody can tell in which quarter of half a window the events came.
const LONGEST_STEP: Windows = 0.125;
/// A process is long-lived from this age. Short-lived clients often run into one harmless reset as they exit.
const LONG_LIVED: Windows = 0.5;
/// How many processes of one group are followed at once for broken pipes.
const MAX_WRITERS: usize = 16;
/// How many sockets of a group are kept for `explain` to show.
const MAX_SAMPLES: usize = 3;

/// The resets that hurt somebody: refused connects, and those that a call ran into or that dropped unread data.
pub const RESETS: [Event; 3] = [Event::ReceivedRefused, Event::ReceivedError, Event::SentUnreadData];

/// What is known of one group, or of the sum of several outbound ones.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Track {
    /// The latest census.
    pub tally: Tally,
    pub listener: Option<(u32, AcceptQueue)>,
    pub pids: Vec<u32>,
    /// How many more processes there are than `pids` lists.
    #[serde(default)]
    pub more_pids: usize,
    pub samples: Vec<Socket>,
    /// Since the track began.
    pub events: Events,
    /// Since the group last had a socket, an event or a listener.
    pub absent: Windows,

    pub count: Series,
    pub connecting: Series,
    /// 1 while the accept queue is full.
    pub queue_full: Series,

    /// Connections per second.
    pub opened: Series,
    /// Resets per second that refuse a connect or hurt a long-lived process.
    pub resets: Series,
    /// The same for each of [`RESETS`].
    pub resets_by_cause: [Series; RESETS.len()],
    /// Connections per second that this side closed first.
    pub closed_first: Series,
    /// Broken pipes per second, for each live process that has lately hit one.
    pub broken_pipes: Vec<(ProcessId, Series)>,
}

impl Track {
    pub(super) fn new() -> Self {
        let rate = || Series::new(RATE_HORIZON, 32);
        Self {
            tally: Tally::default(),
            listener: None,
            pids: Vec::new(),
            more_pids: 0,
            samples: Vec::new(),
            events: Events::default(),
            absent: 0.0,
            count: Series::default(),
            connecting: rate(),
            queue_full: rate(),
            opened: rate(),
            resets: rate(),
            resets_by_cause: RESETS.map(|_| rate()),
            closed_first: rate(),
            broken_pipes: Vec::new(),
        }
    }

    /// Adds one census. `tally` is that of `groups`, which are none if the group has gone.
    pub(super) fn record(&mut self, clock: &Clock, seen: &Observation, groups: &[&Group], tally: &Tally) {
        let step = clock.step();
        self.tally = *tally;
        self.listener = groups.first().and_then(|group| group.listener);

        self.count.record(step, tally.sockets.total() as f32);
        record_briefly(&mut self.connecting, step, tally.sockets[SocketState::SynSent] as f32);
        record_briefly(&mut self.queue_full, step, self.listener.is_some_and(|(_, queue)| queue.full).into());

        self.record_events(clock, seen, groups);
        self.keep_examples(groups);
    }

    fn record_events(&mut self, clock: &Clock, seen: &Observation, groups: &[&Group]) {
        let (mut opened, mut closed_first, mut resets) = (0, 0, [0; RESETS.len()]);
        let mut pipes: Vec<(ProcessId, u64)> = Vec::new();
        for (id, events) in groups.iter().flat_map(|group| &group.events) {
            self.events += events;
            opened += events[Event::Opened];
            closed_first += events[Event::ClosedFirst];
            for (sum, cause) in resets.iter_mut().zip(RESETS).filter(|(_, cause)| events[*cause] > 0) {
                let is_long_lived = seen.lives(*id) && clock.windows(id.age(clock.now)) >= LONG_LIVED;
                if is_long_lived || cause == Event::ReceivedRefused {
                    *sum += events[cause];
                }
            }
            if events[Event::WriteBrokenPipe] > 0 && seen.lives(*id) {
                pipes.push((*id, events[Event::WriteBrokenPipe]));
            }
        }
        if clock.elapsed.is_zero() {
            return;
        }
        let (step, seconds) = (clock.step(), clock.elapsed.as_secs_f32());
        record_briefly(&mut self.opened, step, opened as f32 / seconds);
        record_briefly(&mut self.closed_first, step, closed_first as f32 / seconds);
        record_briefly(&mut self.resets, step, resets.iter().sum::<u64>() as f32 / seconds);
        for (series, count) in self.resets_by_cause.iter_mut().zip(resets) {
            record_briefly(series, step, count as f32 / seconds);
        }

        if pipes.is_empty() && self.broken_pipes.is_empty() {
            return;
        }
        let horizon = clock.windows(PIPE_HORIZON).max(RATE_HORIZON);
        self.broken_pipes.retain(|(id, rate)| seen.lives(*id) && rate.peak(0.0, horizon) > 0.0);
        // The oldest first, so that a crowd of short-lived clients cannot keep a long-lived one out.
        pipes.sort_by_key(|(id, _)| std::cmp::Reverse(id.age(clock.now)));
        for (id, _) in &pipes {
            if self.broken_pipes.len() < MAX_WRITERS && self.broken_pipes.iter().all(|(known, _)| known != id)
            {
                self.broken_pipes.push((*id, Series::new(horizon, 64)));
            }
        }
        for (id, rate) in &mut self.broken_pipes {
            let count: u64 = pipes.iter().filter(|(writer, _)| writer == id).map(|(_, count)| count).sum();
            record_briefly(rate, step, count as f32 / seconds);
        }
    }

    fn keep_examples(&mut self, groups: &[&Group]) {
        self.samples.clear();
        let sockets = groups.iter().flat_map(|group| &group.sockets);
        // A vector would start with room for four, in each of thousands of tracks.
        self.samples.reserve_exact(sockets.clone().take(MAX_SAMPLES).count());
        self.samples.extend(evenly_spaced(sockets.clone(), MAX_SAMPLES));
        if groups.is_empty() {
            return;
        }
        self.pids.clear();
        let actors = groups.iter().flat_map(|group| &group.events).map(|(id, _)| id.pid);
        let (mut previous, mut unlisted) = (0, rustc_hash::FxHashSet::default());
        for pid in sockets.map(|socket| socket.pid).chain(self.listener.map(|(pid, _)| pid)).chain(actors) {
            if std::mem::replace(&mut previous, pid) != pid && pid != 0 && !self.pids.contains(&pid) {
                if self.pids.len() < MAX_PIDS {
                    self.pids.push(pid);
                } else {
                    unlisted.insert(pid);
                }
            }
        }
        self.more_pids = unlisted.len();
    }
}

/// Records a value without spreading it over a long gap, where one burst would look like a steady rate.
fn record_briefly(series: &mut Series, step: Windows, value: f32) {
    if step > LONGEST_STEP {
        series.record(step - LONGEST_STEP, 0.0);
    }
    series.record(step.min(LONGEST_STEP), value);
}
