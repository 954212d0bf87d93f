//! The tracker, on simulated runs of a few seconds. Times are in seconds.

use std::time::Duration;

use crate::{
    check::Tracker,
    observation::{
        Destination, Direction, Event, Events, Group, GroupKey, Observation, Process, ProcessId, SocketState,
    },
    simulation::scene::{Connection, HELD, PID, Peer, WORKING, owner, settings},
};

/// A process with these connections that lives until `end`. The kernel counts `closed_by_end` of them at `closed_at`.
struct Run {
    name: &'static str,
    /// From when it has called `exec`, and is `env`.
    exec_at: f64,
    connections: Vec<Connection>,
    closed_by_end: u64,
    closed_at: f64,
    end: f64,
    /// From when the kernel sees that it is shutting down.
    ending_from: f64,
}

/// Connections that are opened `gap` apart and held until second 3, by a process that exits then.
fn opens(name: &'static str, count: u32, gap: f64, like: Connection) -> Run {
    let connection =
        |number| Connection { born: f64::from(number) * gap, stay: 3.0 - f64::from(number) * gap, ..like };
    Run {
        name,
        exec_at: f64::INFINITY,
        connections: (0..count).map(connection).collect(),
        closed_by_end: count.into(),
        closed_at: 3.0,
        end: 3.0,
        ending_from: f64::INFINITY,
    }
}

impl Run {
    /// The number left open, and whether they are a leak.
    fn left(self) -> Option<(u32, bool)> {
        let (mut tracker, id) = (Tracker::default(), ProcessId { pid: PID, start: 0 });
        for census in 0..100 {
            let now = f64::from(census) / 6.0;
            let owner = owner("", if now < self.exec_at { self.name } else { "env" });
            let mut group = Group::new(Peer::Address(0).key(&owner));
            let held =
                (0..).zip(&self.connections).filter(|(_, it)| (it.born..it.born + it.stay).contains(&now));
            group.sockets.extend(held.map(|(inode, it)| it.socket(inode, now, 0.0, 1000.0)));
            // One census later than the sockets are missed, as when they close while it runs.
            if (1.0..2.0).contains(&((now - self.closed_at) * 6.0 + 0.01)) {
                let mut events = Events::default();
                events[Event::LeftOpen] = self.closed_by_end;
                group.events.push((id, events));
            }
            let mut observation = Observation {
                at: Duration::from_secs_f64(now),
                groups: vec![group],
                ..Observation::default()
            };
            observation.processes.extend((now < self.end).then(|| {
                (
                    PID,
                    (owner.clone(), Process { id, is_ending: now >= self.ending_from, ..Process::default() }),
                )
            }));
            tracker.record(&observation, |_| None);
        }
        let left = tracker.finish(&settings(Duration::from_secs(10)));
        assert!(left.len() <= 1, "{left:?}");
        left.first().map(|it| (it.sockets, it.is_leak))
    }
}

#[test]
fn twenty_stranded_connections_are_a_leak_and_nineteen_are_only_listed() {
    assert_eq!(opens("go", 20, 0.15, HELD).left(), Some((20, true)));
    assert_eq!(opens("go", 19, 0.15, HELD).left(), Some((19, false)));
}

#[test]
fn a_connection_that_no_census_saw_passes_over_the_earlier_ones() {
    assert_eq!(Run { closed_by_end: 26, ..opens("go", 25, 0.001, HELD) }.left(), Some((26, true)));
}

#[test]
fn a_pool_that_opens_at_once_or_stays_in_use_is_no_leak() {
    assert_eq!(opens("go", 50, 0.001, HELD).left(), Some((50, false)));
    assert_eq!(opens("go", 50, 0.05, WORKING).left(), Some((50, false)));
}

#[test]
fn what_a_teardown_closes_was_not_left_open() {
    assert_eq!(Run { closed_by_end: 0, ..opens("go", 30, 0.05, HELD) }.left(), None);
    assert_eq!(Run { closed_by_end: 0, ..opens("node", 1, 0.05, HELD) }.left(), None);
}

