//! The rules on a node that keeps only a sample of its sockets.

use crate::{
    findings::{ClearReason, Detector, FindingKind as Kind},
    kinds::symptoms::tally::Tally,
    observation::{
        Group, Observation,
        SocketState::CloseWait,
        sample::{Sampler, Size as SampleSize},
    },
    simulation::{
        outcome::{Outcome, is_near},
        scene::{Connection, HELD, PINGED, SESSION, Scene, WORKING},
    },
};

/// The observation that the agent would have made with this sampler.
pub fn sample_of(whole: &Observation, sampler: &mut Sampler) -> Observation {
    let mut groups: Vec<_> =
        whole.groups.iter().map(|it| Group { sockets: Vec::new(), ..it.clone() }).collect();
    for (index, group) in whole.groups.iter().enumerate() {
        group.sockets.iter().for_each(|socket| sampler.add(&mut groups, index, *socket));
    }
    let unfollowed = sampler.finish(&mut groups);
    Observation {
        groups,
        unfollowed,
        processes: whole.processes.clone(),
        holdings: whole.holdings.clone(),
        threads: whole.threads.clone(),
        tracing: whole.tracing.clone(),
        goroutines: whole.goroutines.clone(),
        ..*whole
    }
}

/// As on a node that is so full that each class gets its least, or half of that.
fn each_size(scene: impl Fn(Scene) -> Scene, end: f64, judge: impl Fn(&Outcome)) {
    for per_class in [SampleSize::NODE.per_class, SampleSize::NODE.per_class / 2] {
        let scene = scene(Scene::new().roomy().sampled(10));
        let size = SampleSize { usual: 8, per_class, ..SampleSize::NODE };
        let mut sampler = Sampler::new(size, scene.settings.stale_after);
        let mut outcome = Outcome::new(Detector::new(scene.settings.clone()));
        for (now, whole) in scene.censuses(end) {
            let seen = sample_of(&whole, &mut sampler);
            for (sample, group) in seen.groups.iter().zip(&whole.groups) {
                let [estimate, truth] =
                    [sample, group].map(|it| Tally::of(&it.sockets, &outcome.detector.clock));
                assert_eq!((estimate.sockets, estimate.stale), (truth.sockets, truth.stale));
                assert!(sample.sockets.len() <= 6 * per_class as usize);
            }
            outcome.evaluate(now, &seen);
        }
        judge(&outcome);
    }
}

#[test]
fn a_leak_is_found_as_early_with_its_size_and_rate_and_lasts_after_it_has_stopped() {
    for leaked in [HELD, PINGED] {
        each_size(
            |scene| scene.steady(0.0..9.0, 400.0, leaked),
            8.0,
            |outcome| {
                let finding = outcome.reports(Kind::Abandoned, 2.5);
                assert!(is_near(&finding, "unused", 3000.0, 0.1), "{finding:?}");
                assert!(is_near(&finding, "growth_per_hour", 2400.0, 0.05), "{finding:?}");
            },
        );
    }
    each_size(
        |scene| scene.steady(0.0..4.0, 400.0, HELD),
        20.0,
        |outcome| drop(outcome.reports(Kind::Abandoned, 2.5)),
    );
}

#[test]
fn a_leak_that_is_released_has_recovered() {
    let released = |scene: Scene| {
        let mut scene = scene.steady(0.0..4.0, 400.0, HELD);
        scene.connections.iter_mut().for_each(|it| it.stay = 6.0 - it.born);
        scene
    };
    each_size(released, 9.0, |outcome| {
        assert_eq!(outcome.clears(Kind::Abandoned, 6.0..8.0), ClearReason::Recovered);
    });
}

#[test]
fn a_small_leak_is_found_within_a_huge_busy_group() {
    let ended = Connection { states: &[(0.05, CloseWait)], ..HELD };
    let scene = |scene: Scene| scene.steady(-1.0..-0.5, 6000.0, WORKING).steady(0.0..5.0, 40.0, ended);
    each_size(scene, 5.0, |outcome| drop(outcome.reports(Kind::CloseWait, 3.0)));
}

#[test]
fn a_proxys_morning_a_growing_pool_and_connections_that_leave_late_are_healthy() {
    let proxy = |scene: Scene| scene.steady(0.0..12.0, 200.0, SESSION).steady(0.001..12.0, 200.0, PINGED);
    each_size(proxy, 12.0, Outcome::is_silent);
    each_size(|scene| scene.steady(0.0..8.0, 300.0, WORKING), 8.0, Outcome::is_silent);
    each_size(
        |scene| scene.steady(0.0..12.0, 600.0, Connection { stay: 1.5, ..HELD }),
        12.0,
        Outcome::is_silent,
    );
}

#[test]
fn a_proxy_that_forgets_its_outbound_connections_is_found() {
    let scene = |scene: Scene| {
        let sessions = scene.steady(0.0..6.0, 200.0, SESSION).steady(0.001..6.0, 200.0, PINGED);
        sessions.steady(0.01..6.0, 300.0, Connection { stay: 0.1, ..SESSION }).steady(
            0.011..6.0,
            300.0,
            PINGED,
        )
    };
    each_size(scene, 6.0, |outcome| drop(outcome.reports(Kind::Abandoned, 3.0)));
}

#[test]
fn one_stalled_socket_among_thousands_is_found_and_fifteen_unread_responses_are_not() {
    let pool = |scene: Scene| scene.steady(-1.0..-0.5, 4000.0, HELD);
    let stalled = |scene| pool(scene).steady(0.0..1.0, 1.0, Connection { unanswered_from: 0.1, ..HELD });
    each_size(stalled, 3.0, |outcome| {
        assert!(is_near(&outcome.reports(Kind::Stalled, 2.0), "sockets", 1.0, 0.0));
    });
    // The inode decides who is in the sample, so this tries several.
    for start in 0..12 {
        let born = -0.99 + f64::from(start) / 25.0;
        let unread =
            |scene| pool(scene).steady(born..born + 0.02, 750.0, Connection { unread: 5000, ..HELD });
        each_size(unread, 1.0, Outcome::is_silent);
    }
}
