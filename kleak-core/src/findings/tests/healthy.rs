//! Patterns that look like trouble and are none.

use std::net::Ipv4Addr;

use super::symptoms::BROKEN_PIPE;
use crate::{
    findings::FindingKind,
    observation::{Event, Group, SocketState},
    simulation::{
        scene::{Connection, HELD, Life, PID, PINGED, Peer, SERVED, Scene},
        traffic::{Times, exponential, uniform},
    },
};

/// Asserts that neither end of the connections that `scene` opens gets a finding.
#[track_caller]
fn silent_on_both_ends(end: f64, scene: impl Fn(Scene, Connection) -> Scene) {
    for like in [HELD, PINGED, SERVED] {
        scene(Scene::new().sampled(20), like).run(end).is_silent();
    }
}

#[test]
fn an_idle_pool_of_any_size_is_stale_and_healthy() {
    silent_on_both_ends(15.0, |scene, like| scene.roomy().burst(0.0, 2000, like));
    let outcome = Scene::new().steady(0.0..0.3, 2000.0, HELD).agent_starting(5.0).run(8.0);
    outcome.is_silent();
    assert!(outcome.detector.groups()[0].stale[&SocketState::Established] >= 600);
}

#[test]
fn a_warm_up_that_doubles_is_healthy() {
    for first in [0, 3, 5] {
        let counts = move || {
            (first..=8).map(move |step| (f64::from(step - first) / f64::from(8 - first) / 3.0, 1 << step))
        };
        silent_on_both_ends(9.0, |scene, like| scene.sampled(60).following(counts(), like));
    }
}

#[test]
fn one_step_up_is_not_a_trend() {
    for at in [0.4, 1.0, 1.6, 5.0] {
        silent_on_both_ends(15.0, |scene, like| {
            scene.burst(0.0, 20, like).steady(at..at + 0.1, 3800.0, like)
        });
    }
    Scene::new().burst(0.0, 200, HELD).burst(2.0, 400, HELD).agent_starting(4.0).run(4.0).is_silent();
}

#[test]
fn watches_that_are_replaced_one_for_one_are_healthy() {
    silent_on_both_ends(20.0, |scene, like| scene.watches(0.0..20.0, (150, 1), 0.5..1.0, like));
    silent_on_both_ends(20.0, |scene, like| scene.watches(0.0..20.0, (150, 1), 3.0..6.0, like));
}

#[test]
fn a_sawtooth_is_healthy() {
    silent_on_both_ends(20.0, |scene, like| scene.sawtooth(0.0..20.0, 0.5, 300.0, like));
    let uncollected = Connection { states: &[(0.01, SocketState::CloseWait)], ..HELD };
    for period in [0.5, 2.0, 4.0] {
        Scene::new().sampled(20).sawtooth(0.0..30.0, period, 37.0, uncollected).run(30.0).is_silent();
    }
}

#[test]
fn a_server_filling_up_in_the_morning_is_healthy() {
    let morning = (150.0, |time: f64| time / 20.0);
    silent_on_both_ends(20.0, |scene, like| {
        scene.varying(0.0..20.0, morning, |rng| Connection { stay: exponential(rng, 2.0), ..like })
    });
    silent_on_both_ends(10.0, |scene, like| {
        scene.opening(0.0..10.0, Times::Evenly(100.0), |_, rng| Connection {
            stay: uniform(rng, 1.0..3.0),
            ..like
        })
    });
    Scene::new()
        .sampled(20)
        .varying(0.0..20.0, morning, |_| Connection { stay: 2.0, ..SERVED })
        .run(20.0)
        .is_silent();
}

#[test]
fn a_server_whose_clients_scale_out_is_healthy() {
    for (period, each) in [(0.25, 1), (1.5, 3)] {
        let scene = (0..256_u32).fold(Scene::new().roomy().sampled(20), |scene, client| {
            let wave = f64::from(u32::BITS - client.leading_zeros());
            scene.burst(wave * period, each, Connection { peer: Peer::Client(client), ..PINGED })
        });
        scene.run(16.0).is_silent();
    }
}

#[test]
fn a_pool_that_holds_fifty_sockets_in_close_wait_is_healthy() {
    let closed = |peer| Connection { states: &[(0.1, SocketState::CloseWait)], peer, ..HELD };
    let pools = |scene: Scene| {
        (0..3).fold(scene, |scene, to| scene.steady(0.0..0.33, 150.0, closed(Peer::Address(to))))
    };
    pools(Scene::new()).run(9.0).is_silent();
    pools(Scene::new()).agent_starting(3.0).run(3.0).is_silent();
}

