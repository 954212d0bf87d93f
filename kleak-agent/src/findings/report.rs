//! What `scan`, `top` and `explain` are told.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Finding, FindingKind, GoDetail, Judge, judge::worst_first};
use crate::{
    history::{Clock, MAX_PIDS, Series, Tally, Track, Windows, nearest},
    naming::{Destination, GroupKey, Owner},
 observation::Observation,
    snapshot::{AcceptQueue, Direction, Events, Process, Socket, SocketState},
};

/// A sparkline has this many values, over [`SPARKLINE_SPAN`] or as much of it as is known.
const SPARKLINE: u8 = 32;
const SPARKLINE_SPAN: Windows = 4.0;
/// A group without sockets is listed until it has had no event for this long.
const LISTED_FOR: Windows = 0.5;

/// One group, in brief.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GroupSummary {
    #[serde(flatten)]
    pub owner: Owner,
    pub direction: Direction,
    pub destination: String,
    pub pids: Vec<u32>,
    /// Only the states that have any socket, as for `stale`.
    pub sockets: BTreeMap<SocketState, u32>,
    pub stale: BTreeMap<SocketState, u32>,
    /// Since the group's history began.
    pub events: Events,
    pub accept_queue: Option<AcceptQueue>,
    /// The count at even steps over the last four windows at most, oldest first.
    pub sparkline: Vec<u32>,
    /// The open findings about it that are not muted.
    pub findings: Vec<FindingKind>,
}

/// A count at one time. It held from the point before it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub seconds_ago: f32,
    pub count: u32,
}

/// One group, in full.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GroupDetail {
    pub summary: GroupSummary,
    /// Oldest first, at uneven steps, and ending at the latest census.
    pub history: Vec<Point>,
    pub samples: Vec<Socket>,
}

/// A finding and what is behind it; for a cleared one, as it was at its height.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FindingDetail {
    pub finding: Finding,
    /// The count of its group, as in [`GroupDetail`]. That of a cleared finding ends when it cleared.
    pub history: Vec<Point>,
    pub samples: Vec<Socket>,
    pub processes: Vec<Process>,
}

/// A live process and its descriptor headroom.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProcessDetail {
    pub owner: Owner,
    pub process: Process,
}

/// What to explain.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Target {
    Pod { namespace: String, pod: String },
    Pid(u32),
}

/// All that is known of a pod or a process.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Explanation {
    pub processes: Vec<ProcessDetail>,
    /// Those with a finding first, then the largest.
    pub groups: Vec<GroupDetail>,
    /// The open ones, worst first and muted last, then the cleared ones, newest first.
    pub findings: Vec<FindingDetail>,
    /// With `--goroutines`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub goroutines: Vec<GoDetail>,
}

impl Target {
    pub(super) fn includes(&self, owner: &Owner, pids: &[u32]) -> bool {
        match self {
            Self::Pod { namespace, pod } => owner.namespace == *namespace && owner.pod == *pod,
            Self::Pid(pid) => pids.contains(pid),
        }
    }
}

impl Judge {
    /// The groups that have a history, those with a finding first and then the largest.
    ///
    /// The sum of a process's destinations, `*`, is among them only while it has a finding.
    pub fn groups(&self) -> Vec<GroupSummary> {
        let mut groups: Vec<_> = self.listed().map(|(key, track)| self.summary(key, track)).collect();
        groups.sort_by(|a, b| order(a).cmp(&order(b)));
        groups
    }

    /// Every group of the latest observation, with or without a history, in the order of [`Self::groups`].
    pub fn groups_in(&self, observation: &Observation) -> Vec<GroupSummary> {
        let summaries = observation.groups.iter().map(|group| {
            let holders = group.sockets.iter().map(|socket| socket.pid);
            let pids: BTreeSet<u32> = holders.chain(group.listener.map(|(pid, _)| pid)).collect();
            GroupSummary {
                pids: pids.into_iter().collect(),
                accept_queue: group.listener.map(|(_, queue)| queue),
                ..self.counts(&group.key, &Tally::of(&group.sockets, &self.clock))
            }
        });
        let mut groups: Vec<_> = summaries.collect();
        groups.sort_by(|a, b| order(a).cmp(&order(b)));
        groups
    }

