//! Pools that run empty, and the healthy ones that fall silent too.

use crate::{
    findings::{Class, ClearReason, FindingKind as Kind},
    observation::{Event, Group, SocketState, Speaker},
    simulation::{
        scene::{Connection, HELD, NEVER, PID, Peer, SERVED, Scene, WORKING},
        traffic::{Times, exponential},
    },
};

const DATABASE: Connection = Connection { peer: Peer::Port(5432), ..HELD };
const WAITING: Connection = Connection { waits: true, stay: 0.05, ..SERVED };

/// A pool of `size` whose connections fall silent between `from` and four windows.
fn pool(size: u32, from: f64, like: Connection) -> Scene {
    let lost = |number, _: &mut _| Connection {
        used_until: from + (4.0 - from) * f64::from(number + 1) / f64::from(size),
        ..like
    };
    Scene::new().sampled(32).opening(0.0..0.000_999, Times::Evenly(f64::from(size) * 1000.0), lost)
}

#[test]
fn a_pool_of_any_size_that_is_lost_one_by_one_is_a_leak_within_half_a_window() {
    for size in [2, 10, 50] {
        let finding =
            pool(size, 0.0, DATABASE).steady(4.0..9.0, 40.0, WAITING).run(9.0).reports(Kind::Drained, 4.5);
        assert_eq!(
            (finding.class, finding.evidence.sockets, finding.evidence.waiting),
            (Class::Leak, Some(size), Some(2))
        );
        let lost = finding.evidence.lost_seconds_ago.unwrap();
        assert!(lost.len() == size as usize && lost.is_sorted_by(|a, b| a > b), "{lost:?}");
    }
}

#[test]
fn a_pool_that_empties_at_once_is_a_symptom_for_as_long_as_requests_wait() {
    let outcome = pool(10, 4.0, DATABASE).steady(4.0..6.0, 40.0, WAITING).run(9.0);
    assert_eq!(outcome.clears(Kind::Drained, 6.0..7.0), ClearReason::Recovered);
    assert_eq!(outcome.opened().next().unwrap().1.class, Class::Symptom);
}

#[test]
fn the_leak_outlasts_the_clients_and_ends_when_the_pool_is_used_again() {
    let mut scene = pool(10, 0.0, DATABASE).steady(4.0..5.0, 40.0, WAITING);
    scene.all_used_from = 8.0;
    assert_eq!(scene.run(10.0).clears(Kind::Drained, 8.0..8.5), ClearReason::Recovered);
}

#[test]
fn a_pool_that_is_losing_connections_is_a_note_and_arms_its_process() {
    let outcome = pool(10, 0.0, DATABASE).run(2.5);
    outcome.is_silent();
    assert!(outcome.reasons().contains("the pool passes them over"), "{}", outcome.reasons());
    assert_eq!(outcome.detector.suspects.armed.iter().map(|id| id.pid).collect::<Vec<_>>(), [PID]);
}

#[test]
fn a_pool_that_falls_silent_is_healthy_unless_clients_newly_wait_for_it() {
    let long_poll = Connection { stay: 0.7, ..WAITING };
    pool(10, 0.0, DATABASE).steady(0.0..9.0, 40.0, Connection { stay: 0.05, ..SERVED }).run(9.0).is_silent();
    pool(10, 0.0, DATABASE).steady(-2.0..9.0, 40.0, long_poll).run(9.0).is_silent();
    Scene::new().burst(0.0, 10, WORKING).steady(4.0..9.0, 400.0, WAITING).run(9.0).is_silent();
}

#[test]
fn clients_who_were_waiting_while_the_pool_worked_do_not_wait_for_it() {
    pool(10, 4.0, DATABASE).steady(3.5..6.0, 40.0, WAITING).run(9.0).is_silent();
}

#[test]
fn clients_that_wait_for_a_server_do_not_wait_for_the_pool() {
    let elsewhere = Connection { waits: true, stay: 0.05, peer: Peer::Port(80), ..HELD };
    pool(10, 0.0, DATABASE)
        .steady(4.0..9.0, 400.0, WAITING)
        .steady(4.0..9.0, 40.0, elsewhere)
        .run(9.0)
        .is_silent();
}

/// Handlers that wait without a deadline keep their clients' sockets, which alone would be a leak.
#[test]
fn sockets_that_blocked_handlers_hold_are_no_second_leak_and_none_at_all_behind_a_locked_database() {
    let blocked = Connection { stay: NEVER, states: &[(0.5, SocketState::CloseWait)], ..WAITING };
    let scene = |pool: Scene| pool.roomy().steady(4.0..9.0, 40.0, blocked).run(9.0);
    scene(pool(10, 0.0, DATABASE)).reports(Kind::Drained, 4.5);
    let locked = scene(pool(10, 3.9, Connection { waits: true, ..DATABASE }));
    locked.is_silent();
    assert!(locked.reasons().contains("waits for 10.0.0.1:5432"), "{}", locked.reasons());
}

