//! Leaks whose sockets are all released, as by a garbage collector, while the cause stays.

use super::lifecycle::releasing;
use crate::{
    findings::FindingKind::Abandoned,
    simulation::scene::{Connection, HELD, Scene},
};

/// A leak of 40 a window, of which all are released after four windows.
fn collected() -> Scene {
    releasing(Scene::new().roomy().sampled(20).steady(0.0..4.0, 40.0, HELD), 4.0)
}

#[test]
fn a_leak_may_pause_after_a_collection_only_while_its_peer_is_slow() {
    let paused = || collected().steady(5.5..9.0, 40.0, HELD);
    assert_eq!(paused().run(9.0).kinds(), [Abandoned; 2]);
    paused().burst(4.0, 1, Connection { waits: true, stay: 2.5, ..HELD }).run(9.0).reports(Abandoned, 2.5);
}

#[test]
fn a_request_that_has_waited_since_long_before_the_collection_keeps_no_finding_open() {
    collected().burst(0.0, 1, Connection { waits: true, ..HELD }).run(9.0).clears(Abandoned, 4.0..5.0);
}

#[test]
fn a_leak_that_has_come_back_once_may_pause_for_up_to_three_windows() {
    let twice = || releasing(collected().steady(4.0..8.0, 40.0, HELD), 8.0);
    twice().steady(9.5..13.0, 40.0, HELD).run(13.0).reports(Abandoned, 2.5);
    twice().run(13.0).clears(Abandoned, 11.0..11.5);
}

#[test]
fn a_leak_that_picks_up_speed_after_a_collection_is_no_doubling() {
    let mut scene = collected();
    let births = (1..256).map(|number| 4.0 + f64::from(number).log2() / 7.0);
    scene.connections.extend(births.map(|born| Connection { born, ..HELD }));
    scene.run(7.0).reports(Abandoned, 2.5);
}
