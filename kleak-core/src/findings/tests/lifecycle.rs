//! How findings clear, and what is left of them.

use super::symptoms::BROKEN_PIPE;
use crate::{
    findings::{ClearReason, FindingKind as Kind},
    observation::{Event, SocketState},
    report::{Explanation, Target},
    simulation::{
        outcome::is_near,
        scene::{Connection, HELD, Life, PID, PINGED, Peer, SERVED, Scene},
        traffic::Times,
    },
};

const FAILED: Connection = Connection { states: &[(0.0, SocketState::Dead)], asked: false, ..HELD };

/// Closes, at `time`, every connection of the scene so far that is open then.
pub fn releasing(mut scene: Scene, time: f64) -> Scene {
    for connection in scene.connections.iter_mut().filter(|connection| connection.born < time) {
        connection.stay = connection.stay.min(time - connection.born);
    }
    scene
}

#[test]
fn a_leak_clears_within_a_window_of_its_release_although_a_pool_stays() {
    let scene = releasing(Scene::new().steady(0.0..4.0, 40.0, HELD), 4.0).burst(0.3, 500, HELD);
    assert_eq!(scene.run(9.0).clears(Kind::Abandoned, 4.0..5.0), ClearReason::Recovered);
}

#[test]
fn a_leak_stays_open_when_a_pool_beside_it_is_released() {
    let pool = Connection { stay: 3.0, ..HELD };
    Scene::new()
        .steady(0.0..20.0, 30.0, HELD)
        .burst(0.3, 500, pool)
        .sampled(20)
        .run(20.0)
        .reports(Kind::Abandoned, 2.5);
}

#[test]
fn every_other_kind_clears_within_a_window_of_its_end() {
    let until_three = |like| Connection { stay: 3.0, ..like };
    let ended = |states| until_three(Connection { states, asked: false, ..SERVED });
    let scene = || Scene::new().short(8);
    let cases = [
        (Kind::Doubling, releasing(scene().watches(0.0..3.0, (1, 2), 0.4..0.4, PINGED), 3.0)),
        (Kind::DeadFd, scene().burst(0.0, 100, ended(&[(0.0, SocketState::Dead)]))),
        (Kind::WriteAfterFin, scene().each_second(0.0..3.0, 3.0, BROKEN_PIPE)),
        (Kind::ResetStorm, scene().each_second(0.0..3.0, 900.0, &[Event::ReceivedRefused])),
        (Kind::Churn, scene().each_second(0.0..3.0, 900.0, &[Event::Opened])),
        (Kind::Stalled, scene().burst(0.0, 1, until_three(Connection { unanswered_from: 0.0, ..HELD }))),
        (Kind::Unread, scene().burst(0.0, 20, until_three(Connection { unread: 9000, ..HELD }))),
        (Kind::AcceptQueue, Scene { queue_full: vec![0.0..3.0; 1], ..scene() }),
        (
            Kind::Unanswered,
            scene().burst(
                0.0,
                900,
                Connection { peer: Peer::Kubelet, ..ended(&[(0.0, SocketState::SynSent)]) },
            ),
        ),
    ];
    for (kind, scene) in cases {
        assert_eq!(scene.run(6.0).clears(kind, 3.0..4.0), ClearReason::Recovered);
    }
}

#[test]
fn the_evidence_outlives_the_pod() {
    let mut scene = releasing(Scene::new().steady(0.0..3.0, 30.0, HELD), 3.0);
    scene.processes[0].span.end = 3.0;
    let outcome = scene.run(9.0);
    assert_eq!(outcome.clears(Kind::Abandoned, 3.0..3.1), ClearReason::ProcessExited);
    assert_eq!(outcome.detector.pods(), [("shop".to_owned(), "web-0".to_owned())]);

    let pod = Target::Pod { namespace: "shop".into(), pod: "web-0".into() };
    let explanation = outcome.detector.explain(&pod).unwrap();
    assert_eq!(outcome.detector.explain(&Target::Pid(PID)).as_ref(), Some(&explanation));
    let (detail, []) = (&explanation.findings[0], &explanation.groups[..]) else { panic!("{explanation:?}") };
    assert_eq!(detail.finding.evidence.json()["sockets"], 90);
    assert_eq!((detail.samples.len(), detail.processes[0].descriptors), (5, 90));
    let peak = detail.history.iter().max_by_key(|point| point.count).unwrap();
    assert!(peak.count == 90 && (peak.seconds_ago - 3600.0).abs() < 30.0, "{peak:?}");
    assert_eq!(outcome.detector.explain(&Target::Pid(1)), None);
}

#[test]
fn a_healthy_pod_is_explained_too_and_survives_json() {
    let outcome = Scene::new().burst(0.0, 8, SERVED).burst(1.0, 30, PINGED).run(2.0);
    let explanation = outcome.detector.explain(&Target::Pid(PID)).unwrap();
    let groups: Vec<_> = explanation.groups.iter().map(|group| &*group.summary.destination).collect();
    assert_eq!((&groups[..], explanation.findings.len()), (&["10.0.0.1:443", ":8080"][..], 0));
    assert_eq!(explanation.groups[0].history.last().unwrap().count, 30);
    let json = serde_json::to_string(&explanation).unwrap();
    assert_eq!(serde_json::from_str::<Explanation>(&json).unwrap(), explanation);
}

