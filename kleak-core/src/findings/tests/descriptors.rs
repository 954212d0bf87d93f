//! Descriptors other than TCP connections, on simulated counts. All times are in windows.

use std::time::Duration;

use crate::{
    findings::{ClearReason, Detector, FindingKind},
    observation::{
        DescriptorTarget,
        DescriptorType::{self, Epoll, Eventfd, File, Pipe, Tcp, Udp},
        Holding, Observation, Process, ProcessId,
    },
    simulation::{
        outcome::{Outcome, is_near},
        scene::{owner, settings},
    },
};

const WINDOW: Duration = Duration::from_mins(10);
const CENSUSES: u32 = 30;

/// One process at one census.
#[derive(Clone)]
pub struct Holder {
    pub process: Process,
    holdings: Vec<Holding>,
}

/// A process that has started at time `start`, with three files.
pub fn holder(pid: u32, start: f64) -> Holder {
    let start = WINDOW.mul_f64(100.0 + start).as_millis() / 10;
    let id = ProcessId { pid, start: start.try_into().unwrap() };
    let process = Process { id, descriptor_limit: 1 << 20, threads: 1, ..Process::default() };
    Holder { process, holdings: Vec::new() }.with(File, 3.0, None)
}

fn app() -> Holder {
    holder(1, -50.0)
}

#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "counts of a scene are small")]
fn whole(count: f64) -> u32 {
    count as u32
}

impl Holder {
    /// Adds descriptors that are unused surplus on `target`, or else each on a file or peer of its own.
    pub fn with(mut self, kind: DescriptorType, count: f64, target: Option<&str>) -> Self {
        let (count, pid) = (whole(count), self.process.id.pid);
        self.process.descriptors += count;
        self.process.types[kind] += count;
        let surplus = if target.is_some() { count } else { 0 };
        let target = DescriptorTarget {
            name: target.unwrap_or("/data/").into(),
            count,
            is_surplus: surplus > 0,
            peer: None,
        };
        self.holdings.push(Holding { pid, kind, surplus, unused: surplus, targets: vec![target] });
        self
    }

    pub fn limited_to(mut self, limit: u64) -> Self {
        self.process.descriptor_limit = limit;
        self
    }

    fn threads(mut self, threads: f64) -> Self {
        self.process.threads = whole(threads);
        self
    }

    fn all_in_use(mut self) -> Self {
        self.holdings.iter_mut().for_each(|holding| holding.unused = 0);
        self
    }
}

fn observe(now: f64, processes: Vec<Holder>) -> Observation {
    let mut observation = Observation { at: WINDOW.mul_f64(100.0 + now), ..Observation::default() };
    for Holder { process, holdings } in processes {
        observation.processes.insert(process.id.pid, (owner("web-0", "app"), process));
        observation.holdings.extend(holdings);
    }
    observation
}

pub fn run(end: u32, processes: impl Fn(f64) -> Vec<Holder>) -> Outcome {
    let mut outcome = Outcome::new(Detector::new(settings(WINDOW)));
    for census in 0..=end * CENSUSES {
        let now = f64::from(census) / f64::from(CENSUSES);
        outcome.evaluate(now, &observe(now, processes(now)));
    }
    outcome
}

#[test]
fn a_steady_leak_is_found_in_time_with_its_type_target_and_pace() {
    let outcome = run(6, |now| vec![app().with(Udp, 30.0 * now, Some("10.0.0.9:8125")).limited_to(1024)]);
    let finding = outcome.reports(FindingKind::Descriptors, 2.5);
    assert!(
        finding.summary.contains("UDP sockets (10.0.0.9:8125), never closed, growing by 3"),
        "{finding:?}"
    );
    assert_eq!(
        (&finding.evidence.json()["type"], &finding.evidence.json()["count"]),
        (&"udp".into(), &180.into())
    );
    assert!(is_near(&finding, "growth_per_hour", 180.0, 0.05));
    assert!((finding.exhaustion_seconds.unwrap() / (841.0 / 30.0 * 600.0) - 1.0).abs() < 0.05, "{finding:?}");
}

#[test]
fn one_an_hour_is_found_within_36_hours() {
    run(220, |now| vec![app().with(Pipe, now / 6.0, Some("ended"))]).reports(FindingKind::Descriptors, 216.0);
}

