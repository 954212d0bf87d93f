//! How findings clear, and what is left of them.

use super::{
    outcome::is_near,
    scene::{BUSY, Connection, HELD, Life, PID, Peer, SERVED, Scene},
    symptoms::BROKEN_PIPE,
    traffic::Times,
};
use crate::{
    findings::{ClearReason, Explanation, FindingKind as Kind, Target},
    snapshot::{Event, SocketState},
};

/// Closes, at `time`, every connection of the scene so far that is open then.
fn releasing(mut scene: Scene, time: f64) -> Scene {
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
        .reports(Kind::Abandoned, 2.0);
}

#[test]
fn growth_that_has_stopped_clears_after_twelve_windows_for_good() {
    let scene =
        Scene::new().sampled(20).steady(0.0..10.0, 30.0, HELD).watches(0.0..60.0, (3, 1), 0.5..1.0, BUSY);
    scene.run(60.0).clears(Kind::Abandoned, 22.0..23.0);
    let scene = Scene::new().sampled(20).following((0..8).map(|step| (f64::from(step), 1 << step)), HELD);
    let outcome = scene.run(60.0);
    assert!((19.0..20.0).contains(&outcome.changes.last().unwrap().0), "{}", outcome.story());
    assert_eq!(outcome.judge.findings(), []);
}

#[test]
fn a_leak_that_begins_again_after_a_release_is_reported_again_in_time() {
    let scene = releasing(Scene::new().steady(0.0..8.0, 100.0, HELD), 4.0);
    let outcome = scene.run(8.0);
    let times: Vec<f64> = outcome.opened().map(|(at, _)| at).collect();
    assert!(matches!(times[..], [_, again] if again <= 6.0), "{}", outcome.story());
}

#[test]
fn what_one_look_reported_clears_once_its_oldest_sockets_leave() {
    let scene = Scene::new().sampled(20).steady(0.0..30.0, 60.0, Connection { stay: 5.0, ..HELD });
    scene.agent_starting(3.0).run(30.0).clears(Kind::Abandoned, 5.0..6.0);
}

#[test]
fn every_other_kind_clears_within_a_window_of_its_end() {
    let until_three = |like| Connection { stay: 3.0, ..like };
    let ended = |states| until_three(Connection { states, ..SERVED });
    let scene = || Scene::new().short(8);
    let cases = [
        (Kind::Doubling, releasing(scene().watches(0.0..3.0, (1, 2), 0.4..0.4, BUSY), 3.0)),
        (Kind::CloseWait, scene().burst(0.0, 100, ended(&[(0.0, SocketState::CloseWait)]))),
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
    assert_eq!(outcome.judge.pods(), [("shop".to_owned(), "web-0".to_owned())]);

    let pod = Target::Pod { namespace: "shop".into(), pod: "web-0".into() };
    let explanation = outcome.judge.explain(&pod).unwrap();
    assert_eq!(outcome.judge.explain(&Target::Pid(PID)).as_ref(), Some(&explanation));
    let (detail, []) = (&explanation.findings[0], &explanation.groups[..]) else { panic!("{explanation:?}") };
    assert_eq!(detail.finding.evidence["sockets"], 90);
    assert_eq!((detail.samples.len(), detail.processes[0].descriptors), (5, 90));
    let peak = detail.history.iter().max_by_key(|point| point.count).unwrap();
    assert!(peak.count == 90 && (peak.seconds_ago - 3600.0).abs() < 30.0, "{peak:?}");
    assert_eq!(outcome.judge.explain(&Target::Pid(1)), None);
}

#[test]
fn a_healthy_pod_is_explained_too_and_survives_json() {
    let outcome = Scene::new().burst(0.0, 8, SERVED).burst(1.0, 30, BUSY).run(2.0);
    let explanation = outcome.judge.explain(&Target::Pid(PID)).unwrap();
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
    assert!(outcome.reports(Kind::Abandoned, 2.0).muted);
    assert_eq!((outcome.judge.findings().len(), outcome.judge.open().count()), (0, 0));
}

#[test]
fn an_inbound_symptom_does_not_hide_a_leak_on_the_same_port() {
    let closed = Connection { states: &[(0.0, SocketState::CloseWait)], ..SERVED };
    let scene = Scene::new().sampled(20).steady(0.0..12.0, 100.0, SERVED).steady(9.0..12.0, 30.0, closed);
    assert_eq!(scene.run(11.0).kinds(), [Kind::Abandoned, Kind::CloseWait]);
}

#[test]
fn a_level_does_not_flap_while_its_sockets_are_replaced() {
    let closed = |_, _: &mut _| Connection { states: &[(0.0, SocketState::CloseWait)], stay: 1.0, ..HELD };
    Scene::new()
        .sampled(20)
        .opening(0.0..30.0, Times::AtRandom(220.0), closed)
        .run(30.0)
        .reports(Kind::CloseWait, 9.0);
}

#[test]
fn a_cleared_finding_keeps_what_it_said_at_its_height() {
    let scene = Scene::new().short(8).each_second(0.0..2.0, 50.0, &[Event::ReceivedRefused]);
    let outcome = releasing(scene.watches(0.0..3.0, (1, 2), 0.4..0.4, BUSY), 3.0).run(5.0);
    let [doubling, storm] = &outcome.judge.all()[..] else { panic!("{}", outcome.story()) };
    assert!(
        is_near(doubling, "sockets", 128.0, 0.0) && is_near(storm, "per_second", 50.0, 0.1),
        "{}",
        outcome.story()
    );
}

#[test]
fn a_finding_that_dwindles_keeps_its_height_too() {
    let closed = Connection { states: &[(0.0, SocketState::CloseWait)], ..HELD };
    let draining = (0..400).fold(Scene::new().sampled(60), |scene, index| {
        scene.burst(0.0, 1, Connection { stay: 2.0 + f64::from(index) / 100.0, ..closed })
    });
    let storm = Scene::new().sampled(60).each_second(0.0..2.0, 50.0, &[Event::ReceivedRefused]);
    for (scene, name, height) in [(draining, "sockets", 400.0), (storm, "per_second", 50.0)] {
        let outcome = scene.run(8.0);
        let [cleared] = &outcome.judge.all()[..] else { panic!("{}", outcome.story()) };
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
    let judge = scene.run(1.0).judge;
    assert!((100..200).all(|pid| judge.explain(&Target::Pid(pid)).unwrap().groups.len() == 1));
    assert_eq!(judge.explain(&Target::Pid(PID)).unwrap().groups, []);
}