#[test]
fn a_pool_whose_peer_closes_its_connections_one_by_one_is_healthy() {
    let one_by_one = |number, _: &mut _| {
        let states = vec![(0.2 + f64::from(number) / 25.0, SocketState::CloseWait)].leak();
        Connection { states, ..HELD }
    };
    Scene::new().opening(0.0..0.33, Times::Evenly(150.0), one_by_one).run(9.0).is_silent();
}

#[test]
fn the_tls_goodbye_is_healthy_at_any_rate_below_churn() {
    let written = &[Event::Opened, Event::WriteUnnoticed, Event::ReceivedUnnoticed, Event::Closed];
    let unread = &[Event::Opened, Event::SentGoodbye, Event::Closed];
    Scene::new()
        .short(60)
        .each_second(0.0..2.0, 140.0, written)
        .each_second(0.0..2.0, 140.0, unread)
        .run(2.0)
        .is_silent();
}

#[test]
fn short_lived_clients_that_each_hit_one_broken_pipe_are_healthy() {
    let each_its_own = |number| (Peer::Address(0), 10_000 + number);
    let mut scene = Scene::new().short(8).happening(0.0..4.0, Times::Evenly(80.0), BROKEN_PIPE, each_its_own);
    // A census still finds each of them alive after its broken pipe.
    let lives = scene.happenings.iter().map(|run| Life {
        pid: run.pid,
        name: "app",
        span: run.at - 0.2..run.at + 0.1,
    });
    scene.processes.extend(lives.collect::<Vec<_>>());
    scene.run(4.0).is_silent();
}

#[test]
fn a_half_close_is_healthy() {
    let answering = Connection { states: &[(0.0, SocketState::CloseWait)], stay: 0.2, ..SERVED };
    let scene =
        Scene::new().each_second(0.0..4.0, 20.0, &[Event::Opened, Event::WriteDelivered, Event::Closed]);
    scene.opening(0.0..4.0, Times::AtRandom(1000.0), |_, _| answering).run(4.0).is_silent();
}

#[test]
fn health_checks_that_abort_are_healthy() {
    let backends = |number| (Peer::Address(number % 50), PID);
    let checks = |events| {
        Scene::new().short(8).happening(0.0..2.0, Times::Evenly(50.0 * 80.0), events, backends).run(2.0)
    };
    // Ten a second to each backend, which would be a storm if they hurt.
    assert_eq!(checks(&[Event::ReceivedRefused]).kinds(), [FindingKind::ResetStorm]);
    checks(&[Event::SentAbort]).is_silent();
}

#[test]
fn a_rolling_restart_is_healthy() {
    let scene = Scene::new().roomy().burst(0.0, 2000, Connection { stay: 2.0, ..PINGED }).steady(
        2.0..2.1,
        20_000.0,
        PINGED,
    );
    scene
        .each_second(2.0..2.1, 33.0, &[Event::ReceivedError, Event::Opened])
        .sampled(20)
        .run(6.0)
        .is_silent();
}

#[test]
fn a_slow_reader_is_healthy() {
    // The census gives no unanswered time behind a closed window, so the writer's sockets are merely idle.
    let reader = Connection { unread: 1 << 20, reads: 1000.0, ..SERVED };
    Scene::new().burst(0.0, 30, HELD).burst(0.0, 30, reader).run(9.0).is_silent();
}

#[test]
fn an_idle_control_plane_is_healthy_for_a_week() {
    let scene =
        Scene::new().sampled(16).burst(-9.0, 30, HELD).watches(-9.0..1008.0, (30, 1), 1.0..200.0, HELD);
    scene.run(1008.0).is_silent();
}

#[test]
fn a_subscription_whose_messages_wait_to_be_read_is_no_unread_response() {
    let scene = || Scene::new().burst(0.0, 30, Connection { unread: 9000, ..HELD });
    scene().run(3.0).reports(FindingKind::Unread, 0.6);
    let sent_long_before =
        |_, group: &mut Group| group.sockets.iter_mut().for_each(|it| it.silent_ms += 600_000);
    scene().run_altered(3.0, sent_long_before).is_silent();
}

#[test]
fn sockets_that_are_only_bound_reserve_their_ports_and_those_that_are_not_even_bound_are_dead() {
    let on_port = |port| {
        let unused = Connection { states: &[(0.0, SocketState::Dead)], asked: false, ..HELD };
        Scene::new().burst(0.0, 200, unused).run_altered(3.0, |_, group| {
            for socket in &mut group.sockets {
                (socket.local.port, socket.peer.ip) = (port, Ipv4Addr::UNSPECIFIED.into());
            }
        })
    };
    on_port(30_000).is_silent();
    on_port(0).reports(FindingKind::DeadFd, 0.6);
}
