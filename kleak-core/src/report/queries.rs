//! Answers the commands and the metrics from what the detector knows.

use std::{cmp::Reverse, collections::BTreeSet};

use super::{
    answers::{
        Explanation, FindingDetail, GoDetail, GoGroupDetail, GroupDetail, GroupSummary, ProcessDetail, Target,
    },
    clients::{SPARKLINE, SPARKLINE_SPAN},
    describe,
    finding::{Finding, Note},
    subject::{Part, Subject},
};
use crate::{
    findings::{Detector, StoredFinding},
    growth::{Point, Windows, nearest},
    kinds::symptoms::{tally::Tally, track::Track},
    observation::{GroupKey, Observation, Owner, Process},
};

/// A group without sockets is listed until it has had no event for this long.
const LISTED_FOR: Windows = 0.5;
/// The groups of goroutines that are listed for one process, beyond those in a finding.
const LISTED_GROUPS: usize = 8;
/// A group of goroutines is listed with what it has gained in this long: two hours by default.
const GROWN_WITHIN: Windows = 12.0;

impl Detector {
    /// The open findings that are not muted, worst first.
    pub fn findings(&self) -> Vec<Finding> {
        worst_first(self.store.open().filter(|finding| !finding.muted)).map(|it| self.describe(it)).collect()
    }

    /// The open findings, muted ones too, and then the last cleared ones, newest first.
    pub fn all(&self) -> Vec<Finding> {
        worst_first(self.store.open()).chain(self.store.cleared.iter()).map(|it| self.describe(it)).collect()
    }

    /// Growth first, and then the largest.
    pub fn notes(&self) -> Vec<Note> {
        let mut notes: Vec<_> = self.notes.iter().collect();
        notes.sort_by_key(|note| Reverse((note.is_growing, note.count)));
        notes.into_iter().map(describe::note).collect()
    }

    /// The groups that the findings of [`Self::findings`] name.
    pub fn groups_with_findings(&self) -> impl Iterator<Item = GroupKey> {
        self.store.open().filter(|finding| !finding.muted).filter_map(|finding| finding.about.group_key())
    }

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

    /// The live processes of the `wanted` owners: those past half of their limit first, and then those with the most descriptors.
    pub fn busiest(&self, most: usize, wanted: impl Fn(&Owner) -> bool) -> Vec<ProcessDetail> {
        let mut processes: Vec<_> = self.processes.iter().filter(|(owner, _)| wanted(owner)).collect();
        processes.sort_by_key(|(_, process)| urgency(process));
        processes.into_iter().take(most).map(|it| self.process(it, it.1.is_past_half())).collect()
    }

    /// `None` if nothing is known of the target, now or from a cleared finding.
    pub fn explain(&self, target: &Target) -> Option<Explanation> {
        let subject = Subject::new(target, self);
        let processes = self.processes.iter().filter(|(owner, process)| subject.is(owner, process.id));
        let mut processes: Vec<_> = processes.map(|it| self.process(it, true)).collect();
        processes.sort_by_key(|detail| detail.process.id);

        let is_own = |finding: &&StoredFinding| subject.part(finding) == Part::Own;
        let groups = self.listed().filter(|(key, track)| subject.shares(&key.owner, track, &self.clock));
        let groups = groups.filter_map(|(key, track)| {
            let findings: Vec<_> = self.about(key).filter(is_own).map(|it| it.about.kind).collect();
            (!key.destination.is_sum() || !findings.is_empty()).then(|| GroupDetail {
                summary: GroupSummary { findings, ..self.summary(key, track) },
                history: track.count.points(&self.clock),
                samples: track
                    .samples
                    .iter()
                    .filter(|socket| subject.has_pid(socket.pid))
                    .map(Into::into)
                    .collect(),
            })
        });
        let mut groups: Vec<_> = groups.collect();
        groups.sort_by(|a, b| order(&a.summary).cmp(&order(&b.summary)));

        let findings =
            worst_first(self.store.open().filter(is_own)).chain(self.store.cleared.iter().filter(is_own));
        let findings = findings.map(|finding| {
            let mut detail = self.detail(finding);
            // If no sample is from this process, we keep those of the other processes of its name, which have the same fault.
            if detail.samples.iter().any(|socket| subject.has_pid(socket.pid)) {
                detail.samples.retain(|socket| subject.has_pid(socket.pid));
            }
            detail.processes.retain(|process| subject.has_pid(process.id.pid));
            detail
        });
        let notes = self.notes.iter().filter(|note| subject.is_among(&note.about.owner, &note.pids));
        let of_namesakes = self.store.open().filter_map(|it| subject.part(it).note(|| self.describe(it)));
        let (findings, notes) = (findings.collect(), notes.map(describe::note).chain(of_namesakes).collect());
        let clients = self.clients_of(|link| subject.is_among(&link.group.owner, &[link.pid]));
        let goroutines = self.go_processes(Some(target));
        Some(Explanation { processes, groups, findings, notes, goroutines, clients, replicas: Vec::new() })
            .filter(|known| *known != Explanation::default())
    }

    /// The findings of [`Self::all`], in full.
    pub fn details(&self) -> Vec<FindingDetail> {
        worst_first(self.store.open()).chain(self.store.cleared.iter()).map(|it| self.detail(it)).collect()
    }

