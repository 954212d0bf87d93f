//! Simulated threads, as the real watcher of threads sees them. All times are in windows.

use std::time::Duration;

use bytemuck::Zeroable;
use kleak_common::thread::ThreadEntry;
use serde_json::json;

use crate::{
    findings::{ClearReason, Detector, FindingKind},
    kinds::limits::evidence::Resource,
    observation::{DescriptorType, Holding, Observation, Process, ProcessId, threads::Watcher},
    simulation::{
        outcome::{Outcome, is_near},
        scene::{owner, settings},
    },
};

const WINDOW: Duration = Duration::from_mins(10);
const CENSUSES: u32 = 30;

/// A process with a main thread, which starts further threads at a steady rate.
#[derive(Clone, Copy)]
struct Scene {
    rate: f64,
    /// The most that it starts.
    most: u32,
    name: fn(u32) -> String,
    /// How many tasks a thread has run, by its number and its age.
    tasks: fn(u32, f64) -> f64,
    /// What each thread holds: selectors of an epoll and an eventfd, and connections.
    selectors: u32,
    connections: u32,
    pids_max: u32,
    /// When all its threads end, and when the agent restarts.
    released_at: f64,
    restarts_at: f64,
}

/// An executor for each task.
const LEAK: Scene = Scene {
    rate: 30.0,
    most: u32::MAX,
    name: |number| format!("pool-{number}-thread-1"),
    tasks: |_, _| 1.0,
    selectors: 0,
    connections: 0,
    pids_max: 0,
    released_at: f64::MAX,
    restarts_at: f64::MAX,
};
const ONE_POOL: Scene = Scene { name: |number| format!("pool-1-thread-{number}"), ..LEAK };

#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "counts of a scene are small")]
fn whole(count: f64) -> u32 {
    count as u32
}

impl Scene {
    fn thread(&self, number: u32, now: f64, count: u32) -> ThreadEntry {
        let (mut comm, name) = ([0_u8; 16], if number == 0 { "java".into() } else { (self.name)(number) });
        comm.iter_mut().take(15).zip(name.bytes()).for_each(|(to, from)| *to = from);
        let sleeps = whole((self.tasks)(number, now - f64::from(number) / self.rate)).into();
        ThreadEntry {
            pid: 1,
            tid: number,
            comm: bytemuck::cast(comm),
            cpu_ns: sleeps * 2_000_000,
            sleeps,
            pids_current: count + 1,
            pids_max: self.pids_max,
            ..ThreadEntry::zeroed()
        }
    }

    fn observe(&self, now: f64, watcher: &mut Watcher) -> Observation {
        let count = if now < self.released_at { whole(self.rate * now).min(self.most) } else { 0 };
        let id = ProcessId { pid: 1, start: 0 };
        let mut process = Process { id, threads: count + 1, descriptor_limit: 1 << 20, ..Process::default() };
        let mut observation = Observation { at: WINDOW.mul_f64(100.0 + now), ..Observation::default() };
        for kind in [DescriptorType::Eventfd, DescriptorType::Epoll] {
            let surplus = count * self.selectors;
            process.types[kind] = surplus;
            observation.holdings.push(Holding {
                pid: 1,
                kind,
                surplus,
                unused: surplus,
                targets: Vec::new(),
            });
        }
        process.types[DescriptorType::Tcp] = count * self.connections;
        process.descriptors = process.types.0.iter().sum();
        observation.processes.insert(1, (owner("web-0", "java"), process));
        let threads = watcher.look(observation.at, &observation.processes, |_, visit| {
            (0..=count).for_each(|number| visit(&self.thread(number, now, count)));
            Ok(())
        });
        Observation { threads: threads.unwrap(), ..observation }
    }

    fn run(mut self, end: u32) -> Outcome {
        let (mut outcome, mut watcher) =
            (Outcome::new(Detector::new(settings(WINDOW))), Watcher::new(WINDOW / 2));
        for census in 0..=end * CENSUSES {
            let now = f64::from(census) / f64::from(CENSUSES);
            if now >= self.restarts_at {
                (watcher, self.restarts_at) = (Watcher::new(WINDOW / 2), f64::MAX);
            }
            outcome.evaluate(now, &self.observe(now, &mut watcher));
        }
        outcome
    }

    #[track_caller]
    fn is_noted(self, reason: &str) {
        let outcome = self.run(8);
        outcome.is_silent();
        assert!(outcome.reasons().contains(reason), "{}", outcome.reasons());
    }
}

