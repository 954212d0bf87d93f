//! The life of a finding: it opens, is brought up to date, clears, and is remembered for a while.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, SystemTime},
};

use rustc_hash::FxHashMap;

use super::{
    ClearReason, Cleared, Finding, FindingKind, Settings,
    report::{self, FindingDetail, Point},
    verdict::{Basis, Verdict},
};
use crate::{
    history::{Clock, History, Windows},
    naming::{Destination, GroupKey, Owner},
 observation::Observation,
    snapshot::{Direction, Process, Socket},
    text,
};

/// A finding outlasts its rule's last verdict by this long, so that it does not flap.
/// Rates look back half a window, which leaves a quarter of the window in which a finding must clear.
const GRACE: Windows = 0.25;
/// How many cleared findings are remembered.
const MAX_CLEARED: usize = 200;
/// Open findings of one kind in one process. More, say one for each of 6,000 dead peers, tell nothing new.
const MAX_ALIKE: usize = 16;

/// A finding opened or cleared.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    Opened(Finding),
    Cleared(Finding),
}

/// An open finding.
#[derive(Debug)]
pub struct Case {
    pub finding: Finding,
    pub owner: Arc<Owner>,
    /// Absent for a finding about a whole process.
    pub group: Option<(Direction, Destination)>,
    pub(super) basis: Basis,
    pub(super) size: u32,
    samples: Vec<Socket>,
    processes: Vec<Process>,
    /// What it said at its largest, once it has shrunk. That is what is worth keeping when it clears.
    height: Option<Box<Height>>,
    /// The time of its last verdict.
    pub(super) confirmed: Duration,
}

#[derive(Debug)]
struct Height {
    size: u32,
    finding: Finding,
    samples: Vec<Socket>,
    processes: Vec<Process>,
}

/// One census, as the docket needs it.
pub struct Pass<'a> {
    pub clock: Clock,
    pub wall: SystemTime,
    pub observation: &'a Observation,
    pub settings: &'a Settings,
}

/// The open findings by owner, and the last cleared ones.
#[derive(Debug, Default)]
pub struct Docket {
    open: FxHashMap<Arc<Owner>, Vec<Case>>,
    /// Oldest first, each with the time of its last history.
    cleared: VecDeque<(Duration, FindingDetail)>,
    changes: Vec<Change>,
    refused: u64,
}

impl Case {
    pub(super) fn is_about(&self, key: &GroupKey) -> bool {
        self.group
            .as_ref()
            .is_some_and(|(direction, place)| *direction == key.direction && *place == key.destination)
    }

    pub fn key(&self) -> Option<GroupKey> {
        let (direction, destination) = self.group.clone()?;
        Some(GroupKey { owner: Arc::clone(&self.owner), direction, destination })
    }

    fn new(
        pass: &Pass,
        owner: &Arc<Owner>,
        group: Option<(Direction, Destination)>,
        kind: FindingKind,
    ) -> Self {
        let direction = group.as_ref().map(|(direction, _)| *direction);
        let mut finding = Finding {
            kind,
            class: kind.class(direction),
            node: pass.settings.node.clone(),
            owner: Owner::clone(owner),
            direction: direction.map_or("", Direction::as_str).to_owned(),
            destination: group.as_ref().map(|(_, destination)| destination.to_string()).unwrap_or_default(),
            pids: Vec::new(),
            since: timestamp(pass.wall),
            summary: String::new(),
            evidence: serde_json::Map::new(),
            exhaustion_seconds: None,
            muted: false,
            cleared: None,
        };
        finding.muted = pass.settings.ignore.iter().any(|selector| selector.matches(&finding));
        Self {
            finding,
            owner: Arc::clone(owner),
            group,
            basis: Basis::Present,
            size: 0,
            samples: Vec::new(),
            processes: Vec::new(),
            height: None,
            confirmed: pass.clock.now,
        }
    }

    fn confirm(&mut self, pass: &Pass, verdict: Verdict) {
        self.height.take_if(|height| verdict.size >= height.size);
        if self.height.is_none() && verdict.size < self.size {
            let (finding, samples, processes) =
                (self.finding.clone(), self.samples.clone(), self.processes.clone());
            self.height = Some(Box::new(Height { size: self.size, finding, samples, processes }));
        }

        let live = |pid: &u32| pass.observation.processes.get(pid).map(|(_, process)| *process);
        let holders = || verdict.holders.iter().filter_map(|(pid, held)| Some((live(pid)?, *held)));
        let exhaustion = holders().filter_map(|(process, held)| verdict.exhaustion(&process, held)).min();
        // A rate outlasts the process that caused it by half a window.
        if holders().next().is_some() {
            self.processes = holders().map(|(process, _)| process).collect();
        }
        if !verdict.holders.is_empty() {
            self.finding.pids = verdict.holders.iter().map(|(pid, _)| *pid).collect();
        }
        self.finding.summary = match exhaustion {
            Some(Duration::ZERO) => format!("{}; at the descriptor limit", verdict.summary),
            Some(left) => format!("{}; descriptor limit in {}", verdict.summary, text::duration(left)),
            None => verdict.summary,
        };
        self.finding.exhaustion_seconds = exhaustion.map(|left| left.as_secs_f64().round());
        self.finding.evidence = verdict.evidence;
        (self.basis, self.size, self.samples) = (verdict.basis, verdict.size, verdict.samples);
        self.confirmed = pass.clock.now;
    }