#[test]
fn the_target_that_grows_leads_and_not_the_largest() {
    let outcome = run(4, |now| {
        vec![app().with(File, 500.0, Some("/dev/null")).with(File, 9000.0, None).with(
            File,
            40.0 * now,
            Some("/etc/app.conf"),
        )]
    });
    let targets = &outcome.reports(FindingKind::Descriptors, 2.5).evidence.json()["targets"];
    assert_eq!(*targets, serde_json::json!([{"target": "/etc/app.conf", "count": 160, "type": "file"}]));
    assert!(!outcome.story().contains("app.conf"), "a path is in a summary: {}", outcome.story());
}

#[test]
fn types_that_leak_together_are_one_finding() {
    let outcome = run(5, |now| {
        vec![app().with(Eventfd, 40.0 * now, Some("eventfd")).with(Epoll, 40.0 * now, Some("epoll"))]
    });
    let finding = outcome.reports(FindingKind::Descriptors, 2.5);
    assert_eq!(
        (&finding.evidence.json()["type"], &finding.evidence.json()["along_with"][0]["type"]),
        (&"epoll".into(), &"eventfd".into())
    );
}

#[test]
fn workers_that_each_leak_a_little_add_up() {
    let workers = |now: f64| {
        (1..=8).map(|pid| holder(pid, -50.0).with(Udp, 5.0 * now + f64::from(pid) / 8.0, Some("x"))).collect()
    };
    assert_eq!(run(5, workers).reports(FindingKind::Descriptors, 3.0).pids.len(), 8);
}

#[test]
fn growth_that_something_accounts_for_is_a_note_with_that_reason() {
    let is_noted = |reason: &str, processes: &dyn Fn(f64) -> Vec<Holder>| {
        let outcome = run(12, processes);
        outcome.is_silent();
        assert!(outcome.reasons().contains(reason), "{reason}: {}", outcome.reasons());
    };
    is_noted("each opened once", &|now| vec![app().with(File, 90.0 * now, None)]);
    is_noted("each opened once", &|now| {
        vec![app().with(Pipe, 30.0 * now, None).with(Eventfd, 60.0 * now, Some("eventfd"))]
    });
    is_noted("threads", &|now| vec![app().with(Pipe, 120.0 * now, Some("own")).threads(30.0 * now)]);
    is_noted("threads", &|now| vec![app().with(Epoll, 40.0 * now, Some("epoll")).threads(500.0)]);
    is_noted("threads", &|now| vec![app().with(Pipe, 40.0 * now, Some("own")).threads(250.0)]);
    is_noted("in use", &|now| vec![app().with(Udp, 40.0 * now, Some("x")).all_in_use()]);
    is_noted("processes that multiply", &|now| {
        (1..=whole(1.0 + 4.0 * now))
            .map(|pid| holder(pid, 0.0).with(Eventfd, 30.0, Some("eventfd")))
            .collect()
    });
}

#[test]
fn warm_ups_steps_sawtooths_and_peers_that_leave_are_silent() {
    let counts: [fn(f64) -> f64; 4] = [
        |now| 1000.0 * now.min(0.4),
        |now| if now < 3.0 { 50.0 } else { 500.0 },
        |now| 300.0 * (now % 1.5),
        |now| 12.0 * (now % 3.5),
    ];
    for count in counts {
        run(12, |now| vec![app().with(Udp, count(now), Some("x"))]).is_silent();
    }
    run(8, |now| {
        vec![app().with(Pipe, 400.0 - (40.0 * now).floor(), None).with(Pipe, 40.0 * now, Some("ended"))]
    })
    .is_silent();
}

#[test]
fn distinct_files_are_reported_once_they_head_for_the_limit_and_no_longer_if_they_stop_short() {
    let files =
        |most: f64| move |now: f64| vec![app().with(File, (60.0 * now).min(most), None).limited_to(1024)];
    let outcome = run(12, files(1021.0));
    let finding = outcome.reports(FindingKind::Descriptors, 9.0);
    assert!(outcome.changes[0].0 > 8.0 && finding.summary.contains("(in one folder)"), "{}", outcome.story());
    assert_eq!(run(30, files(1021.0)).detector.findings().len(), 2);
    assert_eq!(run(24, files(600.0)).clears(FindingKind::Descriptors, 21.0..23.0), ClearReason::LevelledOff);
}

#[test]
fn past_half_of_the_limit_descriptors_are_no_leak_if_the_rest_is_hours_away_or_they_follow_connections() {
    run(6, |now| vec![app().with(File, 2100.0 + 30.0 * now, None).limited_to(4096)]).is_silent();
    run(5, |now| {
        vec![app().with(Tcp, 50.0 * now, None).with(Pipe, 100.0 * now, Some("own")).limited_to(1024)]
    })
    .is_silent();
}

