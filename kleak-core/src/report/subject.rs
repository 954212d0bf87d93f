//! What belongs to the pod or the process that is to be explained.
//!
//! Histories and findings are kept by name, so the processes of one name in a unit or container, its *namesakes*, share
//! them. The kernel also reuses pids. So neither the name nor the pid alone shows that something belongs to a process.

use super::{
    answers::Target,
    finding::{Finding, Note},
};
use crate::{
    findings::{Detector, StoredFinding},
    growth::Clock,
    kinds::symptoms::track::Track,
    observation::{Owner, ProcessId},
    ranking::MAX_PIDS,
};

/// A finding counts the sockets of all its owner's processes. A process is not blamed if the largest holder has over this
/// many times as many, as a leak has beside a pool. Workers that run the same code differ by much less.
const LEAST_SHARE: u32 = 4;

pub enum Subject<'a> {
    Pod { namespace: &'a str, pod: &'a str },
    Unit(&'a str),
    Process(Latest<'a>),
}

/// The last process that had a pid.
pub struct Latest<'a> {
    pid: u32,
    /// Unknown once it has exited, unless a finding remembers.
    owner: Option<&'a Owner>,
    id: Option<ProcessId>,
    is_live: bool,
}

/// A subject's part in a finding.
#[derive(PartialEq, Eq)]
pub enum Part {
    None,
    Own,
    /// It holds this many of the sockets, and a namesake far more.
    Small(u32),
    /// The finding's list of pids is full, so this process may have been left out of it.
    Unknown,
}

impl<'a> Subject<'a> {
    pub fn new(target: &'a Target, detector: &'a Detector) -> Self {
        let pid = match target {
            Target::Pod { namespace, pod } => return Self::Pod { namespace, pod },
            Target::Unit(unit) => return Self::Unit(unit),
            Target::Pid(pid) => *pid,
        };
        if let Some((owner, process)) = detector.processes.iter().find(|(_, process)| process.id.pid == pid) {
            return Self::Process(Latest { pid, owner: Some(owner), id: Some(process.id), is_live: true });
        }
        let findings = detector.store.open().chain(detector.store.cleared.iter());
        let last =
            findings.filter(|it| it.latest.candidate.pids.contains(&pid)).max_by_key(|it| it.confirmed_at);
        let (owner, id) = (last.map(|it| &*it.about.owner), last.and_then(|it| blamed(it, pid)));
        Self::Process(Latest { pid, owner, id, is_live: false })
    }

    /// Whether this process is the subject, or belongs to it.
    pub fn is(&self, owner: &Owner, id: ProcessId) -> bool {
        match self {
            Self::Pod { .. } | Self::Unit(_) => self.is_among(owner, &[]),
            Self::Process(it) => it.pid == id.pid && it.id.is_none_or(|own| own == id),
        }
    }

    /// Whether these processes of `owner`, as the latest census saw them, include the subject.
    pub fn is_among(&self, owner: &Owner, pids: &[u32]) -> bool {
        match self {
            Self::Pod { namespace, pod } => owner.namespace == *namespace && owner.pod == *pod,
            Self::Unit(unit) => owner.unit == *unit,
            // A process may change its name, as by `exec`, and stay itself.
            Self::Process(it) => {
                pids.contains(&it.pid) && it.owner.is_none_or(|own| place(own) == place(owner))
            }
        }
    }

    /// Whether the subject has a part in the group that `track` follows.
    pub fn shares(&self, owner: &Owner, track: &Track, clock: &Clock) -> bool {
        // A group that has gone keeps its last pids, which a younger process may have by now.
        if let Self::Process(Latest { id: Some(id), .. }) = self
            && clock.windows(id.age(clock.now)) + clock.step() < track.absent
        {
            return false;
        }
        self.is_among(owner, &track.pids) || self.may_be_left_out(owner, &track.pids)
    }

    pub fn part(&self, finding: &StoredFinding) -> Part {
        let (owner, candidate) = (&finding.about.owner, &finding.latest.candidate);
        if !self.is_among(owner, &candidate.pids) {
            let is_unknown = finding.cleared.is_none() && self.may_be_left_out(owner, &candidate.pids);
            return if is_unknown { Part::Unknown } else { Part::None };
        }
        let Self::Process(it) = self else { return Part::Own };
        // The finding may be about an earlier process with this pid.
        if blamed(finding, it.pid).map_or(it.is_live, |id| it.id.is_some_and(|own| own != id)) {
            return Part::None;
        }
        let holders = candidate.sockets.as_ref().map_or(&[][..], |sockets| &sockets.holders);
        match (holders.first(), holders.iter().find(|(pid, _)| *pid == it.pid)) {
            (Some((_, most)), Some((_, own))) if *own < most / LEAST_SHARE => Part::Small(*own),
            _ => Part::Own,
        }
    }

    /// Whether what this process holds is the subject's, given that its group or its finding is.
    pub fn has_pid(&self, pid: u32) -> bool {
        match self {
            Self::Pod { .. } | Self::Unit(_) => true,
            Self::Process(it) => it.pid == pid,
        }
    }

    /// A full list of pids may have left out any live process of that name.
    fn may_be_left_out(&self, owner: &Owner, pids: &[u32]) -> bool {
        pids.len() >= MAX_PIDS && matches!(self, Self::Process(it) if it.is_live && it.owner == Some(owner))
    }
}

