//! Counts that multiply.

use crate::{
    findings::{Class, ClearReason, FindingKind as Kind},
    observation::SocketState,
    report::Change,
    simulation::{
        outcome::{Outcome, is_near},
        scene::{Connection, HELD, Life, NEVER, PINGED, Peer, SERVED, Scene},
    },
};

const WATCH: Connection = Connection { peer: Peer::ApiServer, ..PINGED };
const JITTERED: &str = include_str!("recordings/informer-0.12.0-jittered.csv");
const STAIRCASE: &str = include_str!("recordings/informer-0.12.0-staircase.csv");

/// The times, in windows of `seconds`, and counts of a recording.
fn recording(csv: &str, seconds: f64) -> Vec<(f64, u32)> {
    let rows = csv.lines().skip(1).map(|line| line.split_once(',').unwrap());
    rows.map(|(time, count)| (time.parse::<f64>().unwrap() / seconds, count.parse().unwrap())).collect()
}

/// Asserts that `doubling` opened once by `deadline` and is still open, with its period in windows.
#[track_caller]
fn doubles(outcome: &Outcome, period: f64, deadline: f64) {
    let opened: Vec<_> = outcome.opened().filter(|(_, finding)| finding.kind == Kind::Doubling).collect();
    let open = outcome.detector.findings();
    let (&[(at, first)], [last]) = (&opened[..], &open[..]) else { panic!("{period}:\n{}", outcome.story()) };
    let has_period = |finding| is_near(finding, "doubling_seconds", period * 600.0, 0.25);
    assert!(
        at <= deadline && has_period(first) && has_period(last),
        "{period}:\n{}\n{last:?}",
        outcome.story()
    );
}

#[test]
fn an_informer_that_opens_two_watches_for_each_one_is_doubling() {
    let outcome = Scene::new().watches(0.0..7.5, (1, 2), 1.0..1.0, WATCH).run(7.5);
    let finding = outcome.reports(Kind::Doubling, 6.02);
    assert_eq!(finding.class, Class::Leak);
    assert_eq!(
        finding.summary,
        "128 connections to apiserver, doubling every 10m; descriptor limit in 30m, unless the server's limit comes first"
    );
}

#[test]
fn the_recorded_informer_is_doubling_at_every_period() {
    for (csv, seconds) in [(JITTERED, 7.4), (STAIRCASE, 8.0)] {
        for period in [0.125, 0.2, 0.5, 1.0, 2.5, 6.0] {
            let counts = recording(csv, seconds / period);
            let passed = counts.iter().find(|(_, count)| *count > 64).unwrap().0;
            let end = counts.last().unwrap().0;
            doubles(&Scene::new().following(counts, WATCH).run(end), period, passed + 1.0 / 60.0);
        }
    }
}

#[test]
fn steps_of_any_factor_are_doubling() {
    for (factor, steps) in [(1.3_f32, 17), (1.5, 11), (2.5, 5), (3.0, 4), (4.0, 4)] {
        let count = |step| crate::growth::nearest(factor.powi(step));
        let counts = (0..=steps).map(|step| (f64::from(step) * 0.5, count(step)));
        let end = f64::from(steps) * 0.5 + 0.02;
        doubles(&Scene::new().following(counts, WATCH).run(end), 0.5 / f64::from(factor).log2(), end);
    }
}

#[test]
fn doubling_is_found_although_every_connection_is_gone_for_a_moment_at_each_step() {
    let counts = (0..8).flat_map(|step| [(f64::from(step), 1 << step), (f64::from(step) + 0.95, 0)]);
    Scene::new().following(counts, WATCH).run(7.9).reports(Kind::Doubling, 6.02);
}

#[test]
fn doubling_is_found_on_top_of_a_pool() {
    for pool in [WATCH, Connection { used_until: NEVER, ..WATCH }] {
        let scene = Scene::new().agent_starting(-6.0).burst(-6.0, 1, pool).burst(-3.0, 200, pool).watches(
            0.0..7.5,
            (1, 2),
            1.0..1.0,
            WATCH,
        );
        doubles(&scene.run(7.5), 1.0, 6.02);
    }
}

#[test]
fn doubling_that_is_spread_over_ports_is_found_by_its_sum() {
    let scene = (1..=4).fold(Scene::new(), |scene, port| {
        scene.watches(0.0..5.5, (1, 2), 1.0..1.0, Connection { peer: Peer::Port(port), ..PINGED })
    });
    assert_eq!(scene.run(5.5).reports(Kind::Doubling, 5.02).destination, "*");
}

#[test]
fn doubling_is_found_by_an_agent_that_starts_late() {
    let scene = Scene::new().watches(0.0..9.5, (1, 2), 1.0..1.0, WATCH);
    doubles(&scene.agent_starting(4.5).run(9.5), 1.0, 9.02);
}

