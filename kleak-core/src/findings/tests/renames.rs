//! Sockets whose destination gains its name late, or loses it for a while, as after a restart without an API server.

use std::ops::Range;

use crate::{
    findings::FindingKind as Kind,
    observation::Event,
    simulation::{
        outcome::is_near,
        scene::{Connection, NEVER, PID, PINGED, Peer, Scene},
        traffic::Times,
    },
};

const WATCH: Connection = Connection { peer: Peer::ApiServer, ..PINGED };

fn unnamed(span: Range<f64>) -> Scene {
    Scene { unnamed: span, ..Scene::new() }
}

#[test]
fn a_pool_that_gets_its_name_is_no_growth() {
    for named_at in [-0.09, 2.0] {
        unnamed(-NEVER..named_at).burst(-1.0, 300, WATCH).run(6.0).is_silent();
    }
}

#[test]
fn a_leak_is_found_no_later_for_a_name_that_is_late_or_away() {
    let found_at = |span| {
        let outcome = unnamed(span).steady(0.0..4.0, 30.0, WATCH).run(4.0);
        assert_eq!(outcome.reports(Kind::Abandoned, 2.5).destination, "apiserver");
        outcome.changes[0].0
    };
    let usual = found_at(NEVER..NEVER);
    for span in [-NEVER..0.05, -NEVER..1.5, 1.0..1.5] {
        assert!(found_at(span.clone()) <= usual + 0.1, "{span:?}");
    }
}

#[test]
fn an_open_leak_keeps_its_sockets_and_its_label_when_the_name_comes() {
    let outcome = unnamed(-NEVER..4.0).steady(0.0..3.0, 30.0, WATCH).run(9.0);
    let finding = outcome.reports(Kind::Abandoned, 2.5);
    assert_eq!(finding.destination, "10.0.0.1:443");
    assert!(is_near(&finding, "sockets", 90.0, 0.02) && finding.summary.contains("apiserver"), "{finding:?}");
}

#[test]
fn a_doubling_goes_on_through_a_late_name_though_each_round_replaces_every_socket() {
    for named_at in [3.5, 6.5] {
        let outcome = unnamed(-NEVER..named_at).watches(0.0..7.5, (1, 2), 1.0..1.0, WATCH).run(7.5);
        assert!(outcome.reports(Kind::Doubling, 6.02).summary.starts_with("128 connections to apiserver"));
    }
}

#[test]
fn a_storm_moves_to_its_new_name_without_a_gap() {
    let refused = &[Event::ReceivedRefused];
    let scene = unnamed(-NEVER..1.0).short(60);
    let outcome =
        scene.happening(0.0..3.0, Times::Evenly(2400.0), refused, |_| (Peer::ApiServer, PID)).run(3.0);
    let story = outcome.story();
    let changes: Vec<_> =
        story.lines().filter_map(|line| line.split_once(' ')?.1.split(": ").next()).collect();
    assert_eq!(changes, ["+reset_storm 10.0.0.1:443", "+reset_storm apiserver", "-reset_storm 10.0.0.1:443"]);
}
