//! The rule on simulated history.

mod scene;
mod streams;

use scene::{FOR_EVER, Lives, Moment, Outcome, STEP, play};

use crate::{
    code::{Reason, Unsupported},
    findings::ClearReason,
    observation::goroutines::Group,
    simulation::scene::{HELD, SERVED, WORKING},
};

const SEEDS: std::ops::Range<u64> = 0..20;
const LISTENER: &str = "k8s.io/cache.(*listener).run";

fn leak(seed: u64, per_window: f32, until: f32) -> Lives {
    Lives::arriving(seed, per_window, 0.0..until, |_| FOR_EVER)
}

fn waiting(windows: u32, lives: &Lives, wait_reason: &str) -> Outcome {
    play(windows, |now| lives.group(now, LISTENER, wait_reason).into())
}

fn exponential(mean: f32) -> impl Fn(f32) -> f32 {
    move |random| -mean * (1.0 - random).ln()
}

/// A server with a reader and a writer for each of these connections.
fn server(connections: &Lives, now: f32) -> Moment {
    let groups =
        vec![connections.group(now, "main.read", "IO wait"), connections.group(now, "main.write", "select")];
    Moment { groups, connections: vec![connections.sockets(now, SERVED)], ..Moment::default() }
}

#[test]
fn thirty_a_window_at_random_are_reported_within_three_and_stay_reported() {
    for seed in SEEDS {
        let outcome = waiting(6, &leak(seed, 30.0, 6.0), "chan receive");
        assert!(outcome.opened_once() <= 3.0, "seed {seed}: {}", outcome.opened_once());
        assert!(outcome.cleared.is_empty());
    }
}

#[test]
fn the_finding_names_the_function_its_caller_and_its_creator() {
    let lives = Lives((0..180).map(|index| (index as f32 / 60.0 + 0.001, FOR_EVER)).collect());
    let finding = waiting(3, &lives, "select").detector.findings().remove(0);
    assert_eq!(
        finding.summary.split_once(", growing by ").unwrap().0,
        "180 goroutines in select at cache.(*listener).run (a.go:9) under shop.serve, \
         started by wait.(*Group).Start"
    );
    assert_eq!((&*finding.direction, &*finding.destination, &finding.pids[..]), ("", "", &[7][..]));
    let group = &finding.evidence.json()["groups"][0];
    assert!((group["growth_per_minute"].as_f64().unwrap() - 6.0).abs() < 0.6);
    assert_eq!(group["blocked_in"], LISTENER);
    assert_eq!(group["created_by"], "k8s.io/wait.(*Group).Start");
    assert_eq!((&group["wait_reason"], &group["count"]), (&"select".into(), &180.into()));
}

#[test]
fn batches_in_two_groups_give_one_finding_that_leaves_the_pool_out() {
    let batches = (0..20).map(|batch| Lives::all_at_once(61, 1.01 + batch as f32 / 4.0, FOR_EVER));
    let (handlers, pool) =
        (batches.fold(Lives::default(), Lives::and), Lives::all_at_once(5000, 0.0, FOR_EVER));
    let outcome = play(4, |now| {
        let groups = [(&handlers, "a.run"), (&handlers, "a.pop"), (&pool, "a.worker")];
        Moment {
            groups: groups.map(|(lives, name)| lives.group(now, name, "select")).into(),
            ..Moment::default()
        }
    });
    assert!(outcome.opened_once() <= 3.0);
    let summary = &outcome.opened[0].1.summary;
    assert!(
        summary.contains("a.run") && summary.contains("a.pop") && !summary.contains("a.worker"),
        "{summary}"
    );
}

#[test]
fn a_leak_is_found_among_ten_times_as_many_that_end_soon() {
    for seed in SEEDS {
        let lives =
            leak(seed, 100.0, 4.0).and(Lives::arriving(seed + 99, 900.0, 0.0..4.0, |random| random / 20.0));
        assert!(waiting(4, &lives, "select").opened_once() <= 2.0, "seed {seed}");
    }
}

#[test]
fn one_an_hour_is_reported_within_36_hours_although_all_wake_now_and_then() {
    let lives = Lives((0..40).map(|hour| (hour as f32 * 6.0 + 1.0, FOR_EVER)).collect());
    let outcome = play(216, |now| {
        lives.group(now, LISTENER, if now % 7.0 < STEP { "running" } else { "select" }).into()
    });
    outcome.opened_once();
    assert!(outcome.cleared.is_empty());
}

#[test]
fn a_crowd_of_senders_that_has_levelled_off_is_reported_after_half_a_window() {
    let lives = Lives::arriving(1, 600.0, -1.0..6.0, |_| 1.0);
    let outcome = waiting(8, &lives, "chan send");
    assert!((0.5..0.6).contains(&outcome.opened_once()));
    assert!((6.4..7.4).contains(&outcome.cleared[0].0), "{}", outcome.cleared[0].0);
}

#[test]
fn a_fast_leak_of_senders_is_reported_as_a_crowd_with_its_rate() {
    let outcome = waiting(1, &leak(1, 5000.0, 1.0), "chan send");
    assert!(outcome.opened_once() < 0.7);
    assert!(outcome.opened[0].1.summary.contains("growing by 8"), "{}", outcome.opened[0].1.summary);
}