impl Part {
    /// Tells a process of its namesakes' finding, in which it may have a part, without accusing it.
    pub fn note(&self, finding: impl FnOnce() -> Finding) -> Option<Note> {
        let part = match self {
            Self::None | Self::Own => return None,
            Self::Small(sockets) => format!("this one holds only {sockets} of them"),
            Self::Unknown => "kleak does not know whether this one has a part in it".to_owned(),
        };
        let Finding { kind, owner, direction, destination, pids, more_pids, summary, .. } = finding();
        let reason = format!("that is a finding about pid {}, of the same name; {part}", pids.first()?);
        Some(Note { kind, owner, direction, destination, pids, more_pids, summary, reason })
    }
}

/// The process that had this pid when the finding blamed it, if it was seen alive.
fn blamed(finding: &StoredFinding, pid: u32) -> Option<ProcessId> {
    finding.latest.processes.iter().map(|process| process.id).find(|id| id.pid == pid)
}

fn place(owner: &Owner) -> [&str; 4] {
    [&owner.namespace, &owner.pod, &owner.container, &owner.unit]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        report::Explanation,
        simulation::scene::{Connection, HELD, Life, NEVER, PID, Peer, Scene, WORKING},
    };

    const OTHER: u32 = 5000;

    /// [`PID`] leaks from the start until `end`.
    fn leak(end: f64) -> Scene {
        Scene::new().roomy().steady(0.0..end, 60.0, HELD)
    }

    fn namesake(mut scene: Scene, pid: u32, from: f64) -> Scene {
        scene.processes.push(Life { pid, name: "app", span: from..NEVER });
        scene
    }

    fn explain(detector: &Detector, pid: u32) -> Explanation {
        detector.explain(&Target::Pid(pid)).unwrap()
    }

    #[test]
    fn a_namesake_that_shares_the_leaks_destination_is_not_accused() {
        for (pool, size) in [(WORKING, 10), (HELD, 10), (WORKING, 300), (HELD, 300)] {
            let scene = namesake(leak(4.0), OTHER, -9.0).burst(-1.0, size, Connection { pid: OTHER, ..pool });
            let detector = scene.run(4.0).detector;
            let (leaker, healthy) = (explain(&detector, PID), explain(&detector, OTHER));
            assert_eq!((leaker.findings.len(), leaker.groups[0].summary.findings.len()), (1, 1));
            assert!(leaker.findings[0].samples.iter().all(|socket| socket.pid == PID));
            assert_eq!(
                (healthy.findings.len(), &healthy.groups[0].summary.findings[..]),
                (0, &[][..]),
                "{size}"
            );
            assert!(healthy.groups[0].samples.iter().all(|socket| socket.pid == OTHER));
        }
    }

    #[test]
    fn workers_that_leak_alike_are_each_accused_and_a_slow_one_is_told_its_part() {
        let mut scene = leak(4.0);
        for (pid, pace) in [(OTHER, 40.0), (OTHER + 1, 5.0)] {
            scene = namesake(scene, pid, -9.0).steady(0.0..4.0, pace, Connection { pid, ..HELD });
        }
        let detector = scene.run(4.0).detector;
        assert_eq!([PID, OTHER, OTHER + 1].map(|pid| explain(&detector, pid).findings.len()), [1, 1, 0]);
        let reason = &explain(&detector, OTHER + 1).notes[0].reason;
        assert!(reason.contains("about pid 4711, of the same name; this one holds only"), "{reason}");
    }

    #[test]
    fn a_finding_with_more_processes_than_it_can_name_accuses_no_other() {
        let mut scene = namesake(Scene::new().roomy(), OTHER, -9.0);
        for pid in 100..140 {
            scene = namesake(scene, pid, -9.0).steady(0.0..4.0, 10.0, Connection { pid, ..HELD });
        }
        let detector = scene
            .burst(0.0, 2, Connection { pid: OTHER, peer: Peer::Port(5432), ..WORKING })
            .run(4.0)
            .detector;
        let healthy = explain(&detector, OTHER);
        assert!(
            healthy.findings.is_empty() && healthy.groups.iter().all(|it| it.summary.findings.is_empty())
        );
        assert!(
            healthy.notes.iter().any(|note| note.reason.contains("does not know")),
            "{:?}",
            healthy.notes
        );
    }

    #[test]
    fn processes_beyond_those_that_are_listed_are_counted() {
        let mut scene = Scene::new().roomy();
        for pid in 100..200 {
            scene = namesake(scene, pid, -9.0).steady(0.0..4.0, 10.0, Connection { pid, ..HELD });
        }
        let detector = scene.run(4.0).detector;
        let (finding, group) = (&detector.findings()[0], &detector.groups()[0]);
        assert_eq!([finding.pids.len() + finding.more_pids, group.pids.len() + group.more_pids], [100; 2]);
        assert!(crate::view::prose::pids(&group.pids, group.more_pids).ends_with("+99"));
    }

    #[test]
    fn a_process_does_not_inherit_the_finding_of_the_last_one_with_its_pid() {
        let mut scene = leak(4.0);
        scene.connections.iter_mut().for_each(|connection| connection.stay = 4.0 - connection.born);
        scene.processes[0].span.end = 4.0;
        let mut detector = scene.run(4.4).detector;
        assert_eq!((explain(&detector, PID).findings.len(), explain(&detector, PID).groups.len()), (1, 1));

        let (owner, mut heir) = {
            let finding = detector.store.cleared.iter().next().unwrap();
            (finding.about.owner.clone(), finding.latest.processes[0])
        };
        heir.id.start = u32::try_from(detector.clock.now.as_millis() / 10).unwrap() - 100;
        detector.processes.push((owner, heir));
        let known = explain(&detector, PID);
        assert_eq!((known.processes.len(), known.findings.len(), known.groups.len()), (1, 0, 0));
    }
}
