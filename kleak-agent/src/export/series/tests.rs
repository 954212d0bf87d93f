use std::net::Ipv4Addr;

use kleak_core::{
    observation::{Endpoint, Event, Events, Process, ProcessId},
    simulation::scene::HELD,
};

use super::*;

const WINDOW: Duration = Duration::from_mins(10);

fn key(pod: &str, host: u32) -> GroupKey {
    let owner = Arc::new(Owner { pod: pod.into(), process: "app".into(), ..Owner::default() });
    let destination = Destination::Address(Endpoint { ip: Ipv4Addr::from(host).into(), port: 80 });
    GroupKey { owner, direction: Direction::Outbound, destination }
}

/// Each of `keys` has opened one connection, and the owners of `live` have a process.
fn observation(minute: u64, keys: &[GroupKey], live: &[GroupKey]) -> Observation {
    let mut events = Events::default();
    events[Event::Opened] = 1;
    let group =
        |key: &GroupKey| Group { events: vec![(ProcessId::default(), events)], ..Group::new(key.clone()) };
    let process =
        Process { id: ProcessId::default(), descriptors: 3, descriptor_limit: 1024, ..Process::default() };
    Observation {
        at: Duration::from_mins(minute),
        groups: keys.iter().map(group).collect(),
        processes: (1..).zip(live).map(|(pid, key)| (pid, (key.owner.clone(), process))).collect(),
        ..Observation::default()
    }
}

fn total(series: &Series, wanted: impl Fn(&GroupKey) -> bool) -> u64 {
    series.rows().filter(|(key, _)| wanted(key)).flat_map(|(_, row)| row.cells).flatten().sum()
}

#[test]
fn a_wide_fan_out_keeps_its_first_ten_names_and_its_total() {
    let mut series = Series::new(WINDOW, WINDOW, 10_000);
    let mut keys: Vec<_> = (0..500).map(|host| key("a", host)).collect();
    series.update(&observation(0, &keys, &[]), &FxHashSet::default());
    keys.reverse();
    series.update(&observation(1, &keys, &[]), &FxHashSet::default());
    assert_eq!(series.rows().count(), 11);
    assert_eq!(total(&series, |row| *row == key("a", 9)), 2);
    assert_eq!((total(&series, |_| true), series.dropped), (1000, 0));
}

#[test]
fn addresses_that_share_a_series_add_up_their_sockets_and_keep_the_greatest_age() {
    // The sockets to the host numbered n are n and n / 2 seconds old.
    let group = |host: u32| Group {
        sockets: [1.0, 0.5].map(|share| HELD.socket(host, f64::from(host) * share, 0.0, 1000.0)).into(),
        ..Group::new(key("a", host))
    };
    let mut series = Series::new(WINDOW, WINDOW, 10_000);
    let observation = Observation { groups: (1..=13).map(group).collect(), ..Observation::default() };
    series.update(&observation, &FxHashSet::default());
    let (_, other) = series.rows().find(|(key, _)| key.destination == Destination::Other).unwrap();
    assert_eq!(other.cells.into_iter().flatten().collect::<Vec<_>>(), [6, 13]);
}

#[test]
fn past_the_cap_totals_stay_right_and_a_group_with_a_finding_keeps_its_name() {
    let mut series = Series::new(WINDOW, WINDOW, 100);
    let keys: Vec<_> = (0..900).map(|index| key(&format!("pod-{}", index / 3), index)).collect();
    series.update(&observation(0, &keys, &[]), &FxHashSet::default());
    assert_eq!(total(&series, |row| *row == keys[899]), 0);
    series.update(&observation(1, &keys, &[]), &[keys[899].clone()].into_iter().collect());
    assert_eq!(total(&series, |row| *row == keys[899]), 1);
    assert_eq!(total(&series, |_| true), 1800);
    assert!(series.rows().count() <= 100 && series.dropped >= 800);
}

#[test]
fn pods_of_many_process_names_leave_room_for_the_others() {
    let mut series = Series::new(WINDOW, WINDOW, 300);
    let renamed = |index: u32| {
        let owner = Arc::new(Owner {
            pod: format!("noisy-{}", index / 200),
            process: format!("job-{index}"),
            ..Owner::default()
        });
        GroupKey { owner, ..key("", 1) }
    };
    let keys: Vec<_> = (0..1000).map(renamed).chain([key("quiet", 1)]).collect();
    series.update(&observation(0, &keys, &[]), &FxHashSet::default());
    assert_eq!(total(&series, |row| *row == key("quiet", 1)), 1);
}

#[test]
fn a_quiet_series_stays_while_its_process_lives_and_goes_within_a_window_after() {
    let (mut series, keys) = (Series::new(WINDOW, WINDOW, 10_000), [key("stays", 1), key("goes", 1)]);
    series.update(&observation(0, &keys, &keys), &FxHashSet::default());
    series.update(&observation(4, &[], &keys[..1]), &FxHashSet::default());
    assert_eq!(series.rows().count(), 2);
    for minute in [9, 10_000] {
        series.update(&observation(minute, &[], &keys[..1]), &FxHashSet::default());
        assert_eq!(series.rows().map(|(key, _)| key).collect::<Vec<_>>(), [&keys[0]]);
    }
}

#[test]
fn names_that_have_long_been_unused_go_to_new_addresses() {
    let mut series = Series::new(WINDOW, WINDOW, 10_000);
    let (old, new): (Vec<_>, _) = ((0..10).map(|host| key("a", host)).collect(), [key("a", 99)]);
    series.update(&observation(0, &old, &new), &FxHashSet::default());
    series.update(&observation(61, &new, &new), &FxHashSet::default());
    assert_eq!(total(&series, |row| *row == new[0]), 1);
}
