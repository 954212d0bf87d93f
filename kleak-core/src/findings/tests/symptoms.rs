//! Rates and states that last.

use crate::{
    findings::{Class, FindingKind as Kind},
    observation::{AcceptQueue, Event, Group, SocketState},
    simulation::{
        outcome::is_near,
        scene::{Connection, HELD, PID, Peer, Scene},
        traffic::Times,
    },
};

pub const BROKEN_PIPE: &[Event] =
    &[Event::Opened, Event::WriteBrokenPipe, Event::ReceivedError, Event::Closed];

#[test]
fn a_broken_pipe_every_two_seconds_is_write_after_fin() {
    let finding =
        Scene::new().each_second(0.0..3.0, 0.5, BROKEN_PIPE).run(3.0).reports(Kind::WriteAfterFin, 0.6);
    assert_eq!((finding.class, &*finding.pids), (Class::Symptom, &[PID][..]));
    assert!(is_near(&finding, "per_second", 0.5, 0.05), "{finding:?}");
}

#[test]
fn a_short_window_still_needs_ten_broken_pipes() {
    let scene = |seconds| Scene::new().short(8).each_second(0.0..seconds / 8.0, 0.5, BROKEN_PIPE);
    scene(17.0).run(6.0).is_silent();
    scene(80.0).run(10.0).reports(Kind::WriteAfterFin, 20.0 / 8.0);
}

#[test]
fn broken_pipes_at_a_high_rate_are_a_reset_storm_too() {
    let outcome = Scene::new().each_second(0.0..2.0, 9.0, BROKEN_PIPE).run(2.0);
    assert_eq!(outcome.kinds(), [Kind::WriteAfterFin, Kind::ResetStorm]);
}

#[test]
fn broken_pipes_are_added_up_over_destinations_unless_one_has_them() {
    let scene = |destinations| {
        let spread = move |number| (Peer::Address(number % destinations), PID);
        let pool = Connection { peer: Peer::Kubelet, ..HELD };
        Scene::new()
            .burst(0.0, 1, pool)
            .happening(0.0..2.0, Times::Evenly(600.0), BROKEN_PIPE, spread)
            .run(2.0)
    };
    assert_eq!(scene(20).reports(Kind::WriteAfterFin, 0.6).destination, "*");
    assert_eq!(scene(1).reports(Kind::WriteAfterFin, 0.6).destination, "10.0.0.1:443");
}

#[test]
fn five_harmful_resets_a_second_are_a_storm() {
    let causes: [(&[Event], _); 3] = [
        (&[Event::ReceivedRefused], "refused"),
        (&[Event::ReceivedError], "received"),
        (&[Event::SentUnreadData], "sent_with_unread_data"),
    ];
    for (events, name) in causes {
        let finding = Scene::new().each_second(0.0..2.0, 5.0, events).run(2.0).reports(Kind::ResetStorm, 0.6);
        assert!(is_near(&finding, name, 1500.0, 0.02), "{finding:?}");
        Scene::new().each_second(0.0..2.0, 4.0, events).run(2.0).is_silent();
    }
}

#[test]
fn refused_connects_count_even_from_short_lived_processes() {
    let each_its_own = |number| (Peer::Address(0), 10_000 + number);
    let scene = Scene::new().short(8).happening(
        0.0..3.0,
        Times::Evenly(80.0),
        &[Event::ReceivedRefused],
        each_its_own,
    );
    scene.run(3.0).reports(Kind::ResetStorm, 0.6);
}

#[test]
fn a_rate_must_hold_in_every_quarter_and_not_on_average() {
    let bursts = (0..8).map(|burst| f64::from(burst) * 0.4);
    let scene = bursts
        .fold(Scene::new(), |scene, at| scene.each_second(at..at + 0.1, 50.0, &[Event::ReceivedRefused]));
    scene.run(3.0).is_silent();
}

#[test]
fn one_burst_during_a_long_gap_between_censuses_is_no_rate() {
    let mut scene = Scene::new().sampled(1).each_second(0.3..0.31, 2000.0, &[Event::ReceivedRefused]);
    scene.agent_starts = 0.0;
    scene.run(3.0).is_silent();
}

#[test]
fn data_unacknowledged_for_half_a_window_is_stalled() {
    let scene = Scene::new().burst(0.0, 50, HELD).burst(0.0, 1, Connection { unanswered_from: 1.0, ..HELD });
    let outcome = scene.run(3.0);
    assert_eq!(outcome.reports(Kind::Stalled, 1.55).evidence.json()["sockets"], 1);
    assert!(outcome.changes[0].0 >= 1.49, "{}", outcome.story());
}

#[test]
fn an_api_server_connection_that_outlasts_every_watch_in_silence_is_stalled() {
    let scene = || Scene::new().burst(0.0, 1, Connection { peer: Peer::ApiServer, ..HELD });
    scene().run(6.9).is_silent();
    scene().run(9.0).reports(Kind::Stalled, 7.1);
}

