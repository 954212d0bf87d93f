//! Which processes are armed: those that may be leaking, until the origin is known or their time is up.
//!
//! Only sockets that are opened or used after the arming can be named, so it must come well before a finding.

use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    findings::candidate::Candidate,
    growth::{Clock, Windows},
    observation::{Observation, ProcessId, stacks::Watch},
};

/// At most this many processes are armed at once.
const MAX_ARMED: usize = 8;
/// A suspect is armed for this long, which is more than a fast leak takes to be found. It then rests for as long, and
/// twice as long after each further time, up to a day at the default window.
const STINT: Windows = 4.0;
const LONGEST_REST: Windows = 144.0;
/// One with a finding is armed for this long at a time, in which even a slow leak gains a few.
const FINDING_STINT: Windows = 48.0;
/// This many traced sockets are enough to name an origin. Once a finding has been open for a [`STINT`], the second
/// number is enough.
const ENOUGH: u32 = 40;
const ENOUGH_IF_SLOW: u32 = 10;

/// Times are since boot.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Turn {
    until: Duration,
    rests_until: Duration,
    stints: u8,
    has_finding: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Suspects {
    turns: BTreeMap<ProcessId, Turn>,
    /// In the order of their pids.
    pub armed: Vec<ProcessId>,
    /// What some of those leak besides connections. Following that costs more, so it takes a finding.
    #[serde(skip)]
    pub watches: Vec<(ProcessId, Watch)>,
}

impl Suspects {
    /// `open` has each open finding, when it opened since the Unix epoch, and whether it is muted.
    /// `draining` are the pids whose pools keep losing connections. Those have few left to trace, so they count as
    /// having a finding. `growing` are the pids whose connections grow as a leak's would.
    pub fn update<'a>(
        &mut self,
        clock: &Clock,
        observation: &Observation,
        open: impl Iterator<Item = (&'a Candidate, Duration, bool)>,
        draining: &[u32],
        growing: &[u32],
    ) {
        self.turns.retain(|id, _| observation.lives(*id));
        let id = |pid: &u32| observation.processes.get(pid).map(|(_, process)| process.id);
        let (mut settled, mut wanted) = (Vec::new(), Vec::new());
        self.watches.clear();
        for (candidate, opened_at, is_muted) in open {
            let Candidate { provenance: Some(provenance), pids, pace, watch, .. } = candidate else {
                continue;
            };
            let is_old = clock.windows(observation.wall.saturating_sub(opened_at)) >= STINT;
            // What has stopped growing gives nothing more to trace.
            let is_settled = is_muted
                || pace.is_none() && watch.is_none() && !pids.iter().any(|pid| draining.contains(pid))
                || provenance.traced >= if is_old { ENOUGH_IF_SLOW } else { ENOUGH };
            if is_settled { &mut settled } else { &mut wanted }.extend(pids.iter().filter_map(id));
            let watch = watch.filter(|_| !is_settled);
            self.watches.extend(pids.iter().filter_map(|pid| id(pid).zip(watch)));
        }
        wanted.extend(draining.iter().filter_map(id).filter(|process| !settled.contains(process)));
        for process in settled.iter().filter(|process| !wanted.contains(process)) {
            self.turns.remove(process);
        }
        let growing = growing.iter().filter_map(id).filter(|process| !settled.contains(process));
        for (process, has_finding) in wanted.iter().map(|it| (*it, true)).chain(growing.map(|it| (it, false)))
        {
            self.ask(clock, observation, process, has_finding);
        }
        self.armed = self
            .turns
            .iter()
            .filter(|(_, turn)| clock.now < turn.until)
            .map(|(process, _)| *process)
            .collect();
        self.watches.retain(|(process, _)| self.armed.contains(process));
    }

    /// Gives a process its turn if it has rested and there is room. A process with a finding skips a suspect's
    /// rest, and takes a suspect's place if there is no room. So does a process of a pod that has fewer armed than another.
    fn ask(&mut self, clock: &Clock, observation: &Observation, process: ProcessId, has_finding: bool) {
        let turn = self.turns.get(&process).copied().unwrap_or_default();
        if clock.now < turn.rests_until && (turn.has_finding || !has_finding) {
            return;
        }
        let others = self.turns.iter_mut().filter(|(id, turn)| **id != process && clock.now < turn.until);
        let pod = |id: &ProcessId| observation.processes.get(&id.pid).map(|(owner, _)| owner.tenant());
        let others: Vec<_> = others.map(|(id, turn)| (pod(id), turn)).collect();
        if others.len() >= MAX_ARMED {
            let pods: Vec<_> = others.iter().map(|(pod, _)| *pod).collect();
            let armed_in = |of| pods.iter().filter(|pod| **pod == of).count();
            let yields = |(of, turn): &(_, &mut Turn)| {
                has_finding && !turn.has_finding
                    || has_finding == turn.has_finding && armed_in(*of) > armed_in(pod(&process)) + 1
            };
            let displaced = others
                .into_iter()
                .filter(yields)
                .min_by_key(|(of, turn)| (turn.has_finding, Reverse(armed_in(*of))));
            let Some((_, displaced)) = displaced else { return };
            displaced.until = clock.now;
        }
        let stint = if has_finding { FINDING_STINT } else { STINT };
        let until = clock.now + clock.duration(stint);
        let rest = clock.duration((stint * f32::from(turn.stints).exp2()).min(LONGEST_REST));
        self.turns.insert(
            process,
            Turn { until, rests_until: until + rest, stints: turn.stints.saturating_add(1), has_finding },
        );
    }
}