#[test]
fn distinct_files_that_come_in_bursts_are_one_finding() {
    let count = |now: f64| 480.0 + (now / 4.5).floor() * 100.0 + 50.0 * (now % 4.5).min(2.0);
    run(13, |now| vec![app().with(File, count(now), None).limited_to(1024)])
        .reports(FindingKind::Descriptors, 3.0);
}

#[test]
fn a_leak_is_found_beside_a_namesake_that_holds_more() {
    let both = |now: f64| {
        vec![app().with(File, 600.0, None), holder(2, -9.0).with(File, 40.0 * now, Some("/etc/x"))]
    };
    assert_eq!(run(5, both).reports(FindingKind::Descriptors, 2.5).pids, [2]);
}

#[test]
fn a_finding_lasts_while_its_descriptors_are_held_and_through_collections() {
    let leak = |count: fn(f64) -> f64| run(30, move |now| vec![app().with(Udp, count(now), Some("x"))]);
    let flat = leak(|now| 50.0 * now.min(4.0)).reports(FindingKind::Descriptors, 2.5);
    assert!(!flat.summary.contains("growing") && flat.exhaustion_seconds.is_none(), "{flat:?}");
    leak(|now| 50.0 * (now % 3.0)).reports(FindingKind::Descriptors, 2.5);
    leak(|now| 30.0 * (now % 3.0) + 10.0 * now).reports(FindingKind::Descriptors, 2.5);
    let released = leak(|now| if now < 5.0 { 50.0 * now } else { 0.0 });
    assert_eq!(released.clears(FindingKind::Descriptors, 5.0..6.0), ClearReason::Recovered);
}

#[test]
fn a_finding_ends_with_its_process() {
    let outcome = run(7, |now| Vec::from_iter((now < 5.0).then(|| app().with(Udp, 50.0 * now, Some("x")))));
    assert_eq!(outcome.clears(FindingKind::Descriptors, 5.0..5.1), ClearReason::ProcessExited);
}

/// Four workers that are replaced in turn after two windows. `held` gives the descriptors of one by its age.
fn recycled(now: f64, held: impl Fn(f64) -> f64) -> Vec<Holder> {
    let turns = (0..4).map(|behind| whole(now * 2.0) + behind);
    let worker = |turn: u32| {
        let start = f64::from(turn) / 2.0 - 1.5;
        holder(100 + turn, start).with(Udp, held(now - start), Some("10.0.0.9:8125"))
    };
    turns.map(worker).collect()
}

#[test]
fn a_leak_in_workers_that_are_recycled_in_turn_is_one_finding_that_stays_open() {
    let finding = run(16, |now| recycled(now, |age| 15.0 * age)).reports(FindingKind::Descriptors, 3.5);
    assert!(
        finding.summary.contains("(10.0.0.9:8125)") && is_near(&finding, "growth_per_hour", 360.0, 0.15),
        "{finding:?}"
    );
    assert!(finding.evidence.count.is_some_and(|count| count <= 75), "{finding:?}");
}

#[test]
fn recycled_workers_leak_also_if_they_close_everything_on_the_way_out() {
    let held = |age| if age < 1.9 { 15.0 * age } else { 0.0 };
    run(16, |now| recycled(now, held)).reports(FindingKind::Descriptors, 3.5);
}

#[test]
fn recycled_workers_that_each_open_their_descriptors_once_are_silent() {
    run(16, |now| recycled(now, |_| 30.0)).is_silent();
    run(16, |now| recycled(now, |age| (100.0 * age).min(30.0))).is_silent();
    run(16, |now| recycled(now, |age| if age < 1.0 { 4.0 } else { 30.0 })).is_silent();
}

/// A state file that is cut within its history gives findings whose descriptors nobody has counted.
#[test]
fn a_finding_whose_history_is_lost_ends_if_its_type_has_gone() {
    let leak = run(4, |now| vec![app().with(Udp, 50.0 * now, Some("x"))]);
    let mut outcome =
        Outcome::new(Detector { store: leak.detector.store, ..Detector::new(settings(WINDOW)) });
    for census in 0..CENSUSES {
        let now = 4.1 + f64::from(census) / f64::from(CENSUSES);
        outcome.evaluate(now, &observe(now, vec![app().with(File, 20.0, None)]));
    }
    assert!(outcome.detector.findings().is_empty() && outcome.changes.len() == 1, "{}", outcome.story());
}