#[test]
fn senders_are_no_crowd_if_few_or_brief_or_taking_turns() {
    let many = Lives::all_at_once(2000, 0.0, FOR_EVER);
    assert!(waiting(3, &Lives::all_at_once(450, 0.0, FOR_EVER), "chan send").opened.is_empty());
    assert!(waiting(3, &Lives::all_at_once(2000, 1.0, 1.4), "chan send").opened.is_empty());
    assert!(waiting(3, &many, "chan receive").opened.is_empty());
    assert!(
        play(3, |now| Group { resumed: 1800, ..many.group(now, "a.b", "chan send") }.into())
            .opened
            .is_empty()
    );
}

#[test]
fn one_look_reports_only_a_crowd_in_which_nobody_moved() {
    let look = |resumed| {
        let group = Group { resumed, ..Lives::all_at_once(900, 0.0, 1.0).group(0.0, "a.b", "chan send") };
        play(0, |_| Moment { is_only_look: true, ..group.clone().into() }).opened
    };
    assert!(look(0)[0].1.summary.contains("one look cannot rule out"));
    assert!(look(1).is_empty());
}

#[test]
fn pools_warm_ups_steps_and_sawtooths_are_healthy() {
    let warm_up = (0..9).map(|step| Lives::all_at_once(1 << step, 0.1 + step as f32 / 27.0, FOR_EVER));
    let sawtooth = leak(1, 400.0, 12.0).0.into_iter().map(|(begin, _)| (begin, (begin * 2.0).ceil() / 2.0));
    for lives in [
        Lives::all_at_once(5000, 0.5, FOR_EVER),
        warm_up.fold(Lives::default(), Lives::and),
        Lives::all_at_once(20, 0.0, FOR_EVER).and(Lives::all_at_once(380, 3.0, FOR_EVER)),
        Lives(sawtooth.collect()),
    ] {
        assert_eq!(waiting(12, &lives, "select").opened, []);
    }
}

#[test]
fn a_server_that_fills_up_is_healthy_whatever_the_stays() {
    for seed in 0..2 {
        let morning = |stay: &dyn Fn(f32) -> f32| {
            let waves =
                (0..4).map(|wave| Lives::arriving(seed * 4 + wave, 40.0, wave as f32 * 3.0..12.0, stay));
            waves.fold(Lives::default(), Lives::and)
        };
        for connections in [morning(&exponential(2.0)), morning(&|_| 2.0), morning(&|_| FOR_EVER)] {
            assert_eq!(play(12, |now| server(&connections, now)).opened, [], "seed {seed}");
        }
    }
}

#[test]
fn sessions_that_fill_up_without_tcp_are_healthy_because_old_ones_end() {
    for seed in SEEDS {
        let sessions = Lives::arriving(seed, 200.0, 0.0..8.0, exponential(2.0));
        assert_eq!(waiting(8, &sessions, "select").opened, [], "seed {seed}");
    }
}

#[test]
fn a_filling_server_delays_a_leak_but_not_one_of_stuck_senders() {
    let (connections, leaked) = (Lives::arriving(1, 300.0, 0.0..5.0, |_| FOR_EVER), leak(2, 40.0, 5.0));
    for (wait_reason, deadline) in [("select", 4.0), ("chan send", 2.5)] {
        let outcome = play(5, |now| {
            let mut moment = server(&connections, now);
            moment.groups.push(leaked.group(now, LISTENER, wait_reason));
            moment
        });
        assert!(outcome.opened_once() <= deadline, "{wait_reason}");
        assert_eq!(outcome.detector.findings()[0].evidence.json()["groups"].as_array().unwrap().len(), 1);
    }
}

#[test]
fn goroutines_that_rest_in_a_send_are_a_leak_even_with_a_connection_each() {
    let clients = leak(1, 60.0, 3.0);
    let outcome = play(3, |now| Moment {
        connections: vec![clients.sockets(now, SERVED)],
        ..clients.group(now, LISTENER, "chan send").into()
    });
    assert!(outcome.opened_once() <= 2.5);
}

#[test]
fn readers_follow_the_connections_even_if_only_a_few_clients_have_one() {
    let (clients, upgraded) = (leak(1, 300.0, 4.0), leak(2, 40.0, 4.0));
    let outcome = play(4, |now| Moment {
        connections: vec![clients.sockets(now, SERVED)],
        ..upgraded.group(now, "main.readWebsocket", "IO wait").into()
    });
    assert_eq!(outcome.opened, []);
}

#[test]
fn connections_that_a_process_leaks_to_itself_excuse_nothing() {
    let lives = leak(1, 100.0, 3.0);
    let both_ends = |now| vec![lives.sockets(now, SERVED), lives.sockets(now, HELD)];
    let outcome =
        play(3, |now| Moment { connections: both_ends(now), talks_to_itself: true, ..server(&lives, now) });
    assert!(outcome.opened_once() <= 2.5);
}

