//! Which processes are armed, so that `--stacks` traces them.

use crate::simulation::{
    scene::{Connection, HELD, PID, Peer, Scene, WORKING},
    traffic::together,
};

fn is_armed(scene: Scene, at: f64) -> bool {
    !scene.roomy().sampled(20).run(at).detector.suspects.armed.is_empty()
}

#[test]
fn a_leak_is_armed_long_before_its_finding_and_a_pool_is_not() {
    assert!(is_armed(Scene::new().steady(0.0..9.0, 30.0, HELD), 0.9));
    for at in [0.9, 3.0] {
        assert!(!is_armed(Scene::new().burst(0.0, 200, HELD), at));
        assert!(!is_armed(Scene::new().steady(0.0..9.0, 30.0, WORKING), at));
    }
}

#[test]
fn a_suspect_that_gets_no_finding_rests_ever_longer() {
    let fanning_out = |at| {
        let mut scene = Scene::new();
        let to_peer =
            |number: u32| Connection { born: f64::from(number) / 15.0, peer: Peer::Address(number), ..HELD };
        scene.connections.extend((0..400).map(to_peer));
        is_armed(scene, at)
    };
    assert_eq!([2.0, 7.0, 11.0, 15.0, 19.0, 23.0].map(fanning_out), [true, false, true, false, false, true]);
}

#[test]
fn a_leak_stays_armed_unless_it_is_muted_or_has_stopped() {
    let leak = |until| Scene::new().steady(0.0..until, 30.0, HELD);
    let mut muted = leak(9.0);
    muted.settings.ignore = vec!["kind=abandoned".parse().unwrap()];
    assert_eq!([leak(9.0), muted, leak(3.0)].map(|scene| is_armed(scene, 6.0)), [true, false, false]);
}

#[test]
fn eight_are_armed_at_once_and_a_finding_takes_the_place_of_a_suspect() {
    // Connections that are closed after a while are suspected, and never get a finding.
    let suspect = |number| {
        let scene = Scene::new().sampled(20).steady(0.0..9.0, 30.0, Connection { stay: 1.5, ..HELD });
        (format!("suspect{number}"), scene)
    };
    let armed = |at| {
        let leak = ("leak".to_owned(), Scene::new().sampled(20).steady(1.0..9.0, 30.0, HELD));
        let armed = together((0..8).map(suspect).chain([leak]).collect(), at).detector.suspects.armed;
        (armed.len(), armed.iter().any(|process| process.pid == PID + 9))
    };
    assert_eq!([2.5, 3.5].map(armed), [(8, false), (8, true)]);
}