#[test]
fn an_executor_for_each_task_is_found_in_time_with_its_name_pace_and_forecast() {
    let finding = Scene { pids_max: 1000, ..LEAK }.run(6).reports(FindingKind::Threads, 2.5);
    assert!(finding.summary.contains("idle threads named pool-#-thread-#, growing by"), "{finding:?}");
    let evidence = finding.evidence.json();
    assert_eq!(evidence["threads"], 181);
    assert_eq!(evidence["groups"], json!([{"name": "pool-#-thread-#", "count": 180}]));
    assert!(is_near(&finding, "growth_per_hour", 180.0, 0.05), "{finding:?}");
    assert_eq!(finding.exhaustion.keys().collect::<Vec<_>>(), [&Resource::Threads]);
    assert!(
        (finding.exhaustion[&Resource::Threads] / (819.0 / 30.0 * 600.0) - 1.0).abs() < 0.05,
        "{finding:?}"
    );
}

#[test]
fn one_an_hour_is_found_within_36_hours_of_the_twelfth_thread_although_the_agent_restarts() {
    Scene { rate: 1.0 / 6.0, restarts_at: 120.0, ..LEAK }
        .run(290)
        .reports(FindingKind::Threads, 66.0 + 216.0);
}

#[test]
fn an_event_loop_group_for_each_attempt_is_one_finding_with_its_selectors() {
    for (rate, selectors, deadline) in [(30.0, 1, 2.5), (30.0, 16, 2.5), (10.0, 4, 3.0)] {
        let finding = Scene { rate, selectors, ..LEAK }.run(12).reports(FindingKind::Threads, deadline);
        let along_with = &finding.evidence.json()["along_with"];
        assert_eq!([&along_with[0]["type"], &along_with[1]["type"]], ["epoll", "eventfd"]);
        assert!(finding.exhaustion.contains_key(&Resource::Fds), "{finding:?}");
    }
}

#[test]
fn selectors_that_were_reported_long_before_their_few_threads_stay_the_one_finding() {
    Scene { rate: 3.0, selectors: 32, ..LEAK }.run(20).reports(FindingKind::Descriptors, 2.5);
}

#[test]
fn threads_that_work_are_a_note_and_excuse_their_selectors() {
    for tasks in [|_, age| age * 5.0, |_, age| age] as [fn(u32, f64) -> f64; 2] {
        Scene { tasks, selectors: 1, ..LEAK }.is_noted("they work");
    }
}

#[test]
fn a_thread_for_each_new_client_is_a_note() {
    Scene { connections: 1, ..LEAK }.is_noted("they grow with the process's connections");
}

#[test]
fn one_pool_that_fills_is_a_note_until_it_heads_for_the_limit() {
    ONE_POOL.is_noted("they belong to one pool");
    let outcome = Scene { pids_max: 300, ..ONE_POOL }.run(8);
    outcome.reports(FindingKind::Threads, 5.5);
    assert!(outcome.changes[0].0 > 4.9, "{}", outcome.story());
}

#[test]
fn at_the_limit_the_finding_stays_open_through_a_restart_with_no_time_left() {
    let scene = Scene { most: 99, pids_max: 100, restarts_at: 6.0, ..LEAK };
    assert_eq!(scene.run(20).reports(FindingKind::Threads, 2.5).exhaustion_seconds, Some(0.0));
}

#[test]
fn a_growing_leak_is_not_taken_for_released_when_the_agent_restarts() {
    let finding = Scene { restarts_at: 4.6, ..LEAK }.run(5).reports(FindingKind::Threads, 2.5);
    assert!(finding.summary.contains("idle threads named"), "{finding:?}");
}

#[test]
fn the_finding_clears_when_the_threads_end_or_take_turns_working() {
    let ended = Scene { released_at: 5.0, ..LEAK }.run(8);
    assert_eq!(ended.clears(FindingKind::Threads, 5.0..6.0), ClearReason::Recovered);
    // A fixed executor of 90 with a name of its own. Each thread has its next turn after 3 windows.
    let pool =
        Scene { most: 90, name: |number| format!("worker-{number}"), tasks: |_, age| age / 3.0, ..LEAK };
    assert_eq!(pool.run(12).clears(FindingKind::Threads, 3.0..6.5), ClearReason::Recovered);
}

#[test]
fn one_pool_that_is_past_half_of_the_limit_and_hours_from_the_rest_is_no_leak() {
    Scene { pids_max: 800, ..ONE_POOL }.run(14).is_silent();
}
