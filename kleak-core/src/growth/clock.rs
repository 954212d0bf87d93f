//! Time, as the rules measure it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A length of time in multiples of `--window`, the scale of every rule.
pub type Windows = f32;

/// How far back history reaches: twice the span in which a leak of one socket in six windows shows.
pub const HORIZON: Windows = 416.0;

/// The time of one census, with the two settings that give times their meaning.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Clock {
    /// Since boot.
    pub now: Duration,
    /// Since the previous census; zero at the first.
    pub elapsed: Duration,
    pub window: Duration,
    pub stale_after: Duration,
}

impl Clock {
    pub fn windows(&self, duration: Duration) -> Windows {
        duration.div_duration_f32(self.window)
    }

    /// Converts milliseconds, the unit of a socket's times.
    pub fn windows_in(&self, millis: u64) -> Windows {
        millis as f32 / 1000.0 / self.window.as_secs_f32()
    }

    pub fn duration(&self, windows: Windows) -> Duration {
        Duration::try_from_secs_f32(self.seconds(windows).max(0.0)).unwrap_or(Duration::MAX)
    }

    pub fn seconds(&self, windows: Windows) -> f32 {
        self.window.as_secs_f32() * windows
    }

    pub fn millis(&self, windows: Windows) -> u64 {
        millis(self.duration(windows))
    }

    /// The time since the previous census.
    pub fn step(&self) -> Windows {
        self.windows(self.elapsed)
    }

    /// The moment that lies so many windows back, since boot.
    pub fn ago(&self, age: Windows) -> Duration {
        self.now.saturating_sub(self.duration(age))
    }

    /// The time since `earlier`, a former value of `now`.
    pub fn since(&self, earlier: Duration) -> Windows {
        self.windows(self.now.saturating_sub(earlier))
    }
}

/// Whole milliseconds, the unit of a socket's times.
pub fn millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}

/// The count nearest to a measured value.
#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "the cast saturates")]
pub fn nearest(value: f32) -> u32 {
    value.round() as u32
}