#[test]
fn an_accept_queue_that_stays_full_blames_the_listener() {
    let scene = |full: Vec<_>| Scene { queue_full: full, ..Scene::new() }.run(3.0);
    assert_eq!(scene(vec![0.0..0.3, 1.0..9.0]).reports(Kind::AcceptQueue, 1.6).pids, [PID]);
    scene(vec![0.0..0.4, 1.0..1.1, 1.3..1.4, 1.6..1.7]).is_silent();
}

#[test]
fn a_hundred_connects_that_wait_for_half_a_window_are_unanswered() {
    let connect = Connection { states: &[(0.0, SocketState::SynSent)], stay: 0.2, ..HELD };
    Scene::new().steady(0.0..3.0, 510.0, connect).run(3.0).reports(Kind::Unanswered, 0.8);
    Scene::new().steady(0.0..3.0, 400.0, connect).run(3.0).is_silent();
    Scene::new().roomy().burst(0.0, 1000, connect).run(3.0).is_silent();
}

#[test]
fn three_hundred_connections_a_second_are_churn() {
    let scene = |rate| {
        Scene::new().short(60).each_second(
            0.0..1.0,
            rate,
            &[Event::Opened, Event::Closed, Event::ClosedFirst],
        )
    };
    assert_eq!(scene(300.0).run(1.0).reports(Kind::Churn, 0.6).evidence.json()["closes_first"], true);
    scene(280.0).run(1.0).is_silent();
}

#[test]
fn a_symptom_stands_beside_a_leak() {
    let leak = Connection { states: &[(0.0, SocketState::Dead)], ..HELD };
    let scene =
        Scene::new().steady(0.0..3.0, 30.0, leak).each_second(0.0..3.0, 6.0, &[Event::ReceivedRefused]);
    assert_eq!(scene.run(3.0).kinds(), [Kind::DeadFd, Kind::ResetStorm]);
}

#[test]
fn rates_are_added_up_over_the_addresses_on_one_port_and_not_over_ports() {
    let refused = |peer: fn(u32) -> Peer| {
        let spread = move |number| (peer(number % 20), PID);
        Scene::new()
            .short(8)
            .happening(0.0..2.0, Times::Evenly(80.0), &[Event::ReceivedRefused], spread)
            .run(2.0)
    };
    assert_eq!(refused(Peer::Address).reports(Kind::ResetStorm, 0.7).destination, "*");
    refused(|number| Peer::Port(number.try_into().unwrap())).is_silent();
}

#[test]
fn a_storm_goes_by_the_address_that_had_it_first_or_has_most_of_it_and_else_by_none() {
    let destination = |storms: [(f64, f64); 2]| {
        let scene = (0..).zip(storms).fold(Scene::new().short(8), |scene, (address, (from, per_second))| {
            let times = Times::Evenly(8.0 * per_second);
            scene.happening(from..3.0, times, &[Event::ReceivedRefused], |_| (Peer::Address(address), PID))
        });
        scene.run(3.0).reports(Kind::ResetStorm, 0.6).destination
    };
    assert_eq!(destination([(0.0, 20.0), (0.0, 20.0)]), "*");
    assert_eq!(destination([(0.0, 20.0), (0.0, 4.0)]), "10.0.0.1:443");
    assert_eq!(destination([(0.0, 6.0), (1.0, 4.5)]), "10.0.0.1:443");
}

#[test]
fn the_first_burst_to_a_destination_is_no_symptom_unless_it_lasts_for_half_a_window() {
    Scene::new().each_second(0.0..0.4, 50.0, &[Event::ReceivedRefused]).run(0.47).is_silent();
    let connect = Connection { states: &[(0.0, SocketState::SynSent)], stay: 0.45, ..HELD };
    Scene::new().burst(0.0, 500, connect).run(2.0).is_silent();
}

#[test]
fn a_queue_is_reported_if_it_stays_full_while_it_moves_or_stands_still_before_it_is_full() {
    let summary = |alter: fn(&mut AcceptQueue)| {
        let alter = |_, group: &mut Group| group.listener.iter_mut().for_each(|(_, queue)| alter(queue));
        let outcome = Scene { queue_full: vec![1.0..9.0; 1], ..Scene::new() }.run_altered(3.0, alter);
        assert!(outcome.changes.iter().all(|(at, _)| *at > 1.45), "{}", outcome.story());
        outcome.reports(Kind::AcceptQueue, 1.6).summary
    };
    assert!(summary(|queue| queue.waiting_ms = 100).contains("stays full"));
    assert!(summary(|queue| queue.full = false).ends_with("it has stopped accepting"));
}

#[test]
fn unanswered_connects_stay_one_finding_when_they_fall_a_little_below_a_hundred() {
    let connect = Connection { states: &[(0.0, SocketState::SynSent)], stay: 0.2, ..HELD };
    let scene = Scene::new().steady(0.0..2.0, 510.0, connect).steady(2.0..4.0, 420.0, connect);
    scene.run(4.0).reports(Kind::Unanswered, 0.8);
}
