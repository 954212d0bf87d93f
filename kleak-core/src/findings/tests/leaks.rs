//! Sockets that pile up.

use crate::{
    findings::{Class, FindingKind as Kind},
    observation::SocketState::{self, CloseWait, Dead, FinWait},
    simulation::{
        outcome::is_near,
        scene::{Connection, DESCRIPTOR_LIMIT, HELD, Life, NEVER, PID, PINGED, Peer, SERVED, Scene, WORKING},
        traffic::{Times, exponential, uniform},
    },
};

const ENDED: [(&[(f64, SocketState)], Kind); 3] = [
    (&[(0.0, CloseWait)], Kind::CloseWait),
    (&[(0.0, Dead)], Kind::DeadFd),
    (&[(0.0, FinWait)], Kind::HalfClosed),
];

#[test]
fn thirty_connections_a_window_that_never_leave_are_abandoned() {
    let leak = Connection { peer: Peer::Kubelet, ..HELD };
    let finding = Scene::new().steady(0.0..9.0, 30.0, leak).run(8.0).reports(Kind::Abandoned, 2.5);
    assert_eq!((finding.class, &*finding.destination, &*finding.pids), (Class::Leak, "kubelet", &[PID][..]));
    assert!(is_near(&finding, "growth_per_hour", 180.0, 0.1), "{finding:?}");
    let left = (f64::from(DESCRIPTOR_LIMIT) - 240.0) * 20.0;
    assert!((finding.exhaustion_seconds.unwrap() / left - 1.0).abs() < 0.1, "{finding:?}");
}

#[test]
fn abandoned_connections_that_still_exchange_pings_are_found() {
    Scene::new().steady(0.0..4.0, 30.0, PINGED).run(4.0).reports(Kind::Abandoned, 2.5);
}

#[test]
fn abandoned_connections_are_found_when_the_kernel_has_no_record_of_their_age() {
    let leak = Connection { ageless: true, ..PINGED };
    Scene::new().steady(0.0..20.0, 30.0, leak).run(20.0).reports(Kind::Abandoned, 2.5);
}

#[test]
fn one_connection_in_ten_that_leaks_is_found() {
    let mixed = |number, rng: &mut _| Connection {
        stay: if number % 10 == 0 { NEVER } else { uniform(rng, 0.0..0.25) },
        ..HELD
    };
    Scene::new().opening(0.0..4.0, Times::AtRandom(300.0), mixed).run(4.0).reports(Kind::Abandoned, 2.5);
}

#[test]
fn a_leak_in_batches_is_found() {
    let scene = (0..8).fold(Scene::new(), |scene, batch| scene.burst(f64::from(batch) / 2.0, 15, HELD));
    scene.run(4.0).reports(Kind::Abandoned, 2.5);
}

#[test]
fn a_leak_is_found_beside_a_pool_watches_or_a_sawtooth_to_the_same_destination() {
    let leak = || Scene::new().steady(0.0..4.0, 30.0, HELD);
    leak().burst(0.0, 500, HELD).run(4.0).reports(Kind::Abandoned, 2.5);
    // Quiet watches leave after up to a window, which the leaked sockets must first outlast.
    leak().watches(0.0..4.0, (40, 1), 0.5..1.0, PINGED).run(4.0).reports(Kind::Abandoned, 3.0);
    leak().sawtooth(0.0..4.0, 0.5, 37.0, HELD).run(4.0).reports(Kind::Abandoned, 2.5);
}

#[test]
fn a_leak_spread_thinly_over_many_destinations_is_one_finding_for_good() {
    for destinations in [4, 20, 30] {
        let thin = |number, _: &mut _| Connection { peer: Peer::Address(number % destinations), ..HELD };
        let outcome = Scene::new().sampled(20).opening(0.0..9.0, Times::Evenly(30.0), thin).run(8.0);
        assert_eq!(outcome.reports(Kind::Abandoned, 2.5).destination, "*");
    }
}

#[test]
fn a_leak_to_one_of_several_destinations_names_it() {
    let pools = (1..4)
        .fold(Scene::new(), |scene, to| scene.burst(0.0, 8, Connection { peer: Peer::Address(to), ..HELD }));
    let finding = pools.steady(0.0..9.0, 40.0, HELD).run(8.0).reports(Kind::Abandoned, 2.5);
    assert_eq!(finding.destination, "10.0.0.1:443");
}

#[test]
fn the_child_that_holds_the_sockets_is_blamed_and_not_its_parent_of_the_same_name() {
    let mut scene = Scene::new().steady(0.0..3.0, 30.0, Connection { pid: 5000, ..HELD });
    scene.processes.push(Life { pid: 5000, name: "app", span: 0.0..NEVER });
    let scene = scene.steady(0.0..3.0, 100.0, Connection { stay: 0.1, ..HELD });
    assert_eq!(scene.run(3.0).reports(Kind::Abandoned, 2.5).pids, [5000]);
}

