//! Processes at their descriptor limit, which need no trend.

use super::descriptors::{Holder, holder, run};
use crate::{
    findings::{ClearReason, FindingKind::Exhausted},
    observation::DescriptorType::Udp,
};

/// With so many descriptors in all, of 256.
fn filled(pid: u32, start: f64, descriptors: f64) -> Holder {
    holder(pid, start).with(Udp, descriptors.min(256.0) - 3.0, Some("10.0.0.9:53")).limited_to(256)
}

#[test]
fn the_first_look_at_a_full_process_says_what_fills_it() {
    let finding = run(0, |_| vec![filled(1, -9.0, 256.0)]).reports(Exhausted, 0.0);
    assert_eq!(finding.summary, "256 of 256 descriptors in use: 253 UDP sockets (10.0.0.9:53)");
    assert_eq!(finding.evidence.json()["types"], serde_json::json!({"udp": 253, "file": 3}));
    assert_eq!(finding.exhaustion_seconds, Some(0.0));
}

#[test]
fn a_process_that_hovers_near_its_limit_has_one_finding_and_no_countdown_until_it_recovers() {
    let descriptors = |now: f64| if now < 4.0 { 225.0 + 15.0 * (now * 20.0).sin() } else { 100.0 };
    assert_eq!(
        run(3, |now| vec![filled(1, -9.0, descriptors(now))]).reports(Exhausted, 0.1).exhaustion_seconds,
        None
    );
    assert_eq!(
        run(6, |now| vec![filled(1, -9.0, descriptors(now))]).clears(Exhausted, 4.0..4.5),
        ClearReason::Recovered
    );
}

/// Each life is too short for its growth to show.
#[test]
fn a_crash_loop_is_one_finding_that_outlives_its_last_process() {
    let lives = |now: f64| {
        let life = (1..=3)
            .map(|pid| (pid, f64::from(pid - 1) * 1.3))
            .find(|(_, start)| (0.0..0.5).contains(&(now - start)));
        Vec::from_iter(life.map(|(pid, start)| filled(pid, start, 3.0 + (now - start) * 512.0)))
    };
    let finding = run(4, lives).reports(Exhausted, 0.5);
    assert!(
        finding.summary.ends_with("3 processes so far ended there")
            && finding.exhaustion_seconds == Some(0.0),
        "{finding:?}"
    );
    assert_eq!(run(8, lives).clears(Exhausted, 4.1..6.0), ClearReason::ProcessExited);
}

#[test]
fn a_job_that_rests_near_its_limit_and_then_ends_has_not_died_of_it() {
    let outcome = run(4, |now| Vec::from_iter((now < 2.0).then(|| filled(1, -1.0, 235.0))));
    assert_eq!(outcome.clears(Exhausted, 2.0..2.1), ClearReason::ProcessExited);
}

#[test]
fn a_sandbox_that_forbids_new_descriptors_is_not_exhausted() {
    for limit in [0, 1, 12] {
        run(1, |_| vec![holder(1, -9.0).with(Udp, 9.0, None).limited_to(limit)]).is_silent();
    }
}

#[test]
fn only_a_process_that_fills_up_asks_for_an_early_look() {
    let crisis = |rate: f64| run(1, |now| vec![filled(1, -9.0, 100.0 + rate * now)]).detector.next_crisis();
    // From 160, it takes 83 more to be midway between near and full.
    assert!(crisis(60.0).is_some_and(|left| left.as_secs().abs_diff(832) < 5), "{:?}", crisis(60.0));
    assert_eq!((crisis(0.0), crisis(-30.0)), (None, None));
}