#[test]
fn doubling_replaces_abandoned() {
    let counts = (0..800)
        .map(|step| (f64::from(step) / 40.0, crate::growth::nearest(20.0 * (step as f32 / 160.0).exp2())));
    let outcome = Scene::new().sampled(20).following(counts, HELD).run(20.0);
    doubles(&outcome, 4.0, 20.0);
    let [_, (_, Change::Cleared(replaced)), _] = &outcome.changes[..] else { panic!("{}", outcome.story()) };
    assert_eq!(
        (replaced.kind, replaced.cleared.as_ref().unwrap().reason),
        (Kind::Abandoned, ClearReason::Replaced)
    );
}

#[test]
fn inbound_doubling_is_a_symptom_that_names_the_client() {
    let client = Connection { pinged: true, ..SERVED };
    let finding =
        Scene::new().watches(0.0..7.5, (1, 2), 1.0..1.0, client).run(7.5).reports(Kind::Doubling, 6.02);
    assert_eq!(finding.class, Class::Symptom);
    assert_eq!(finding.evidence.json()["top_clients"][0]["sockets"], 128);
}

#[test]
fn inbound_doubling_is_found_when_every_replica_of_the_client_has_the_bug() {
    let scene = (0..50).fold(Scene::new().roomy(), |scene, client| {
        scene.watches(0.0..5.5, (1, 2), 1.0..1.0, Connection { peer: Peer::Client(client), ..PINGED })
    });
    scene.run(5.5).reports(Kind::Doubling, 5.02);
}

#[test]
fn doubling_to_one_destination_is_not_repeated_for_all() {
    let other = Connection { peer: Peer::Address(1), ..HELD };
    let scene = Scene::new().burst(0.0, 1, other).watches(0.0..8.5, (1, 2), 1.0..1.0, WATCH);
    assert_eq!(scene.run(8.5).reports(Kind::Doubling, 6.02).destination, "apiserver");
}

#[test]
fn doubling_is_found_again_after_the_process_has_crashed_of_it() {
    let run =
        |from: f64| (0..10).map(move |step| (from + f64::from(step), 1 << step)).chain([(from + 9.5, 0)]);
    let outcome = Scene::new().sampled(20).following(run(0.0).chain(run(9.7)), WATCH).run(15.8);
    assert_eq!(outcome.kinds(), [Kind::Doubling; 2], "{}", outcome.story());
}

#[test]
fn a_doubling_ends_when_its_connections_turn_out_to_be_a_pool() {
    let scene = Scene::new().following((0..8).map(|step| (f64::from(step), 1 << step)), WATCH);
    let outcome = Scene { all_used_from: 7.5, ..scene }.run(9.0);
    assert_eq!(outcome.clears(Kind::Doubling, 7.5..8.0), ClearReason::Recovered);
}

#[test]
fn ended_inbound_sockets_that_double_are_the_servers_leak_and_no_symptom() {
    let ended = Connection { states: &[(0.0, SocketState::CloseWait)], ..SERVED };
    let scene = Scene::new().following((0..9).map(|step| (f64::from(step), 1 << step)), ended);
    scene.run(9.0).reports(Kind::CloseWait, 9.0);
}

#[test]
fn a_process_that_works_in_bursts_must_outgrow_them_to_be_doubling() {
    let opens_at = |bursts: u32| {
        let bursts = (0..bursts).flat_map(|burst| [(f64::from(burst), 60), (f64::from(burst) + 0.3, 1)]);
        let steps = (0..9).map(|step| (4.0 + f64::from(step), 1 << step));
        let outcome = Scene::new().sampled(20).following(bursts.chain(steps), WATCH).run(12.5);
        outcome.opened().find(|(_, it)| it.kind == Kind::Doubling).map(|(at, _)| at.round())
    };
    assert_eq!([1, 3].map(opens_at), [Some(10.0), Some(12.0)]);
}

#[test]
fn earlier_processes_that_crashed_of_a_doubling_are_no_bursts() {
    let mut scene = Scene::new().sampled(20);
    for pid in 1..=4 {
        let (start, end) = (f64::from(pid) * 4.0, f64::from(pid) * 4.0 + 3.0);
        scene.processes.push(Life { pid, name: "app", span: start..end });
        let counts = (0..7).map(|step| (start + f64::from(step) * 0.4, 1 << step)).chain([(end, 0)]);
        scene = scene.following(counts, Connection { pid, ..WATCH });
    }
    assert_eq!(scene.run(20.0).kinds(), [Kind::Doubling; 4]);
}

#[test]
fn a_count_that_takes_hours_to_double_is_left_to_the_growth_rule() {
    let counts = (0..8).map(|step| (f64::from(step) * 12.0, 1 << step));
    assert!(!Scene::new().sampled(16).following(counts, WATCH).run(85.0).kinds().contains(&Kind::Doubling));
}