    /// `None` if nothing is known of the target, now or from a cleared finding.
    pub fn explain(&self, target: &Target) -> Option<Explanation> {
        let processes =
            self.processes.iter().filter(|(owner, process)| target.includes(owner, &[process.id.pid]));
        let mut processes: Vec<_> = processes
            .map(|(owner, process)| ProcessDetail { owner: Owner::clone(owner), process: *process })
            .collect();
        processes.sort_by_key(|detail| detail.process.id);

        // A full list of pids may have left out any process of that name.
        let includes = |owner: &Owner, pids: &[u32]| {
            target.includes(owner, pids)
                || pids.len() >= MAX_PIDS && processes.iter().any(|detail| detail.owner == *owner)
        };
        let groups = self.listed().filter(|(key, track)| includes(&key.owner, &track.pids));
        let mut groups: Vec<_> = groups
            .map(|(key, track)| GroupDetail {
                summary: self.summary(key, track),
                history: plot(&self.clock, track),
                samples: track.samples.clone(),
            })
            .collect();
        groups.sort_by(|a, b| order(&a.summary).cmp(&order(&b.summary)));

        let concerns = |finding: &Finding| includes(&finding.owner, &finding.pids);
        let open = worst_first(self.docket.open().filter(|case| concerns(&case.finding)));
        let mut findings: Vec<_> = open.iter().map(|case| case.detail(&self.clock, &self.history)).collect();
        for (ended, detail) in self.docket.cleared().filter(|(_, detail)| concerns(&detail.finding)) {
            let mut detail = detail.clone();
            let since = self.clock.now.saturating_sub(*ended).as_secs_f32();
            detail.history.iter_mut().for_each(|point| point.seconds_ago += since);
            findings.push(detail);
        }
        Some(Explanation { processes, groups, findings, goroutines: self.go_processes(Some(target)) })
            .filter(|known| *known != Explanation::default())
    }

    /// The namespace and name of every pod that [`Self::explain`] knows, sorted.
    pub fn pods(&self) -> Vec<(String, String)> {
        let live = self.processes.iter().map(|(owner, _)| &**owner);
        let owners = live.chain(self.docket.cleared().map(|(_, detail)| &detail.finding.owner));
        let pods: BTreeSet<_> = owners
            .filter(|owner| !owner.pod.is_empty())
            .map(|owner| (&owner.namespace, &owner.pod))
            .collect();
        pods.into_iter().map(|(namespace, pod)| (namespace.clone(), pod.clone())).collect()
    }

    fn listed(&self) -> impl Iterator<Item = (&GroupKey, &Track)> {
        self.history.iter().filter(|(key, track)| {
            (key.destination != Destination::All && track.absent < LISTED_FOR) || !self.kinds(key).is_empty()
        })
    }

    fn kinds(&self, key: &GroupKey) -> Vec<FindingKind> {
        let cases =
            self.docket.of(&key.owner).iter().filter(|case| case.is_about(key) && !case.finding.muted);
        worst_first(cases).iter().map(|case| case.finding.kind).collect()
    }

    fn counts(&self, key: &GroupKey, tally: &Tally) -> GroupSummary {
        GroupSummary {
            owner: Owner::clone(&key.owner),
            direction: key.direction,
            destination: key.destination.to_string(),
            pids: Vec::new(),
            sockets: tally.sockets.to_map(),
            stale: tally.stale.to_map(),
            events: Events::default(),
            accept_queue: None,
            sparkline: Vec::new(),
            findings: self.kinds(key),
        }
    }

    fn summary(&self, key: &GroupKey, track: &Track) -> GroupSummary {
        let step = track.count.known().min(SPARKLINE_SPAN) / f32::from(SPARKLINE);
        GroupSummary {
            pids: track.pids.clone(),
            events: track.events,
            accept_queue: track.listener.map(|(_, queue)| queue),
            sparkline: (0..SPARKLINE)
                .rev()
                .map(|ago| nearest(track.count.at(step * f32::from(ago))))
                .collect(),
            ..self.counts(key, &track.tally)
        }
    }
}

fn order(group: &GroupSummary) -> impl Ord {
    let size = std::cmp::Reverse(group.sockets.values().sum::<u32>());
    (group.findings.is_empty(), size, &group.owner, group.direction, &group.destination)
}

/// All of a group's count history, oldest first.
pub(super) fn plot(clock: &Clock, track: &Track) -> Vec<Point> {
    plot_of(clock, &track.count)
}

pub(super) fn plot_of(clock: &Clock, counts: &Series) -> Vec<Point> {
    let point = |age, count| Point { seconds_ago: clock.seconds(age), count: nearest(count) };
    let mut points: Vec<_> = counts.stretches().map(|(from, _, count)| point(from, count)).collect();
    let oldest = counts.stretches().last().filter(|(from, to, _)| to > from);
    points.extend(oldest.map(|(_, to, count)| point(to, count)));
    points.reverse();
    points
}
