//! Leaks that are not steady, not to one place or not for good, and the healthy growth that resembles each.

use crate::{
    findings::FindingKind as Kind,
    observation::SocketState,
    simulation::{
        scene::{Connection, HELD, Life, NEVER, Peer, Scene, WORKING},
        traffic::Times,
    },
};

/// Closed by the next collection, of which there is one in each `period`.
fn collected(born: f64, period: f64) -> Connection {
    Connection { stay: period - born % period, ..HELD }
}

#[test]
fn reloads_that_each_strand_a_pool_are_found_by_the_fifth() {
    let pool = Connection { used_until: 3.0, ..HELD };
    let scene = (0..10)
        .fold(Scene::new().sampled(20), |scene, reload| scene.burst(f64::from(reload) * 3.0, 10, pool));
    assert!(scene.run(30.0).reports(Kind::Abandoned, 13.0).summary.contains("growing"));
}

#[test]
fn a_pool_whose_opening_was_not_seen_with_it_is_stranded_like_the_others() {
    let scene = (0..6).fold(Scene::new().sampled(20), |scene, reload| {
        let pool = Connection { used_until: 2.8, opener: (reload != 2).then_some(HELD.pid), ..HELD };
        scene.burst(f64::from(reload) * 3.0, 10, pool)
    });
    scene.run(17.0).reports(Kind::Abandoned, 13.0);
}

#[test]
fn a_peer_that_moves_to_other_addresses_or_ports_gives_one_finding_in_time() {
    for each in [3, 30, 90] {
        for peer in [Peer::Address, |number: u32| Peer::Port(number.try_into().unwrap())] {
            let moving = |number, _: &mut _| Connection { peer: peer(1 + number / each), ..HELD };
            Scene::new()
                .sampled(20)
                .opening(0.0..12.0, Times::Evenly(30.0), moving)
                .run(12.0)
                .reports(Kind::Abandoned, 2.5);
        }
    }
}

#[test]
fn one_connection_to_each_of_ever_more_peers_is_a_note() {
    let closed = &[(0.1, SocketState::CloseWait)];
    let visit = |number, _: &mut _| Connection { peer: Peer::Address(number), states: closed, ..HELD };
    let outcome = Scene::new().sampled(20).opening(0.0..8.0, Times::Evenly(40.0), visit).run(8.0);
    outcome.is_silent();
    assert!(outcome.reasons().contains("does not dial a peer again"), "{}", outcome.reasons());
}

#[test]
fn shards_whose_pools_have_spare_connections_are_healthy_by_day_and_by_night() {
    for used_every in [None, Some(0.3), Some(0.8), Some(1.6)] {
        let scene = (0..100).fold(Scene::new().roomy().sampled(20), |scene, shard| {
            let (born, spare) = (f64::from(shard) / 10.0, Connection { peer: Peer::Address(shard), ..HELD });
            scene.burst(born, 4, spare).burst(
                born,
                1,
                Connection { used_until: 12.0 - born, used_every, ..spare },
            )
        });
        scene.run(16.0).is_silent();
    }
}

#[test]
fn workers_that_each_hold_their_own_idle_connection_are_healthy_and_heirs_and_orphans_are_not() {
    let scene = |opener: fn(u32) -> u32, are_orphans| {
        let held =
            |number, _: &mut _| Connection { pid: 100 + number, opener: Some(opener(100 + number)), ..HELD };
        let mut scene = Scene::new().sampled(20).opening(0.0..4.0, Times::Evenly(40.0), held);
        scene.processes.extend(scene.connections.iter().map(|it| Life {
            pid: it.pid,
            name: "app",
            span: it.born..NEVER,
        }));
        scene.are_orphans = are_orphans;
        scene.run(4.0)
    };
    scene(|own| own, false).is_silent();
    scene(|own| own, true).reports(Kind::Abandoned, 2.5);
    scene(|_| HELD.pid, false).reports(Kind::Abandoned, 2.5);
}

#[test]
fn a_leak_beside_a_busy_pool_that_retires_its_connections_is_found_as_fast_as_alone() {
    let scene = Scene::new().watches(-9.0..9.0, (40, 1), 2.5..3.0, WORKING).agent_starting(-9.0);
    scene.steady(0.0..9.0, 30.0, HELD).sampled(20).run(9.0).reports(Kind::Abandoned, 2.5);
}

#[test]
fn a_pool_that_grows_with_its_load_and_idles_at_night_is_a_note() {
    let day = |end| {
        let used = |number, _: &mut _| Connection { used_until: 12.0 - f64::from(number) / 10.0, ..HELD };
        Scene::new().sampled(20).opening(0.0..10.0, Times::Evenly(10.0), used).run(end)
    };
    assert!(day(9.0).reasons().contains("in use"), "{}", day(9.0).reasons());
    day(30.0).is_silent();
    assert!(day(30.0).reasons().contains("does not grow"));
}

