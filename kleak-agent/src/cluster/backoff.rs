//! How long to wait before asking the API server again.

use std::time::Duration;

const FIRST: Duration = Duration::from_secs(2);

/// Twice what client-go's informers wait at most, so that kleak comes back after the clients that matter.
const LONGEST: Duration = Duration::from_mins(1);

/// After a 410 Gone every node lists again. They spread that over at least this long: 25 lists a second for 500 nodes.
const LEAST_SPREAD: Duration = Duration::from_secs(20);

/// The spread grows by this much for each object, so that 500 nodes together ask for at most 25,000 objects a second.
const SPREAD_PER_OBJECT: Duration = Duration::from_millis(20);

/// Caps the spread, since a node has no name for a new Service until it has listed.
const LONGEST_SPREAD: Duration = Duration::from_mins(10);

/// The wait before `objects` are listed again. A restarted server ends every node's watch in the same second.
pub fn before_listing_again(objects: u32) -> Duration {
    (LEAST_SPREAD + SPREAD_PER_OBJECT * objects).min(LONGEST_SPREAD).mul_f64(fastrand::f64())
}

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
    fn nodes_list_again_at_different_times_and_further_apart_the_larger_the_list() {
        for (objects, seconds) in [(1, 20), (10_000, 220), (u32::MAX, 600)] {
            let mut tenths = [0; 11];
            for _ in 0..5000 {
                tenths[usize::try_from(before_listing_again(objects).as_secs() * 10 / seconds).unwrap()] += 1;
            }
            assert!(tenths[..10].iter().all(|nodes| (350..650).contains(nodes)), "{objects}: {tenths:?}");
        }
    }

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
