//! How long to wait before asking the API server again.

use std::time::Duration;

const FIRST: Duration = Duration::from_secs(2);

/// Twice what client-go's informers wait at most, so that kleak comes back after the clients that matter.
const LONGEST: Duration = Duration::from_mins(1);

/// Waits that double, each drawn from the upper half of its range so that nodes drift apart.
#[derive(Default)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    pub fn next(&mut self) -> Duration {
        let ceiling = FIRST.saturating_mul(2_u32.saturating_pow(self.failures)).min(LONGEST);
        self.failures = self.failures.saturating_add(1);
        ceiling.mul_f64(0.5 + fastrand::f64() / 2.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_grow_to_a_minute_and_differ() {
        let mut backoff = Backoff::default();
        let waits: Vec<_> = (0..100).map(|_| backoff.next().as_secs_f64()).collect();
        assert!((1.0..=2.0).contains(&waits[0]));
        assert!(waits[..5].is_sorted());
        assert!(waits[5..].iter().all(|wait| (30.0..=60.0).contains(wait)));
        assert!(waits[5..].iter().any(|&wait| wait < 45.0) && waits[5..].iter().any(|&wait| wait > 45.0));
    }
}