#[test]
fn a_slow_shutdown_hides_nothing_and_a_process_that_lives_on_was_in_none() {
    assert_eq!(
        Run { end: 5.0, ending_from: 3.0, ..opens("python3", 30, 0.001, HELD) }.left(),
        Some((30, false))
    );
    assert_eq!(Run { end: 12.0, ending_from: 3.0, ..opens("python3", 30, 0.05, HELD) }.left(), None);
}

#[test]
fn what_python_closes_just_before_a_slow_shutdown_counts_and_what_it_closes_earlier_does_not() {
    let left = |ending_from| {
        Run { closed_by_end: 0, ending_from, end: 6.0, ..opens("python3", 30, 0.05, HELD) }.left()
    };
    assert_eq!([3.05, 4.0].map(left), [Some((30, true)), None]);
}

#[test]
fn a_runtime_that_closes_with_no_sign_is_judged_by_what_it_had_stranded() {
    assert_eq!(Run { closed_by_end: 0, ..opens("node", 30, 0.05, HELD) }.left(), Some((30, true)));
    assert_eq!(Run { closed_by_end: 0, end: 3.1, ..opens("node", 30, 0.05, HELD) }.left(), Some((30, true)));
    assert_eq!(Run { closed_by_end: 0, end: 4.0, ..opens("node", 30, 0.05, HELD) }.left(), None);
}

#[test]
fn connections_count_once_across_an_exec_that_passes_them_on_or_closes_them() {
    for exec_at in [2.8, 3.0] {
        assert_eq!(Run { exec_at, ..opens("python3", 30, 0.05, HELD) }.left(), Some((30, true)));
    }
}

#[test]
fn an_ended_pool_is_leaked_only_where_the_runtime_would_have_noticed() {
    let ended = Connection { states: &[(0.5, SocketState::CloseWait)], ..HELD };
    assert_eq!(opens("go", 10, 0.001, ended).left(), Some((10, true)));
    assert_eq!(opens("go", 9, 0.001, ended).left(), Some((9, false)));
    assert_eq!(opens("java", 50, 0.001, ended).left(), Some((50, false)));
}

#[test]
fn unread_connections_that_a_teardown_closes_are_not_leaked_beside_an_ended_one_that_a_pool_keeps() {
    let mut run = Run { closed_by_end: 1, ..opens("java", 12, 0.001, Connection { unread: 5_000, ..HELD }) };
    run.connections[0].states = &[(0.5, SocketState::CloseWait)];
    assert_eq!(run.left(), Some((1, false)));
}

#[test]
fn connections_that_a_server_ended_first_are_leaked_unless_the_process_may_be_that_server() {
    // The exit closes ten connections each way, and sends the first FIN on none.
    let leaked = |served: Destination, dialled: Destination| {
        let group = |(direction, destination)| {
            let mut group = Group::new(GroupKey { owner: owner("", "go"), direction, destination });
            let mut events = Events::default();
            (events[Event::LeftOpen], events[Event::Closed]) = (10, 10);
            group.events.push((ProcessId { pid: PID, start: 0 }, events));
            group
        };
        let groups = [(Direction::Inbound, served), (Direction::Outbound, dialled)].map(group).into();
        let mut tracker = Tracker::default();
        tracker.record(&Observation { groups, ..Observation::default() }, |_| None);
        tracker.finish(&settings(Duration::from_secs(10)))[0].leaked_sockets
    };
    let address = |port| Destination::Address(Peer::Port(port).endpoint());
    assert_eq!(leaked(Destination::Port(8080), address(8080)), 0);
    assert_eq!(leaked(Destination::Port(8080), address(5432)), 10);
    assert_eq!(leaked(Destination::Other, Destination::Other), 0);
    assert_eq!(leaked(Destination::Other, Destination::ApiServer), 10);
}