    fn detail(&self, stored: &StoredFinding) -> FindingDetail {
        let ago = |time| self.clock.now.saturating_sub(time).as_secs_f32();
        let shifted =
            |point: &Point| Point { seconds_ago: point.seconds_ago + ago(stored.confirmed_at), ..*point };
        let candidate = &stored.latest.candidate;
        FindingDetail {
            finding: self.describe(stored),
            history: stored.history.iter().map(shifted).collect(),
            rising_since: candidate.onset.map(ago),
            samples: candidate.sockets.iter().flat_map(|sockets| &sockets.samples).map(Into::into).collect(),
            processes: stored.latest.processes.clone(),
        }
    }

    fn describe(&self, stored: &StoredFinding) -> Finding {
        describe::finding(stored, &self.settings.node)
    }

    /// The namespace and name of every pod that [`Self::explain`] knows, sorted.
    pub fn pods(&self) -> Vec<(String, String)> {
        let live = self.processes.iter().map(|(owner, _)| &**owner);
        let owners = live.chain(self.store.cleared.iter().map(|finding| &*finding.about.owner));
        let pods: BTreeSet<_> = owners
            .filter(|owner| !owner.pod.is_empty())
            .map(|owner| (&owner.namespace, &owner.pod))
            .collect();
        pods.into_iter().map(|(namespace, pod)| (namespace.clone(), pod.clone())).collect()
    }

    fn listed(&self) -> impl Iterator<Item = (&GroupKey, &Track)> {
        self.kinds.symptoms.iter().filter(|(key, track)| {
            (!key.destination.is_sum() && track.absent < LISTED_FOR) || self.about(key).next().is_some()
        })
    }

    /// The open findings about a group that are not muted, worst first.
    fn about(&self, key: &GroupKey) -> impl Iterator<Item = &StoredFinding> {
        worst_first(self.store.of(&key.owner).filter(|finding| finding.about.is_group(key) && !finding.muted))
    }

    fn counts(&self, key: &GroupKey, tally: &Tally) -> GroupSummary {
        GroupSummary {
            sockets: tally.sockets.to_map(),
            stale: tally.stale.to_map(),
            findings: self.about(key).map(|finding| finding.about.kind).collect(),
            ..GroupSummary::empty(Owner::clone(&key.owner), key.direction, key.destination.to_string())
        }
    }

    fn summary(&self, key: &GroupKey, track: &Track) -> GroupSummary {
        let step = track.count.known().min(SPARKLINE_SPAN) / f32::from(SPARKLINE);
        GroupSummary {
            pids: track.pids.clone(),
            more_pids: track.more_pids,
            events: track.events,
            accept_queue: track.listener.map(|(_, queue)| queue),
            sparkline: (0..SPARKLINE)
                .rev()
                .map(|ago| nearest(track.count.at(step * f32::from(ago))))
                .collect(),
            ..self.counts(key, &track.tally)
        }
    }

    /// The Go processes of `target`, or all. Those with the most goroutines come first.
    pub fn go_processes(&self, target: Option<&Target>) -> Vec<GoDetail> {
        let processes = self.kinds.goroutines.history.iter();
        let subject = target.map(|target| Subject::new(target, self));
        let chosen =
            processes.filter(|(id, process)| subject.as_ref().is_none_or(|it| it.is(&process.owner, **id)));
        let details = chosen.map(|(id, process)| {
            let current = process.groups.iter().filter(|(_, track)| process.total.is_ok() && track.now() > 0);
            let mut ranked: Vec<_> = current
                .map(|(site, track)| {
                    (
                        self.kinds.goroutines.is_leaking(*id, site),
                        track.population.floor.risen(&(0.0..GROWN_WITHIN)),
                        site,
                        track,
                    )
                })
                .collect();
            ranked.sort_by_key(|(leaking, grown, site, track)| {
                (Reverse((*leaking, *grown, track.now())), *site)
            });
            ranked.truncate(ranked.iter().filter(|(leaking, ..)| *leaking).count() + LISTED_GROUPS);
            let groups = ranked.into_iter().map(|(leaking, grown, site, track)| GoGroupDetail {
                count: track.now(),
                grown: grown.saturating_sub(track.count() - track.now()),
                leaking,
                wait_reason: site.wait_reason.to_string(),
                blocked_in: site.blocked_in.clone(),
                created_by: site.created_by.clone(),
                stack: track.latest.stack.clone(),
            });
            GoDetail {
                owner: Owner::clone(&process.owner),
                pid: id.pid,
                count: process.total.clone().ok(),
                unsupported: process.total.clone().err(),
                groups: groups.collect(),
            }
        });
        let mut details: Vec<_> = details.collect();
        details.sort_by_key(|detail| Reverse(detail.count));
        details
    }
}

fn worst_first<'a>(
    findings: impl Iterator<Item = &'a StoredFinding>,
) -> impl Iterator<Item = &'a StoredFinding> {
    let mut findings: Vec<_> = findings.collect();
    findings.sort_by_cached_key(|finding| finding.rank());
    findings.into_iter()
}

/// A key that sorts the most urgent process first.
pub fn urgency(process: &Process) -> impl Ord + use<> {
    (Reverse((process.is_past_half(), process.descriptors)), process.id)
}

fn order(group: &GroupSummary) -> impl Ord {
    let size = Reverse(group.sockets.values().sum::<u32>());
    (group.findings.is_empty(), size, &group.owner, group.direction, &group.destination)
}
