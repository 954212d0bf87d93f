//! The history of one group.

use std::time::Duration;

use super::{Clock, Floor, HORIZON, Series, Stays, Tally, Windows};
use crate::{
    naming::{Group, },
 observation::Observation,
    snapshot::{AcceptQueue, Event, Events, ProcessId, Socket, SocketState},
};

/// Rates are judged over half a window.
const RATE_HORIZON: Windows = 0.5;
/// Except for broken pipes, of which ten may take 20 seconds however short the window is.
const PIPE_HORIZON: Duration = Duration::from_secs(32);
/// Events of a longer gap between censuses cannot be placed in the quarters of half a window.
const LONGEST_STEP: Windows = 0.125;
/// A process is long-lived from this age. A client that trips once on its way out is gone sooner.
const LONG_LIVED: Windows = 0.5;
/// How many processes of one group are followed at once for broken pipes.
const MAX_WRITERS: usize = 16;
/// How many pids and sockets are kept to show.
pub const MAX_PIDS: usize = 32;
const MAX_SAMPLES: usize = 3;

/// What is known of one group, or of all the outbound groups of one owner together.
#[derive(Clone, Debug)]
pub struct Track {
    /// The latest census.
    pub tally: Tally,
    pub listener: Option<(u32, AcceptQueue)>,
    pub pids: Vec<u32>,
    pub samples: Vec<Socket>,
    /// Since the track began.
    pub events: Events,
    /// Since the group last had a socket, an event or a listener.
    pub absent: Windows,
    /// Since the application was last seen working off data that had been waiting for it.
    pub since_slow_read: Windows,

    pub count: Series,
    pub floor: Floor,
    /// The floor of the sockets that one side has ended.
    pub ended_floor: Floor,
    pub stays: Stays,
    /// Distinct client addresses, for an inbound group.
    pub clients: Series,
    pub connecting: Series,
    /// 1 while the accept queue is full.
    pub queue_full: Series,

    /// Connections per second.
    pub opened: Series,
    /// Resets per second that refuse a connect or hurt a long-lived process.
    pub resets: Series,
    /// Broken pipes per second, for each live process that has lately hit one.
    pub broken_pipes: Vec<(ProcessId, Series)>,
}

impl Track {
    pub(super) fn new(clock: &Clock) -> Self {
        let rate = || Series::new(RATE_HORIZON, 32);
        let mut floor = Floor::default();
        if !clock.elapsed.is_zero() {
            // The previous census found nothing here.
            floor.record(0.0, 0);
        }
        Self {
            tally: Tally::default(),
            listener: None,
            pids: Vec::new(),
            samples: Vec::new(),
            events: Events::default(),
            absent: 0.0,
            since_slow_read: f32::INFINITY,
            count: Series::default(),
            ended_floor: floor.clone(),
            floor,
            stays: Stays::default(),
            clients: Series::new(HORIZON, 32),
            connecting: rate(),
            queue_full: rate(),
            opened: rate(),
            resets: rate(),
            broken_pipes: Vec::new(),
        }
    }

    /// Adds one census. `tally` is that of `groups`, which are none if the group has gone.
    pub(super) fn record(&mut self, clock: &Clock, seen: &Observation, groups: &[&Group], tally: &Tally) {
        let step = clock.step();
        self.tally = *tally;
        self.absent = if groups.is_empty() { self.absent + step } else { 0.0 };
        self.listener = groups.first().and_then(|group| group.listener);

        self.count.record(step, tally.sockets.total() as f32);
        self.floor.record(step, tally.sockets.total());
        self.ended_floor.record(step, tally.sockets.ended());
        self.stays.record(step, &tally.ages);
        record_briefly(&mut self.connecting, step, tally.sockets[SocketState::SynSent] as f32);
        record_briefly(&mut self.queue_full, step, self.listener.is_some_and(|(_, queue)| queue.full).into());

        self.record_events(clock, seen, groups);
        let before: [_; MAX_SAMPLES] = std::array::from_fn(|index| self.samples.get(index).copied());
        self.keep_examples(groups);
        // While the sockets stay the same, so do the samples.
        let slow_read = before.iter().flatten().zip(&self.samples).any(|(before, now)| {
            before.inode == now.inode
                && (1..before.unread).contains(&now.unread)
                && now.idle_ms > before.idle_ms
        });
        self.since_slow_read = if slow_read { 0.0 } else { self.since_slow_read + step };
    }

    fn record_events(&mut self, clock: &Clock, seen: &Observation, groups: &[&Group]) {
        let (mut opened, mut resets) = (0, 0);
        let mut pipes: Vec<(ProcessId, u64)> = Vec::new();
        for (id, events) in groups.iter().flat_map(|group| &group.events) {
            self.events += events;
            opened += events[Event::Opened];
            resets += events[Event::ReceivedRefused];
            let hurt = events[Event::ReceivedError] + events[Event::SentUnreadData];
            if hurt > 0 && seen.lives(*id) && clock.windows(id.age(clock.now)) >= LONG_LIVED {
                resets += hurt;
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
        record_briefly(&mut self.resets, step, resets as f32 / seconds);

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
        let count = self.tally.sockets.total() as usize;
        self.samples.reserve_exact(count.min(MAX_SAMPLES));
        self.samples.extend(sockets.clone().step_by(count.div_ceil(MAX_SAMPLES).max(1)));
        if groups.is_empty() {
            return;
        }
        self.pids.clear();
        let actors = groups.iter().flat_map(|group| &group.events).map(|(id, _)| id.pid);
        let mut previous = 0;
        for pid in sockets.map(|socket| socket.pid).chain(self.listener.map(|(pid, _)| pid)).chain(actors) {
            if std::mem::replace(&mut previous, pid) != pid && pid != 0 && !self.pids.contains(&pid) {
                self.pids.push(pid);
                if self.pids.len() == MAX_PIDS {
                    break;
                }
            }
        }
    }

    #[cfg(test)]
    pub fn bytes(&self) -> usize {
        let series =
            [&self.count, &self.clients, &self.connecting, &self.queue_full, &self.opened, &self.resets];
        size_of::<Self>()
            + self.pids.capacity() * size_of::<u32>()
            + self.samples.capacity() * size_of::<Socket>()
            + self.broken_pipes.capacity() * size_of::<(ProcessId, Series)>()
            + self
                .broken_pipes
                .iter()
                .map(|(_, rate)| rate)
                .chain(series)
                .map(Series::heap_bytes)
                .sum::<usize>()
            + self.floor.heap_bytes()
            + self.ended_floor.heap_bytes()
            + self.stays.heap_bytes()
    }
}

/// Records a value without spreading it over a long gap, where one burst would look like a steady rate.
fn record_briefly(series: &mut Series, step: Windows, value: f32) {
    if step > LONGEST_STEP {
        series.record(step - LONGEST_STEP, 0.0);
    }
    series.record(step.min(LONGEST_STEP), value);
}
