//! Whether a thread works, judged by how its counters move between censuses.
//!
//! A thread that nobody needs any more is not always asleep. The idle loops of Netty, the JDK's HTTP client and many
//! timers wake every second or so, find nothing to do, and sleep again. Those wake-ups are brief, regular and move no
//! data. Anything else counts as work.

use std::time::Duration;

use kleak_common::thread::ThreadEntry;

/// The most processor time that a wake-up with nothing to do takes, in interpreted code and with cold caches.
const IDLE_WAKE_UP: Duration = Duration::from_micros(500);
/// Such a wake-up may write and read the 8 bytes of an eventfd or a timerfd.
const IDLE_BYTES: u64 = 16;
/// Idle loops wake between every 100 ms (Netty's timer wheel) and every 3 s (the JDK's HTTP client). A thread that wakes
/// far more often or more rarely than that is being given tasks, however small.
const IDLE_PERIODS: std::ops::Range<Duration> = Duration::from_millis(40)..Duration::from_secs(4);

/// The times of two censuses in a row.
#[derive(Clone, Copy)]
pub struct Step {
    pub from: Duration,
    pub to: Duration,
}

/// What is remembered of one thread.
#[derive(Clone, Copy)]
pub struct Activity {
    cpu_ns: u64,
    sleeps: u64,
    bytes: u64,
    /// The step in which it last woke, and the longest that it can have slept before that.
    woke: Option<(Step, Duration)>,
    /// When it last worked, or was first seen.
    worked_at: Duration,
    /// The time between its last two spells of work.
    pause: Duration,
}

impl Activity {
    pub fn new(thread: &ThreadEntry, now: Duration) -> Self {
        let ThreadEntry { cpu_ns, sleeps, bytes, .. } = *thread;
        Self { cpu_ns, sleeps, bytes, woke: None, worked_at: now, pause: Duration::ZERO }
    }

    /// Brings it up to the next census. If a counter has gone back, a new thread has taken over the id.
    pub fn after(self, thread: &ThreadEntry, step: Step) -> Self {
        let ThreadEntry { cpu_ns, sleeps, bytes, .. } = *thread;
        let (Some(cpu), Some(wake_ups), Some(moved)) =
            (cpu_ns.checked_sub(self.cpu_ns), sleeps.checked_sub(self.sleeps), bytes.checked_sub(self.bytes))
        else {
            return Self::new(thread, step.to);
        };
        let mut next = Self { cpu_ns, sleeps, bytes, ..self };
        if cpu == 0 && wake_ups == 0 {
            return next;
        }
        // A thread that is awake right now has not counted its next sleep yet.
        let wake_ups = u32::try_from(wake_ups).unwrap_or(u32::MAX).max(1);
        let has_worked = Duration::from_nanos(cpu) > IDLE_WAKE_UP * wake_ups
            || moved > IDLE_BYTES * u64::from(wake_ups)
            || step.to.saturating_sub(step.from) < IDLE_PERIODS.start * (wake_ups - 1)
            || self.has_overslept(step);
        let longest_sleep = self.woke.map_or(Duration::MAX, |(last, _)| step.to.saturating_sub(last.from));
        next.woke = Some((step, longest_sleep));
        if has_worked {
            (next.worked_at, next.pause) = (step.to, step.to.saturating_sub(self.worked_at));
        }
        next
    }

    /// Whether a wake-up in `step` ends a sleep that was too long for an idle loop, or longer than the one before it.
    fn has_overslept(&self, step: Step) -> bool {
        let (asleep_since, previous_sleep) =
            self.woke.map_or((self.worked_at, Duration::MAX), |(last, sleep)| (last.to, sleep));
        step.from.saturating_sub(asleep_since) > previous_sleep.min(IDLE_PERIODS.end)
    }

    /// A thread is idle once it has done no work for `busy_for`, or for twice its last pause if that is longer. The
    /// threads of a large pool take turns, so each of them works only rarely.
    pub fn is_idle(&self, now: Duration, busy_for: Duration) -> bool {
        now.saturating_sub(self.worked_at) >= busy_for.max(self.pause * 2)
    }
}