#[test]
fn one_connection_an_hour_is_found_within_36_hours_and_stays_open_for_a_week() {
    let scene = Scene::new().sampled(16).steady(0.0..1008.0, 1.0 / 6.0, HELD);
    let scene = scene.watches(0.0..1008.0, (3, 1), 0.5..1.0, PINGED);
    let finding = scene.run(1008.0).reports(Kind::Abandoned, 216.0);
    assert!(is_near(&finding, "growth_per_hour", 1.0, 0.25), "{finding:?}");
}

#[test]
fn one_ended_connection_an_hour_is_found_within_36_hours() {
    let leak = Connection { states: &[(0.1, CloseWait)], ..HELD };
    Scene::new().sampled(16).steady(0.0..220.0, 1.0 / 6.0, leak).run(220.0).reports(Kind::CloseWait, 216.0);
}

#[test]
fn an_inbound_leak_is_a_symptom_after_six_windows_and_lists_the_clients() {
    let outcome = Scene::new().steady(0.0..9.0, 30.0, SERVED).run(9.0);
    let finding = outcome.reports(Kind::Abandoned, 8.0);
    assert!(outcome.changes[0].0 >= 6.0, "{}", outcome.story());
    assert_eq!((finding.class, &*finding.destination), (Class::Symptom, ":8080"));
    assert_eq!(finding.evidence.json()["top_clients"][0]["address"], "10.0.0.1");
}

#[test]
fn silent_connections_from_ever_new_clients_are_abandoned() {
    let client = |number, _: &mut _| Connection { peer: Peer::Client(number), ..HELD };
    Scene::new().opening(0.0..9.0, Times::Evenly(30.0), client).run(9.0).reports(Kind::Abandoned, 8.0);
}

#[test]
fn ended_connections_that_pile_up_are_named_by_their_state_in_either_direction() {
    for (states, kind) in ENDED {
        for like in [HELD, SERVED] {
            let scene = Scene::new().steady(0.0..9.0, 30.0, Connection { states, ..like });
            assert_eq!(scene.burst(0.1, 300, like).run(9.0).reports(kind, 2.5).class, Class::Leak);
        }
    }
}

#[test]
fn a_hundred_stale_ended_connections_that_do_not_grow_are_a_note_except_to_one_look() {
    for (states, kind) in ENDED {
        let pool = || Scene::new().burst(0.0, 100, Connection { states, ..HELD }).sampled(16);
        let outcome = pool().run(20.0);
        outcome.is_silent();
        assert_eq!(outcome.detector.notes()[0].kind, kind);
        assert_eq!(pool().scanned(1.0).reports(kind, 1.0).evidence.json()["one_look"], true);
    }
}

#[test]
fn close_wait_says_that_the_eof_was_read_only_where_that_is_certain() {
    // The read that takes the answer can step over the FIN too, and then no read need have returned 0.
    for (fin_consumed_from, words, read, unread) in
        [(0.1, "held, EOF read", 90, 0), (NEVER, "held, EOF not read", 0, 90), (0.0, "held", 0, 0)]
    {
        let leak = Connection { states: &[(0.0, CloseWait)], fin_consumed_from, ..HELD };
        let finding = Scene::new().steady(0.0..2.99, 30.0, leak).run(4.0).reports(Kind::CloseWait, 2.5);
        assert!(finding.summary.ends_with(words), "{finding:?}");
        assert_eq!(
            [&finding.evidence.json()["eof_read"], &finding.evidence.json()["eof_unread"]],
            [read, unread]
        );
    }
}

#[test]
fn close_wait_is_found_on_a_server_that_is_filling_up() {
    let visitor = |_, rng: &mut _| Connection { stay: exponential(rng, 2.0), pinged: true, ..SERVED };
    let scene = Scene::new().opening(0.0..4.0, Times::AtRandom(200.0), visitor);
    let leak = Connection { states: &[(0.0, CloseWait)], ..SERVED };
    scene.steady(0.0..4.0, 30.0, leak).run(4.0).reports(Kind::CloseWait, 2.5);
}

