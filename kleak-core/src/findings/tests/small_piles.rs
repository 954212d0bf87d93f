//! Piles that are reported while they are small or young: stuck workers, replicas that add up, and fast ramps.

use super::descriptors::{holder, run};
use crate::{
    findings::FindingKind as Kind,
    observation::{DescriptorType, SocketState},
    simulation::{
        scene::{Connection, DESCRIPTOR_LIMIT, HELD, SERVED, Scene, WORKING},
        traffic::{Times, replicas, together},
    },
};

const GIVEN_UP: Connection = Connection { waits: true, states: &[(0.5, SocketState::CloseWait)], ..SERVED };

#[test]
fn a_dozen_handlers_that_block_one_by_one_are_a_leak() {
    Scene::new().steady(0.0..4.0, 3.0, GIVEN_UP).run(12.0).reports(Kind::CloseWait, 4.5);
}

#[test]
fn handlers_that_finish_late_and_clients_that_leave_at_once_are_healthy() {
    Scene::new().steady(0.0..12.0, 10.0, Connection { stay: 1.8, ..GIVEN_UP }).run(12.0).is_silent();
    let leaving = |number, _: &mut _| Connection {
        states: vec![(4.0 - f64::from(number) / 5.0, SocketState::CloseWait)].leak(),
        ..SERVED
    };
    Scene::new().opening(0.0..4.0, Times::Evenly(5.0), leaving).run(12.0).is_silent();
}

#[test]
fn replicas_that_each_leak_too_little_to_count_add_up_but_unrelated_pods_do_not() {
    let pods = || replicas(6, |number| Scene::new().steady(number / 12.0..9.0, 2.0, HELD));
    let outcome = together(pods(), 9.0);
    assert_eq!(outcome.kinds(), [Kind::Abandoned; 6], "{}", outcome.story());
    assert!(outcome.changes.iter().all(|(at, _)| *at < 5.0), "{}", outcome.story());
    assert_eq!(outcome.detector.stranded.iter().map(|(_, count)| *count).collect::<Vec<_>>(), [17; 6]);
    let unrelated = (0..).zip(pods()).map(|(number, (_, scene))| (format!("app{number}"), scene));
    together(unrelated.collect(), 9.0).is_silent();
}

#[test]
fn a_workload_that_scales_out_is_healthy_although_each_new_pod_strands_a_few() {
    let pod = |number: f64| {
        Scene::new().burst(number / 2.0, 5, WORKING).steady(number / 2.0..number / 2.0 + 1.2, 4.0, HELD)
    };
    together(replicas(20, pod), 14.0).is_silent();
}

#[test]
fn a_fast_ramp_has_a_leak_and_a_forecast_well_before_the_limit_and_a_warm_up_has_none() {
    let limit = f64::from(DESCRIPTOR_LIMIT);
    for length in [1.2, 1.7] {
        let (rate, deadline) = (limit / length, length * 0.65);
        let sockets =
            Scene::new().steady(0.0..length, rate, HELD).run(deadline).reports(Kind::Abandoned, deadline);
        assert!(
            sockets
                .exhaustion_seconds
                .is_some_and(|left| (left / 600.0 / (length - deadline) - 1.0).abs() < 0.2),
            "{sockets:?}"
        );
        let files = |now: f64| {
            vec![
                holder(1, -9.0)
                    .with(DescriptorType::Udp, rate * now.min(deadline), Some("x"))
                    .limited_to(1024),
            ]
        };
        run(2, files).reports(Kind::Descriptors, deadline);
    }
    Scene::new().steady(0.0..0.33, 0.6 * limit / 0.33, HELD).run(9.0).is_silent();
    Scene::new().steady(0.0..1.5, 0.8 * limit / 1.5, WORKING).run(9.0).is_silent();
}

#[test]
fn a_fast_ramp_is_no_leak_yet_while_most_of_it_is_in_use() {
    let rate = 0.8 * f64::from(DESCRIPTOR_LIMIT) / 1.4;
    Scene::new()
        .steady(0.0..1.4, rate * 0.7, WORKING)
        .steady(0.0..1.4, rate * 0.3, HELD)
        .run(1.4)
        .is_silent();
}
