//! Servers that run out of connection slots, and what only resembles that.

use crate::{
    findings::{ClearReason, FindingKind as Kind},
    kinds::limits::evidence::Resource,
    observation::{Event, Group},
    simulation::{
        outcome::Outcome,
        scene::{Connection, HELD, PID, Peer, Scene, WORKING},
        traffic::{Times, replicas, together},
    },
};

/// The server closes a connection as soon as it has opened.
const CLOSED: &[Event] = &[Event::Opened, Event::Closed];
const REFUSED: &[Event] = &[Event::ReceivedRefused];

fn turned_away(scene: Scene, span: std::ops::Range<f64>, rate: f64, how: &'static [Event]) -> Scene {
    scene.happening(span, Times::Evenly(rate), how, |_| (Peer::Address(0), PID))
}

/// Each finding that opened by `deadline`, as the first word of its pod and its kind.
fn opened(outcome: &Outcome, deadline: f64) -> Vec<(String, Kind)> {
    assert!(outcome.changes.iter().all(|(at, _)| *at <= deadline), "{}", outcome.story());
    let mut found: Vec<_> = outcome.opened().map(|(_, it)| (it.owner.process.clone(), it.kind)).collect();
    found.sort();
    found
}

#[test]
fn replicas_that_fill_a_server_each_get_a_leak_and_the_symptom_and_a_bystander_gets_neither() {
    for (rate, full_at, how) in [(10.0, 1.5, CLOSED), (10.0, 1.5, REFUSED), (2.0, 2.5, CLOSED)] {
        let replica = |number: f64| {
            let offset = number / 6.0 / rate;
            turned_away(Scene::new().steady(offset..full_at, rate, HELD), full_at + offset..9.0, rate, how)
        };
        let mut pods = replicas(6, replica);
        pods.push(("bystander".into(), Scene::new().burst(0.0, 10, WORKING).burst(0.0, 5, HELD)));
        let outcome = together(pods, 9.0);
        let expected =
            [Kind::Abandoned, Kind::Exhausted].map(|kind| vec![("app".to_owned(), kind); 6]).concat();
        assert_eq!(opened(&outcome, full_at + 1.0), expected, "{}", outcome.story());
        for finding in outcome.detector.findings() {
            let resources: Vec<_> = finding.exhaustion.keys().copied().collect();
            assert_eq!(
                resources,
                Vec::from_iter((finding.kind == Kind::Exhausted).then_some(Resource::Server))
            );
        }
    }
}

#[test]
fn pools_that_are_only_too_big_together_are_no_leak_and_the_symptom_ends_with_the_refusals() {
    let outcome = turned_away(Scene::new().steady(0.0..2.0, 8.0, WORKING), 2.0..5.0, 10.0, CLOSED).run(9.0);
    assert_eq!(outcome.clears(Kind::Exhausted, 5.0..6.5), ClearReason::Recovered);
    let evidence = &outcome.detector.all()[0].evidence;
    assert_eq!((evidence.resource, evidence.used, evidence.limit), (Some(Resource::Server), Some(16), None));
    assert!(evidence.turned_away.is_some_and(|count| count.abs_diff(30) <= 1), "{evidence:?}");
}

#[test]
fn short_connections_beside_a_pool_are_healthy_whenever_they_begin() {
    turned_away(Scene::new().steady(0.0..2.0, 8.0, WORKING), 0.0..9.0, 10.0, CLOSED).run(9.0).is_silent();
    turned_away(Scene::new().burst(0.0, 10, WORKING), 5.0..9.0, 10.0, CLOSED).run(9.0).is_silent();
}

#[test]
fn a_server_that_is_down_is_not_full() {
    let pool = |number, _: &mut _| Connection { stay: 2.0 - f64::from(number) / 8.0, ..WORKING };
    turned_away(Scene::new().opening(0.0..2.0, Times::Evenly(8.0), pool), 2.0..9.0, 10.0, REFUSED)
        .run(9.0)
        .is_silent();
}

#[test]
fn any_one_sign_of_a_change_tells_a_full_server_from_short_connections() {
    let pool = || Scene::new().sampled(32).burst(0.0, 10, WORKING);
    let filled = |until, rate| Scene::new().sampled(32).steady(0.0..until, rate, WORKING);
    let admitted_often = pool().steady(0.0..9.0, 20.0, Connection { stay: 0.1, ..WORKING });
    for (scene, from, how) in [
        (pool(), 9.0, REFUSED),
        (admitted_often, 9.0, CLOSED),
        (filled(3.0, 2.0), 3.0, CLOSED),
        (filled(20.0, 0.5), 20.0, CLOSED),
    ] {
        turned_away(scene, from..from + 2.0, 10.0, how).run(from + 2.0).reports(Kind::Exhausted, from + 1.0);
    }
}

#[test]
fn a_client_that_starts_while_the_server_is_full_gets_the_symptom_too() {
    let old = turned_away(Scene::new().steady(0.0..2.0, 8.0, WORKING), 2.0..6.0, 10.0, CLOSED);
    let new = turned_away(Scene::new(), 4.0..6.0, 10.0, CLOSED);
    let outcome = together(vec![("old".into(), old), ("new".into(), new)], 6.0);
    assert_eq!(opened(&outcome, 4.5), ["new", "old"].map(|pod| (pod.to_owned(), Kind::Exhausted)));
    assert_eq!(outcome.detector.findings().iter().map(|it| &it.pids[..]).min(), Some(&[PID + 1][..]));
}

#[test]
fn a_server_that_has_dropped_most_of_its_connections_is_not_full() {
    let scene = Scene::new().burst(0.0, 6, WORKING).burst(0.0, 40, Connection { stay: 5.0, ..WORKING });
    turned_away(scene, 5.0..5.6, 20.0, REFUSED).run(7.0).is_silent();
}

#[test]
fn a_refusal_inside_tls_is_told_from_a_short_session_by_being_shorter_than_a_login() {
    let closing_after = |bytes: u64| {
        let how = &[Event::Opened, Event::Closed, Event::ClosedFirst];
        let scene = turned_away(Scene::new().steady(0.0..2.0, 8.0, WORKING), 2.0..4.0, 10.0, how);
        scene.run_altered(4.0, |_, group: &mut Group| {
            group.sockets.iter_mut().for_each(|socket| socket.received.bytes += 2500);
            group.events.iter_mut().for_each(|(_, it)| it[Event::BytesAtClose] = it[Event::Closed] * bytes);
        })
    };
    closing_after(2400).reports(Kind::Exhausted, 3.0);
    closing_after(4000).is_silent();
}

#[test]
fn the_symptom_ends_once_most_new_connections_are_admitted_again() {
    let full = turned_away(Scene::new().steady(0.0..2.0, 8.0, WORKING), 2.0..9.0, 10.0, CLOSED);
    let outcome = full.steady(5.0..9.0, 60.0, Connection { stay: 0.1, ..WORKING }).run(9.0);
    assert_eq!(outcome.clears(Kind::Exhausted, 5.0..6.5), ClearReason::Recovered);
}