#[test]
fn a_muted_finding_is_listed_only_with_all() {
    let mut scene = Scene::new().steady(0.0..3.0, 30.0, HELD);
    scene.settings.ignore = vec!["pod=db-*".parse().unwrap(), "pod=web-*,kind=abandoned".parse().unwrap()];
    let outcome = scene.run(3.0);
    assert!(outcome.reports(Kind::Abandoned, 2.5).muted);
    assert_eq!((outcome.detector.findings().len(), outcome.detector.groups_with_findings().count()), (0, 0));
}

#[test]
fn an_inbound_symptom_does_not_hide_a_leak_on_the_same_port() {
    let closed = Connection { states: &[(0.0, SocketState::CloseWait)], ..SERVED };
    let scene =
        Scene::new().roomy().sampled(20).steady(0.0..12.0, 100.0, SERVED).steady(9.0..12.0, 30.0, closed);
    assert_eq!(scene.run(11.5).kinds(), [Kind::Abandoned, Kind::CloseWait]);
}

#[test]
fn a_level_does_not_flap_while_its_sockets_are_replaced() {
    let closed = |_, _: &mut _| Connection { stay: 1.0, ..FAILED };
    Scene::new()
        .sampled(20)
        .opening(0.0..30.0, Times::AtRandom(220.0), closed)
        .run(30.0)
        .reports(Kind::DeadFd, 9.0);
}

#[test]
fn a_cleared_finding_keeps_what_it_said_at_its_height() {
    let scene = Scene::new().short(8).each_second(0.0..2.0, 50.0, &[Event::ReceivedRefused]);
    let outcome = releasing(scene.watches(0.0..3.0, (1, 2), 0.4..0.4, PINGED), 3.0).run(5.0);
    let [doubling, storm] = &outcome.detector.all()[..] else { panic!("{}", outcome.story()) };
    assert!(
        is_near(doubling, "sockets", 128.0, 0.0) && is_near(storm, "per_second", 50.0, 0.1),
        "{}",
        outcome.story()
    );
}

#[test]
fn a_finding_that_dwindles_keeps_its_height_too() {
    let draining = (0..400).fold(Scene::new().sampled(60), |scene, index| {
        scene.burst(0.0, 1, Connection { stay: 2.0 + f64::from(index) / 100.0, ..FAILED })
    });
    let storm = Scene::new().sampled(60).each_second(0.0..2.0, 50.0, &[Event::ReceivedRefused]);
    for (scene, name, height) in [(draining, "sockets", 400.0), (storm, "per_second", 50.0)] {
        let outcome = scene.run(8.0);
        let [cleared] = &outcome.detector.all()[..] else { panic!("{}", outcome.story()) };
        assert!(cleared.cleared.is_some() && is_near(cleared, name, height, 0.05), "{cleared:?}");
    }
}

#[test]
fn every_worker_of_a_large_prefork_server_is_explained_with_its_connections() {
    let mut scene = Scene::new();
    for pid in 100..200 {
        scene.processes.push(Life { pid, name: "postgres", span: 0.0..9.0 });
        scene = scene.burst(0.0, 1, Connection { pid, ..SERVED });
    }
    let detector = scene.run(1.0).detector;
    assert!((100..200).all(|pid| detector.explain(&Target::Pid(pid)).unwrap().groups.len() == 1));
    assert_eq!(detector.explain(&Target::Pid(PID)).unwrap().groups, []);
}

#[test]
fn growth_that_has_stopped_stays_open_while_it_is_held_and_claims_no_growth() {
    let piled =
        Scene::new().sampled(20).steady(0.0..10.0, 30.0, HELD).watches(0.0..60.0, (3, 1), 0.5..1.0, PINGED);
    let doubled = Scene::new().sampled(20).following((0..8).map(|step| (f64::from(step), 1 << step)), PINGED);
    for (scene, kind, deadline) in [(piled, Kind::Abandoned, 2.5), (doubled, Kind::Doubling, 6.1)] {
        let finding = scene.run(60.0).reports(kind, deadline);
        assert!(!finding.summary.contains("growing") && finding.exhaustion_seconds.is_none(), "{finding:?}");
        assert!(finding.evidence.growth_per_hour.is_none());
    }
}

#[test]
fn a_leak_that_begins_again_long_after_a_release_is_a_new_finding_that_rises_from_its_own_start() {
    let scene = releasing(Scene::new().steady(0.0..4.0, 100.0, HELD), 4.0).steady(9.0..13.0, 40.0, HELD);
    let outcome = scene.run(13.0);
    let times: Vec<f64> = outcome.opened().map(|(at, _)| at).collect();
    assert!(matches!(times[..], [_, again] if again <= 11.5), "{}", outcome.story());
    let rising = outcome.detector.explain(&Target::Pid(PID)).unwrap().findings[0].rising_since.unwrap();
    assert!((rising / 600.0 - 4.0).abs() < 0.1, "{rising}");
}

