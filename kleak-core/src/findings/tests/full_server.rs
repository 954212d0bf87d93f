//! Servers that run out of connection slots, and what only resembles that.

use crate::{
    findings::{ClearReason, FindingKind as Kind},
    kinds::limits::evidence::Resource,
    observation::Event,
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
