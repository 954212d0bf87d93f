//! More groups and findings than there is room for.

use std::time::Duration;

use fastrand::Rng;

use crate::{
    findings::{Detector, FindingKind},
    growth::Series,
    kinds::symptoms::track::Track,
    observation::{AcceptQueue, Event, Events, Group, Observation, ProcessId, Socket},
    simulation::scene::{Connection, HELD, PID, Peer, SERVED, owner, settings},
};

const WINDOW: Duration = Duration::from_mins(10);
const CENSUSES: u32 = 16;

/// A group of `pod` with a socket for each birth time.
fn group(pod: &str, like: Connection, now: f64, births: impl Iterator<Item = f64>) -> Group {
    let socket =
        |(inode, born)| Connection { born, ..like }.socket(inode, now, 0.0, WINDOW.as_secs_f64() * 1000.0);
    Group {
        sockets: (0..).zip(births).map(socket).collect(),
        ..Group::new(like.peer.key(&owner(pod, "app")))
    }
}

fn run(windows: u32, mut groups: impl FnMut(f64) -> Vec<Group>) -> Detector {
    let mut detector = Detector::new(settings(WINDOW));
    for census in 0..=windows * CENSUSES {
        let groups = groups(f64::from(census) / f64::from(CENSUSES));
        let observation = Observation { at: WINDOW * census / CENSUSES, groups, ..Observation::default() };
        detector.evaluate(&observation);
    }
    detector
}

fn to(address: u32) -> Connection {
    Connection { peer: Peer::Address(address), ..HELD }
}

fn leak(pod: &str, now: f64) -> Group {
    group(pod, to(99_999), now, (8..).map(|number| f64::from(number) / 30.0).take_while(|born| *born <= now))
}

#[test]
fn noisy_pods_hide_neither_another_pods_leak_nor_their_own() {
    let detector = run(3, |now| {
        let pods = [("noisy-0", 6000), ("noisy-1", 1200), ("noisy-2", 1200)];
        let noise = pods.into_iter().flat_map(|(pod, destinations)| {
            (0..destinations).map(move |address| group(pod, to(address), now, [now].into_iter()))
        });
        noise
            .chain([leak("quiet", now), leak("noisy-0", now)])
            .filter(|group| !group.sockets.is_empty())
            .collect()
    });
    let mut found: Vec<_> =
        detector.findings().into_iter().map(|finding| (finding.owner.pod, finding.kind)).collect();
    found.sort();
    assert_eq!(found, ["noisy-0", "quiet"].map(|pod| (pod.to_owned(), FindingKind::Abandoned)));
    assert_eq!(detector.kinds.symptoms.iter().count(), 2200);
    assert_eq!(detector.dropped()[0], ("history", 0));
}

#[test]
fn groups_large_enough_to_be_judged_are_counted_when_they_get_no_history() {
    let pool = |address| group("noisy", to(address), 0.0, [0.0; 12].into_iter());
    let detector = run(0, |_| (0..1200).map(pool).collect());
    // Their sum has a history too, as has that of their port.
    assert_eq!(detector.dropped()[0], ("history", 202));
}

#[test]
fn a_stalled_connection_and_a_full_queue_get_a_history_in_a_pod_whose_larger_groups_fill_the_room() {
    let detector = run(2, |now| {
        let pool = |address| group("noisy", to(address), now, [0.0; 3].into_iter());
        let stalled = group("noisy", Connection { unanswered_from: 1.0, ..to(9999) }, now, [0.0].into_iter());
        let queue = AcceptQueue { length: 129, backlog: 128, full: now >= 1.0, waiting_ms: 0 };
        let listener = Group { listener: Some((PID, queue)), ..group("noisy", SERVED, now, [].into_iter()) };
        (0..1100).map(pool).chain([stalled, listener]).collect()
    });
    let kinds: Vec<_> = detector.findings().iter().map(|it| it.kind).collect();
    assert_eq!(kinds, [FindingKind::AcceptQueue, FindingKind::Stalled]);
}

#[test]
fn the_history_of_a_restless_group_leaves_room_for_all_groups_in_eight_mebibytes() {
    let mut rng = Rng::with_seed(1);
    let mut births: Vec<f64> = Vec::new();
    let detector = run(500, |now| {
        births.retain(|_| rng.f64() > 0.05);
        births.extend((0..rng.u32(0..4)).map(|_| now));
        let mut events = Events::default();
        events[Event::Opened] = rng.u64(0..100);
        vec![Group {
            events: vec![(ProcessId::default(), events)],
            ..group("busy", HELD, now, births.iter().copied())
        }]
    });
    let total: usize = detector.kinds.symptoms.iter().map(|(_, track)| bytes(track)).sum();
    assert!(total * 2200 <= 8 << 20, "{total} bytes for one group");
}

#[test]
fn findings_past_the_bound_are_counted_and_keep_no_other_pods_out() {
    let detector = run(1, |now| {
        let stalled = |pod, address| {
            group(pod, Connection { unanswered_from: 0.0, ..to(address) }, now, [0.0].into_iter())
        };
        (0..500).map(|address| stalled("noisy", address)).chain([stalled("quiet", 0)]).collect()
    });
    let of = |pod| detector.findings().iter().filter(|finding| finding.owner.pod == pod).count();
    assert_eq!((of("noisy"), of("quiet")), (16, 1));
    assert!(matches!(detector.dropped(), [_, ("findings", 484..), _]), "{:?}", detector.dropped());
}

#[test]
fn pods_that_come_and_go_leave_only_the_last_two_hundred_findings() {
    let detector = run(30, |now| {
        let stalled = Connection { unanswered_from: 0.0, ..HELD };
        (now < 28.0)
            .then(|| group(&format!("job-{now}"), stalled, now, [now - 1.0].into_iter()))
            .into_iter()
            .collect()
    });
    assert_eq!(
        (detector.all().len(), detector.findings().len(), detector.kinds.symptoms.iter().count()),
        (200, 0, 0)
    );
    assert_eq!(detector.all()[0].owner.pod, "job-27.9375");
}

/// The memory of one track.
fn bytes(track: &Track) -> usize {
    let series = [
        &track.count,
        &track.closed_first,
        &track.connecting,
        &track.queue_full,
        &track.opened,
        &track.resets,
    ];
    size_of::<Track>()
        + track.pids.capacity() * size_of::<u32>()
        + track.samples.capacity() * size_of::<Socket>()
        + track.broken_pipes.capacity() * size_of::<(ProcessId, Series)>()
        + track
            .broken_pipes
            .iter()
            .map(|(_, rate)| rate)
            .chain(series)
            .chain(&track.resets_by_cause)
            .map(Series::heap_bytes)
            .sum::<usize>()
}

#[test]
fn a_pod_whose_findings_keep_clearing_leaves_another_pods_in_the_list() {
    let detector = run(20, |now| {
        let stalled = |pod, address| {
            group(pod, Connection { unanswered_from: 0.0, ..to(address) }, now, [now - 1.0].into_iter())
        };
        let first = u32::try_from(Duration::from_secs_f64(now).as_secs()).unwrap() * 16;
        let noisy = (first..first + 16).filter(|_| now % 1.0 < 0.1).map(|address| stalled("noisy", address));
        noisy.chain((now < 0.1).then(|| stalled("quiet", 0))).collect()
    });
    let cleared: Vec<_> = detector.all().into_iter().filter(|finding| finding.cleared.is_some()).collect();
    assert_eq!((cleared.len(), cleared[199].owner.pod.as_str()), (200, "quiet"));
}