#[test]
fn a_leak_recovers_when_its_sockets_come_back_into_use() {
    let mut scene = Scene::new().steady(0.0..4.0, 40.0, HELD);
    scene.all_used_from = 5.0;
    assert_eq!(scene.run(9.0).clears(Kind::Abandoned, 5.0..6.0), ClearReason::Recovered);
}

#[test]
fn a_leak_at_the_descriptor_limit_has_no_time_left() {
    let outcome = Scene::new().steady(0.0..5.115, 200.0, HELD).sampled(20).run(30.0);
    assert_eq!((outcome.kinds(), outcome.changes.len()), (vec![Kind::Abandoned, Kind::Exhausted], 2));
    let finding = outcome.detector.findings().remove(0);
    assert_eq!(finding.exhaustion_seconds, Some(0.0));
    assert!(finding.summary.ends_with("never closed; at the descriptor limit"), "{finding:?}");
}

#[test]
fn the_rate_of_an_uneven_leak_is_its_average() {
    let bursts =
        (0..12).fold(Scene::new().sampled(20), |scene, at| scene.burst(f64::from(at) + 0.3, 50, HELD));
    let finding = bursts.steady(0.0..12.0, 20.0, HELD).run(12.0).reports(Kind::Abandoned, 3.0);
    assert!(is_near(&finding, "growth_per_hour", 420.0, 0.15), "{finding:?}");
}

#[test]
fn a_storm_is_put_down_to_its_present_cause() {
    let scene = Scene::new().short(8).each_second(0.0..3.0, 100.0, &[Event::ReceivedRefused]);
    let finding =
        scene.each_second(3.0..5.0, 10.0, &[Event::SentUnreadData]).run(5.0).reports(Kind::ResetStorm, 0.6);
    assert!(
        finding.summary.ends_with("it closes with data unread") && finding.evidence.json()["refused"] == 0,
        "{finding:?}"
    );

    let scene = Scene::new().short(8).each_second(0.0..3.0, 900.0, &[Event::Opened, Event::ClosedFirst]);
    let finding = scene.each_second(3.0..5.0, 400.0, &[Event::Opened]).run(5.0).reports(Kind::Churn, 0.6);
    assert_eq!(finding.evidence.json()["closes_first"], false);
}

#[test]
fn a_pool_that_opens_amid_a_leak_is_neither_in_its_rate_nor_in_its_count() {
    let closed = Connection { states: &[(0.1, SocketState::CloseWait)], ..HELD };
    let scene = Scene::new().roomy().sampled(20).steady(0.0..6.0, 30.0, closed).burst(3.0, 600, HELD);
    let finding = scene.run(6.0).reports(Kind::CloseWait, 2.5);
    assert!(is_near(&finding, "growth_per_hour", 180.0, 0.15), "{finding:?}");
    assert!(is_near(&finding, "unused", 165.0, 0.05), "{finding:?}");
}

#[test]
fn a_leak_is_counted_whole_once_most_of_it_has_changed_state() {
    let closed_late = Connection { states: &[(3.0, SocketState::CloseWait)], ..HELD };
    let finding =
        Scene::new().sampled(20).steady(0.0..9.0, 40.0, closed_late).run(9.0).reports(Kind::Abandoned, 2.5);
    assert!(is_near(&finding, "unused", 340.0, 0.03), "{finding:?}");
}

#[test]
fn steady_growth_is_no_longer_claimed_soon_after_it_has_stopped() {
    for like in [HELD, SERVED] {
        let outcome = Scene::new().roomy().steady(0.0..8.0, 40.0, like).run(8.4);
        let finding = outcome.reports(Kind::Abandoned, 7.0);
        assert!(finding.exhaustion_seconds.is_none() && !finding.summary.contains("growing"), "{finding:?}");
    }
}

#[test]
fn a_new_agent_reports_what_one_look_suggests_only_of_a_process_that_is_exhausted() {
    let stopped =
        |scene: Scene| scene.steady(0.0..5.1, 200.0, HELD).sampled(20).agent_starting(9.0).run(12.0);
    stopped(Scene::new().roomy()).is_silent();
    let outcome = stopped(Scene::new());
    assert_eq!((outcome.kinds(), outcome.changes.len()), (vec![Kind::Abandoned, Kind::Exhausted], 2));
    assert_eq!(outcome.detector.findings()[0].evidence.json()["one_look"], true);
}

#[test]
fn one_look_sees_a_leak_that_a_limit_has_stopped_also_when_a_namesake_holds_the_last_socket() {
    let mut scene =
        Scene::new().steady(0.0..5.1, 200.0, HELD).burst(8.9, 1, Connection { pid: PID + 1, ..HELD });
    scene.processes.push(Life { pid: PID + 1, name: "app", span: 0.0..99.0 });
    assert_eq!(scene.scanned(9.0).kinds(), [Kind::Abandoned, Kind::Exhausted]);
}