#[test]
fn a_leak_whose_sockets_change_state_is_one_finding_that_keeps_its_kind() {
    // As kube-apiserver's to the kubelet: established for 90 s, in CLOSE_WAIT until 170 s, then dead.
    let leak = Connection { states: &[(0.15, CloseWait), (0.28, Dead)], ..HELD };
    Scene::new().steady(0.0..6.0, 30.0, leak).run(6.0).reports(Kind::DeadFd, 2.5);

    let slower = Connection { states: &[(2.0, CloseWait), (4.0, Dead)], ..HELD };
    let finding = Scene::new().steady(0.0..12.0, 50.0, slower).run(12.0).reports(Kind::Abandoned, 2.5);
    assert!(finding.evidence.json()["states"]["dead"].as_u64().unwrap() > 390, "{finding:?}");
    assert!(finding.summary.contains("most are now dead"), "{finding:?}");
}

#[test]
fn twenty_stale_sockets_with_a_kilobyte_unread_are_a_leak() {
    let unread = Connection { unread: 1024, ..HELD };
    let finding = Scene::new().burst(0.0, 20, unread).run(3.0).reports(Kind::Unread, 0.6);
    assert_eq!(finding.evidence.json()["unread_bytes"], 20 * 1024);
    Scene::new()
        .burst(0.0, 19, unread)
        .burst(0.0, 200, Connection { unread: 500, ..HELD })
        .run(3.0)
        .is_silent();
}

#[test]
fn one_look_finds_a_leak_beside_a_larger_pool_of_any_age() {
    for opened in [-50.0, 0.0, 0.7, 1.9] {
        let scene = Scene::new().roomy().steady(0.0..2.0, 80.0, HELD).burst(opened, 2000, HELD);
        scene.scanned(2.0).reports(Kind::Abandoned, 2.5);
    }
}

#[test]
fn one_look_reports_the_level_rules() {
    let look = |count, like| Scene::new().burst(0.0, count, like).scanned(0.6);
    for (states, kind) in ENDED {
        look(100, Connection { states, ..SERVED }).reports(kind, 0.6);
    }
    look(20, Connection { unread: 4096, ..HELD }).reports(Kind::Unread, 0.6);
    Scene { queue_full: vec![0.0..1.0; 1], ..Scene::new() }
        .agent_starting(0.6)
        .run(0.6)
        .reports(Kind::AcceptQueue, 0.6);
    look(1, Connection { unanswered_from: 0.0, ..HELD }).reports(Kind::Stalled, 0.6);
    look(100, Connection { states: &[(0.0, SocketState::SynSent)], ..HELD }).reports(Kind::Unanswered, 0.6);
}

#[test]
fn a_leak_too_small_for_one_look_is_found_once_the_agent_has_seen_enough_of_it() {
    Scene::new()
        .steady(0.0..4.0, 30.0, HELD)
        .agent_starting(0.8)
        .run(4.0)
        .reports(Kind::Abandoned, 0.8 + 2.5);
}

#[test]
fn an_agent_that_starts_in_the_middle_of_a_leak_holds_it_as_a_note_until_it_has_seen_it_grow() {
    let scene = || Scene::new().steady(0.0..9.0, 70.0, HELD).agent_starting(2.0);
    let first = scene().run(2.0);
    first.is_silent();
    assert!(first.reasons().contains("too early"), "{}", first.reasons());
    let finding = scene().run(2.5).reports(Kind::Abandoned, 2.5);
    assert!(is_near(&finding, "growth_per_hour", 420.0, 0.2), "{finding:?}");
    assert!(!scene().run(9.0).reports(Kind::Abandoned, 2.5).summary.contains("one look"));
}

#[test]
fn one_look_says_so_and_claims_no_rate() {
    let finding = Scene::new().steady(0.0..9.0, 70.0, HELD).scanned(2.0).reports(Kind::Abandoned, 2.0);
    assert!(finding.summary.contains("one look") && finding.exhaustion_seconds.is_none(), "{finding:?}");
    assert!(finding.evidence.growth_per_hour.is_none());
}

#[test]
fn a_hundred_failed_connects_that_are_held_need_no_growth() {
    let failed = Connection { states: &[(0.0, Dead)], asked: false, ..HELD };
    Scene::new().burst(0.0, 100, failed).run(9.0).reports(Kind::DeadFd, 0.6);
    Scene::new().burst(0.0, 99, failed).run(9.0).is_silent();
}

#[test]
fn data_that_was_not_asked_for_or_is_being_read_is_not_unread() {
    let unread = Connection { unread: 50_000, ..HELD };
    Scene::new().burst(0.0, 30, Connection { asked: false, ..unread }).run(3.0).is_silent();
    Scene::new().burst(0.0, 30, Connection { reads: 1000.0, ..unread }).run(3.0).is_silent();
}

#[test]
fn a_warm_up_just_after_the_agents_start_does_not_confirm_what_one_look_suggests() {
    let scene = Scene::new().steady(5.0..8.6, 70.0, HELD).steady(9.0..9.1, 400.0, WORKING);
    scene.agent_starting(9.0).run(12.0).is_silent();
}