#[test]
fn a_locked_database_excuses_neither_another_leak_nor_one_that_was_found_before() {
    let locked = || pool(10, 3.9, Connection { waits: true, ..DATABASE }).roomy();
    locked().steady(4.0..9.0, 40.0, HELD).run(9.0).reports(Kind::Abandoned, 6.5);
    let ended = Connection { states: &[(0.0, SocketState::CloseWait)], ..SERVED };
    locked().steady(0.0..9.0, 40.0, ended).run(9.0).reports(Kind::CloseWait, 2.5);
}

#[test]
fn the_other_pools_of_a_process_that_fall_silent_with_the_drained_one_get_no_finding() {
    let cache = Connection { peer: Peer::Port(6379), used_until: 4.0, ..HELD };
    let scene = pool(10, 0.0, DATABASE).burst(0.0, 20, cache).steady(4.0..9.0, 40.0, WAITING);
    assert_eq!(scene.run(9.0).reports(Kind::Drained, 4.5).destination, "10.0.0.1:5432");
}

#[test]
fn a_pool_that_still_dials_is_not_empty() {
    let scene = || pool(10, 0.0, DATABASE).burst(0.0, 1, SERVED).steady(4.0..9.0, 40.0, WAITING);
    let opens = scene().happening(0.0..9.0, Times::Evenly(10.0), &[Event::Opened], |_| (DATABASE.peer, PID));
    opens.run(9.0).is_silent();
    scene()
        .burst(0.0, 1, Connection { states: &[(0.0, SocketState::SynSent)], ..DATABASE })
        .run(9.0)
        .is_silent();
}

#[test]
fn a_pool_that_works_in_batches_is_not_empty_between_two() {
    let batches = Connection { used_until: NEVER, used_every: Some(0.5), ..DATABASE };
    Scene::new().sampled(32).burst(0.0, 10, batches).steady(4.05..9.0, 40.0, WAITING).run(9.0).is_silent();
}

#[test]
fn a_pool_that_only_served_the_start_up_is_not_what_the_first_clients_wait_for() {
    for (used_until, used_every) in [(0.3, None), (0.65, Some(0.3))] {
        let scene =
            Scene::new().sampled(32).burst(0.0, 10, Connection { used_until, used_every, ..DATABASE });
        scene.steady(used_until..4.0, 40.0, WAITING).run(4.0).is_silent();
    }
}

#[test]
fn long_polls_are_no_sign_of_an_empty_pool_if_they_came_before_or_vary_by_chance() {
    pool(10, 0.0, DATABASE).burst(3.9, 30, Connection { stay: 3.0, ..WAITING }).run(9.0).is_silent();
    for seed in 0..5 {
        let scene = Scene { rng: fastrand::Rng::with_seed(seed), ..pool(10, 0.0, DATABASE) };
        let poll = |_, rng: &mut _| Connection { stay: exponential(rng, 0.25), ..WAITING };
        scene.opening(-2.0..7.0, Times::AtRandom(400.0), poll).run(7.0).is_silent();
    }
}

#[test]
fn a_cache_that_takes_over_and_answers_faster_is_no_empty_pool() {
    // Until the cache takes over, each of ten clients waits for a query.
    let in_flight = |now: f64, group: &mut Group| {
        let queries = group.sockets.iter_mut().filter(|socket| now < 4.0 && socket.peer.port == 5432);
        queries.for_each(|socket| socket.last_word = Some(Speaker::Us));
    };
    let then_waiting = |stay| {
        let scene = pool(10, 4.0, DATABASE).steady(0.0..3.95, 200.0, WAITING);
        scene.steady(4.0..6.0, 200.0, Connection { stay, ..WAITING }).run_altered(6.0, in_flight)
    };
    then_waiting(0.015).is_silent();
    then_waiting(0.1).reports(Kind::Drained, 4.5);
}

#[test]
fn a_pool_whose_spares_lay_idle_and_whose_others_stop_at_once_is_no_leak() {
    let scene = pool(5, 4.0, DATABASE).burst(1.0, 4, DATABASE).burst(
        2.0,
        1,
        Connection { used_until: 2.0, ..DATABASE },
    );
    let finding = scene.steady(4.0..6.0, 40.0, WAITING).run(6.0).reports(Kind::Drained, 4.5);
    assert_eq!(finding.class, Class::Symptom);
}

#[test]
fn a_pool_that_grew_to_its_limit_by_leaking_is_no_pile_as_well() {
    let until_the_next = Connection { used_until: 1.0 / 7.0, ..DATABASE };
    let scene = || Scene::new().sampled(32).steady(0.0..4.0, 7.0, until_the_next);
    scene().run(9.0).reports(Kind::Abandoned, 6.0);
    scene().steady(4.0..9.0, 40.0, WAITING).run(9.0).reports(Kind::Drained, 4.5);
}
