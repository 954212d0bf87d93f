//! Keeps a process under one name.
//!
//! Some programs show their status in their name, and so change it all the time. Their sockets would then move from
//! owner to owner, and a leak would never be seen to grow. But many programs name themselves once while they start, and
//! a wrapper becomes another program with `exec`. So a name is followed for a while after each start, and then kept.

use std::time::Duration;

use kleak_common::maps::Holder;
use kleak_core::observation::ProcessId;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// What is known of the name of each live process. The state file keeps it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ProcessNames(FxHashMap<ProcessId, Name>);

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Name {
    comm: [u64; 2],
    /// The kernel's count of its calls of `exec`.
    program: u16,
    /// When that program began, or `None` once the name is kept. This and `seen` are times since boot.
    settling_since: Option<Duration>,
    #[serde(skip)]
    seen: Duration,
}

impl ProcessNames {
    /// Sets the name of `holder` for the census at `now`. The name is frozen `settles_in` after a start or an `exec`.
    pub fn visit(&mut self, holder: &mut Holder, program: u16, now: Duration, settles_in: Duration) {
        let id = ProcessId::from(&*holder);
        let new = |since| Name { comm: holder.comm, program, settling_since: Some(since), seen: now };
        let name = self.0.entry(id).or_insert_with(|| new(now.saturating_sub(id.age(now))));
        if name.program != program {
            *name = new(now);
        }
        if let Some(since) = name.settling_since {
            name.comm = holder.comm;
            name.settling_since = (now.saturating_sub(since) < settles_in).then_some(since);
        }
        (holder.comm, name.seen) = (name.comm, now);
    }

    /// Forgets the processes that the census of time `now` did not visit.
    pub fn end_census(&mut self, now: Duration) {
        self.0.retain(|_, name| name.seen == now);
        kleak_core::table::shrink(&mut self.0);
    }

    /// Gives the holder of events its kept name, in place of the one that the process had when they happened.
    pub fn of_events(&self, holder: Holder) -> Holder {
        let kept = self.0.get(&ProcessId::from(&holder)).filter(|name| name.settling_since.is_none());
        Holder { comm: kept.map_or(holder.comm, |name| name.comm), ..holder }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_followed_for_a_while_after_each_exec_and_then_kept() {
        let mut names = ProcessNames::default();
        // The process starts at second 0, has the name N at second N, and calls `exec` before second 5.
        let shown = [1, 2, 3, 4, 5, 6, 7, 8].map(|second| {
            let (mut holder, now) =
                (Holder { comm: [second, 0], ..Holder::default() }, Duration::from_secs(second));
            let of_events = holder;
            names.visit(&mut holder, (second >= 5).into(), now, Duration::from_secs(2));
            names.end_census(now);
            assert_eq!(names.of_events(of_events), holder);
            holder.comm[0]
        });
        assert_eq!(shown, [1, 2, 2, 2, 5, 6, 7, 7]);
        names.end_census(Duration::from_secs(9));
        assert!(names.0.is_empty());
    }
}