#[test]
fn a_pool_whose_load_doubles_is_a_note() {
    let outcome =
        Scene::new().following((0..9).map(|step| (f64::from(step) / 2.0, 1 << step)), WORKING).run(4.05);
    outcome.is_silent();
    assert!(
        matches!(&outcome.detector.notes()[..], [note] if note.kind == Kind::Doubling && note.reason.contains("in use"))
    );
}

#[test]
fn a_leak_that_a_collector_partly_clears_is_one_finding_even_if_its_peaks_are_small() {
    for (rate, deadline) in [(40.0, 2.5), (12.0, 18.0)] {
        let some = |number: u32, _: &mut _| {
            if number.is_multiple_of(4) { HELD } else { collected(f64::from(number) / rate, 3.0) }
        };
        Scene::new()
            .sampled(20)
            .opening(0.0..30.0, Times::Evenly(rate), some)
            .run(30.0)
            .reports(Kind::Abandoned, deadline);
    }
}

#[test]
fn a_large_leak_that_a_collector_wholly_clears_is_one_finding_that_stays_open() {
    for (period, height) in [(2.5, 200.0), (3.0, 90.0), (8.0, 80.0)] {
        Scene::new()
            .sampled(20)
            .sawtooth(0.0..40.0, period, height, HELD)
            .run(39.0)
            .reports(Kind::Abandoned, period);
    }
}

#[test]
fn a_leak_in_workers_that_are_recycled_is_one_finding_also_to_an_agent_that_comes_late() {
    // Many workers that take turns hold a flat total, and at the lower rate too few for one look.
    for (workers, rate, agent_starts, deadline) in
        [(1, 80.0, -0.1, 2.5), (4, 80.0, -0.1, 3.5), (4, 80.0, 7.0, 10.5), (8, 48.0, 7.0, 10.5)]
    {
        let mut scene = Scene::new().sampled(20).agent_starting(agent_starts);
        for turn in 0..8 * workers {
            let (end, pid) = (f64::from(turn + 1) * 3.0 / f64::from(workers), 100 + turn);
            let span = (end - 3.0).max(0.0)..end;
            let (first, worker) = (scene.connections.len(), Connection { pid, opener: Some(pid), ..HELD });
            scene = scene.steady(span.clone(), rate / f64::from(workers), worker);
            scene.connections[first..].iter_mut().for_each(|it| it.stay = end - it.born);
            scene.processes.push(Life { pid, name: "app", span });
        }
        scene.run(20.0).reports(Kind::Abandoned, deadline);
    }
}

#[test]
fn a_server_that_is_filled_one_by_one_is_a_leak_and_one_that_is_filled_at_once_a_note() {
    for censuses in [16, 20, 60] {
        for length in [0.6, 0.8, 1.0] {
            Scene::new()
                .sampled(censuses)
                .steady(0.0..length, 100.0 / length, HELD)
                .run(20.0)
                .reports(Kind::Abandoned, 3.0);
        }
    }
    let outcome = Scene::new().steady(0.0..0.4, 250.0, HELD).run(9.0);
    outcome.is_silent();
    assert_eq!(outcome.detector.notes()[0].summary, "100 unused connections to 10.0.0.1:443");
}

#[test]
fn a_fixed_pool_that_falls_idle_one_by_one_with_no_client_waiting_is_a_note() {
    let borrowed = |number, _: &mut _| Connection { used_until: f64::from(number) / 10.0, ..HELD };
    let outcome = Scene::new().sampled(20).opening(0.0..0.1, Times::Evenly(600.0), borrowed).run(9.0);
    outcome.is_silent();
    assert!(outcome.reasons().contains("does not grow"), "{}", outcome.reasons());
}

#[test]
fn a_leak_of_which_a_few_are_closed_at_any_age_is_found_as_fast() {
    let some = |number: u32, _: &mut _| {
        if number.is_multiple_of(30) {
            Connection { stay: f64::from(number % 7 + 2) / 3.0, ..HELD }
        } else {
            HELD
        }
    };
    let scene = Scene::new().roomy().sampled(20).opening(0.0..4.0, Times::Evenly(600.0), some);
    scene.run(4.0).reports(Kind::Abandoned, 2.0);
}

#[test]
fn one_release_of_old_connections_does_not_shield_a_leak_days_later() {
    let scene = Scene::new().sampled(16).burst(0.0, 20, Connection { stay: 4.0, ..HELD }).burst(1.0, 1, HELD);
    scene.steady(200.0..204.0, 30.0, HELD).run(204.0).reports(Kind::Abandoned, 202.5);
}

#[test]
fn a_note_claims_neither_a_flat_count_between_bursts_nor_use_of_new_connections() {
    let reloads = (0..3).fold(Scene::new(), |scene, reload| scene.burst(f64::from(reload) * 3.0, 10, HELD));
    let arrivals = Scene::new().steady(0.0..1.0, 100.0, Connection { peer: Peer::Client(0), ..HELD });
    for outcome in [reloads.run(8.5), arrivals.run(0.8)] {
        assert!(outcome.reasons().contains("too early"), "{}", outcome.reasons());
    }
}
