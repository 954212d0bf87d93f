//! A token bucket that limits one sort of call to the API server.

use std::time::Duration;

/// A node may make this many calls at once, and then one more each time that `refill` has passed.
const BURST: u32 = 10;

/// The part of the burst that only urgent calls may use. An outage gives every pod a symptom at once.
const KEPT_FOR_URGENT: u32 = 4;

/// Its clock is the time of the census, since boot.
#[derive(Default)]
pub struct Allowance {
    /// When the whole burst will be available again.
    full_at: Duration,
}

impl Allowance {
    pub fn is_full(&self, now: Duration) -> bool {
        self.full_at <= now
    }

    /// Takes one call, if there is one left.
    pub fn take(&mut self, now: Duration, refill: Duration, is_urgent: bool) -> bool {
        let spent = self.full_at.saturating_sub(now) + refill;
        let is_allowed = spent <= refill * if is_urgent { BURST } else { BURST - KEPT_FOR_URGENT };
        if is_allowed {
            self.full_at = now + spent;
        }
        is_allowed
    }
}