    fn has_exited(&self, observation: &Observation) -> bool {
        !self.processes.is_empty() && !self.processes.iter().any(|process| observation.lives(process.id))
    }

    fn history(&self, clock: &Clock, history: &History) -> Vec<Point> {
        if let Basis::Plotted(points) = &self.basis {
            return points.clone();
        }
        self.key()
            .and_then(|key| history.get(&key))
            .map(|track| report::plot(clock, track))
            .unwrap_or_default()
    }

    pub(super) fn detail(&self, clock: &Clock, history: &History) -> FindingDetail {
        FindingDetail {
            finding: self.finding.clone(),
            history: self.history(clock, history),
            samples: self.samples.clone(),
            processes: self.processes.clone(),
        }
    }
}

impl Docket {
    /// The open findings of one owner, muted or not.
    pub fn of(&self, owner: &Owner) -> &[Case] {
        self.open.get(owner).map_or(&[], Vec::as_slice)
    }

    pub fn open(&self) -> impl Iterator<Item = &Case> {
        self.open.values().flatten()
    }

    /// The cleared findings, newest first, each with the time at which its history ends.
    pub fn cleared(&self) -> impl Iterator<Item = &(Duration, FindingDetail)> {
        self.cleared.iter().rev()
    }

    /// How often a census found no room for a finding that is not muted.
    pub fn refused(&self) -> u64 {
        self.refused
    }

    /// Opens a finding or brings it up to date. Once verdicts stop coming, [`Self::finish`] clears it.
    pub fn settle(
        &mut self,
        pass: &Pass,
        owner: &Arc<Owner>,
        group: Option<(Direction, Destination)>,
        kind: FindingKind,
        verdict: Verdict,
    ) {
        let cases = self.open.entry(Arc::clone(owner)).or_default();
        if let Some(case) = cases.iter_mut().find(|case| case.finding.kind == kind && case.group == group) {
            return case.confirm(pass, verdict);
        }
        let mut case = Case::new(pass, owner, group, kind);
        // Muted findings have their own allowance, so that they keep no other out.
        let alike = |other: &&Case| other.finding.kind == kind && other.finding.muted == case.finding.muted;
        if cases.iter().filter(alike).count() >= MAX_ALIKE {
            self.refused += u64::from(!case.finding.muted);
            return;
        }
        case.confirm(pass, verdict);
        self.changes.push(Change::Opened(case.finding.clone()));
        cases.push(case);
    }

    /// Clears a finding that another takes the place of.
    pub fn replace(&mut self, pass: &Pass, history: &History, key: &GroupKey, kind: FindingKind) {
        let cases = self.open.get_mut(&key.owner);
        let replaced = |case: &mut Case| case.finding.kind == kind && case.is_about(key);
        if let Some(case) = cases.and_then(|cases| cases.extract_if(.., replaced).next()) {
            self.clear(pass, history, &case, ClearReason::Replaced);
        }
    }

    /// Ends a census: clears the findings that have had no verdict for long enough, and returns those.
    pub fn finish(&mut self, pass: &Pass, history: &History) -> Vec<Case> {
        let mut ended = Vec::new();
        self.open.retain(|_, cases| {
            ended.extend(cases.extract_if(.., |case| {
                let silent = pass.clock.since(case.confirmed);
                silent >= GRACE || (silent > 0.0 && case.has_exited(pass.observation))
            }));
            !cases.is_empty()
        });
        for case in &ended {
            let exited = case.has_exited(pass.observation);
            self.clear(
                pass,
                history,
                case,
                if exited { ClearReason::ProcessExited } else { ClearReason::Recovered },
            );
        }
        ended
    }

    /// What opened and cleared since the last call.
    pub fn take_changes(&mut self) -> Vec<Change> {
        std::mem::take(&mut self.changes)
    }

    fn clear(&mut self, pass: &Pass, history: &History, case: &Case, reason: ClearReason) {
        let mut detail = case.detail(&pass.clock, history);
        // A few more or fewer do not make the older account the better one.
        if let Some(height) = case.height.as_ref().filter(|height| case.size < height.size - height.size / 16)
        {
            detail.finding.clone_from(&height.finding);
            detail.samples.clone_from(&height.samples);
            detail.processes.clone_from(&height.processes);
        }
        detail.finding.cleared = Some(Cleared { at: timestamp(pass.wall), reason });
        detail.finding.exhaustion_seconds = None;
        self.changes.push(Change::Cleared(detail.finding.clone()));
        if self.cleared.len() == MAX_CLEARED {
            self.cleared.pop_front();
        }
        self.cleared.push_back((pass.clock.now, detail));
    }
}

fn timestamp(wall: SystemTime) -> String {
    humantime::format_rfc3339_seconds(wall.max(SystemTime::UNIX_EPOCH)).to_string()
}