#[test]
fn goroutines_that_follow_outbound_connections_in_use_are_a_note() {
    let targets = leak(1, 40.0, 6.0);
    let loops = (0..3).fold(Lives::default(), |loops, _| loops.and(targets.clone()));
    let outcome = play(6, |now| Moment {
        connections: vec![targets.sockets(now, WORKING)],
        ..loops.group(now, "scrape.run", "select").into()
    });
    assert_eq!(outcome.opened, []);
    assert!(
        outcome
            .detector
            .notes()
            .iter()
            .any(|note| note.reason.contains("connections that the process serves"))
    );
}

#[test]
fn senders_that_are_not_followed_are_counted_as_a_loss_and_are_no_crowd() {
    let workers = Lives::all_at_once(600, 0.0, FOR_EVER);
    let outcome = play(3, |now| Group { ages: Vec::new(), ..workers.group(now, "a.b", "chan send") }.into());
    assert_eq!(outcome.opened, []);
    assert_eq!(outcome.detector.dropped()[2], ("goroutines_unfollowed", 600 * 181));
}

#[test]
fn a_leak_is_found_once_it_has_outlived_the_healthy_goroutines_of_its_group() {
    let lives = leak(1, 40.0, 6.0).and(Lives::arriving(2, 100.0, 0.0..6.0, |random| random * 1.5));
    assert!(waiting(6, &lives, "select").opened_once() <= 3.5);
}

#[test]
fn the_finding_clears_once_the_goroutines_end() {
    let lives = Lives(leak(1, 100.0, 4.0).0.into_iter().map(|(begin, _)| (begin, 4.0)).collect());
    let outcome = waiting(6, &lives, "select");
    outcome.opened_once();
    assert!((4.0..5.0).contains(&outcome.cleared[0].0));
    assert_eq!(outcome.cleared[0].1.cleared.as_ref().unwrap().reason, ClearReason::Recovered);
}

#[test]
fn the_finding_stays_open_after_the_growth_has_stopped() {
    let blips = (0..60).map(|blip| (blip as f32 * 1.3, blip as f32 * 1.3 + 0.2));
    let outcome = waiting(70, &leak(1, 30.0, 30.0).and(Lives(blips.collect())), "select");
    outcome.opened_once();
    assert!(outcome.detector.findings()[0].summary.ends_with("not growing at present"));
}

#[test]
fn the_finding_outlasts_failed_readings_and_ends_with_its_process() {
    let lives = leak(1, 100.0, 6.0);
    let outcome = play(6, |now| Moment {
        unsupported: (3.0..4.0)
            .contains(&now)
            .then(|| Unsupported { reason: Reason::Memory, detail: String::new() }),
        has_exited: now >= 5.0,
        ..lives.group(now, LISTENER, "select").into()
    });
    outcome.opened_once();
    let (when, finding) = &outcome.cleared[0];
    assert!((5.0..5.1).contains(when));
    assert_eq!(finding.cleared.as_ref().unwrap().reason, ClearReason::ProcessExited);
    assert_eq!(finding.evidence.json()["groups"][0]["blocked_in"], LISTENER);
    assert!(outcome.detector.go_processes(None).is_empty());
}

#[test]
fn thousands_of_lone_goroutines_leave_room_for_a_leak() {
    let (lives, lone) =
        (Lives::arriving(1, 200.0, 0.1..3.0, |_| FOR_EVER), Lives::all_at_once(1, 0.0, FOR_EVER));
    let crowd: Vec<_> = (0..4200).map(|index| lone.group(0.0, &format!("a.f{index}"), "select")).collect();
    let outcome = play(2, |now| Moment {
        groups: [&crowd[..], &[lives.group(now, LISTENER, "select")]].concat(),
        ..Moment::default()
    });
    outcome.opened_once();
    assert_eq!(outcome.detector.kinds.goroutines.history.iter().next().unwrap().1.groups.len(), 4096);
}

#[test]
fn a_process_that_can_no_longer_be_read_gets_no_finding_and_loses_the_one_it_had() {
    let unreadable_from = |from: f32| {
        play(5, |now| Moment {
            unsupported: (now > from).then(|| Unsupported { reason: Reason::Memory, detail: String::new() }),
            ..Lives::all_at_once(900, 0.0, FOR_EVER).group(now, LISTENER, "chan send").into()
        })
    };
    assert!(unreadable_from(0.1).opened.is_empty());
    let outcome = unreadable_from(1.0);
    outcome.opened_once();
    assert!((3.0..3.5).contains(&outcome.cleared[0].0));
    assert_eq!(outcome.cleared[0].1.cleared.as_ref().unwrap().reason, ClearReason::Unobserved);
}

#[test]
fn the_finding_stays_open_while_a_stalled_peer_keeps_its_goroutines_in_another_frame() {
    let lives = leak(1, 60.0, 9.0);
    let outcome = play(9, |now| {
        let (function, wait_reason) =
            if (3.0..5.0).contains(&now) { ("a.poll", "IO wait") } else { (LISTENER, "select") };
        lives.group(now, function, wait_reason).into()
    });
    outcome.opened_once();
    assert_eq!(outcome.cleared, []);
}
