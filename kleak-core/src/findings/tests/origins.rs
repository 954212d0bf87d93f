//! Who is blamed for leaked sockets, on simulated traces.

use std::time::Duration;

use crate::{
    code::{Call, Frame, Reason},
    findings::Detector,
    observation::{
        Capture,
        DescriptorType::{Deleted, File, Pipe, Udp},
        Observation, Process, ProcessId, Trace,
        stacks::{Births, Closed, Member, Stack, Tally, Tracing},
    },
    origins::{
        attribution::provenance,
        births,
        provenance::{Role, Unknown},
        traces::TraceHistory,
    },
    simulation::scene::{Connection, HELD, PID, WORKING, owner, settings},
};

/// The first three are lines of the program's own, inside a library. The last is the library alone.
const LEAK: Capture = Capture::Stack(10);
const HEALTHY: Capture = Capture::Stack(11);
const PINGER: Capture = Capture::Stack(12);
const LIBRARY: Capture = Capture::Stack(13);

fn stack(id: u32) -> Stack {
    let call = |function: &str, line, is_own| Call {
        frame: Frame { function: function.into(), file: "f.go".into(), line },
        is_own,
    };
    let own = (Capture::Stack(id) != LIBRARY).then(|| call(&format!("main.f{id}"), id, true));
    Stack { id, pid: PID, calls: [call("example.com/pool.Send", 1, false)].into_iter().chain(own).collect() }
}

/// The lines that are blamed for so many sockets of each opener and last user, when `HEALTHY` has `closed` so many.
fn blamed(sockets: &[(u32, Capture, Capture)], closed: u32) -> Result<Vec<(u32, Role, u32)>, Unknown> {
    let closed = vec![Closed {
        pid: PID,
        port: 443,
        opener: HEALTHY,
        thread: None,
        count: closed,
        sent: 0,
        received: 0,
    }];
    let mut tracing =
        Tracing { has_stacks: true, stacks: (10..40).map(stack).collect(), closed, ..Tracing::default() };
    tracing.closed.retain(|it| it.count > 0);
    let mut history = TraceHistory::default();
    history.record(&Observation { tracing, ..Observation::default() }, |_| true);

    let trace = |&(count, opener, last_user): &(u32, _, _)| {
        (0..count).map(move |inode| Trace {
            inode,
            pid: PID,
            opener,
            last_user,
            thread: None,
            is_recurring: last_user == PINGER,
        })
    };
    let (socket, traces): (_, Vec<_>) =
        (HELD.socket(1, 1.0, 0.0, 1000.0), sockets.iter().flat_map(trace).collect());
    let origins = provenance(
        &history,
        &traces.iter().map(|trace| (&socket, Some(trace))).collect::<Vec<_>>(),
        crate::origins::provenance::MIN_TRACED,
    )
    .origins?;
    Ok(origins.iter().map(|origin| (origin.frame.line, origin.role, origin.sockets)).collect())
}

#[test]
fn other_members_lead_to_the_line_that_made_those_of_their_type_also_after_the_watch() {
    let mut history = TraceHistory::default();
    let mut tell = |tallies| {
        let tracing = Tracing {
            has_stacks: true,
            stacks: (10..14).map(stack).collect(),
            tallies,
            ..Tracing::default()
        };
        history.record(&Observation { tracing, ..Observation::default() }, |_| true);
    };
    let made = |kind, stack, count| Births { member: Member::Descriptor(kind), stack, count };
    let opened =
        vec![made(File, LEAK, 8), made(File, HEALTHY, 1), made(Pipe, HEALTHY, 50), made(Udp, LEAK, 4)];
    let refusal = Reason::Architecture.because("no breakpoints");
    tell(vec![
        Tally { pid: PID, of_goroutines: false, births: Ok(opened) },
        Tally { pid: PID, of_goroutines: true, births: Err(refusal.clone()) },
    ]);
    tell(vec![Tally { pid: PID, of_goroutines: false, births: Ok(Vec::new()) }]);
    let blamed = |member| {
        let origins = births::provenance(&history, &[PID], member).unwrap().origins;
        origins.map(|all| all.iter().map(|it| (it.frame.line, it.sockets)).collect::<Vec<_>>())
    };
    for kind in [File, Deleted] {
        assert_eq!(blamed(Member::Descriptor(kind)), Ok(vec![(10, 8)]));
    }
    assert_eq!(blamed(Member::Descriptor(Udp)), Err(Unknown::TooFew));
    assert_eq!(blamed(Member::Goroutine), Err(Unknown::Unsupported(refusal)));
}

#[test]
fn a_tally_is_forgotten_once_its_process_has_no_finding() {
    let births = vec![Births { member: Member::Goroutine, stack: LEAK, count: 50 }];
    let tallies = vec![Tally { pid: PID, of_goroutines: true, births: Ok(births) }];
    let process =
        Process { id: ProcessId { pid: PID, start: 0 }, descriptor_limit: 1024, ..Process::default() };
    let mut detector = Detector::new(settings(Duration::from_mins(10)));
    detector.evaluate(&Observation {
        processes: [(PID, (owner("cart", "app"), process))].into_iter().collect(),
        tracing: Tracing { has_stacks: true, tallies, ..Tracing::default() },
        ..Observation::default()
    });
    assert_eq!(detector.traces.births(PID, true), None);
}

#[test]
fn in_a_pool_the_last_user_is_blamed_and_not_the_opener_or_the_user_of_its_idle_connection() {
    assert_eq!(
        blamed(&[(45, HEALTHY, LEAK), (5, LEAK, LEAK), (2, HEALTHY, HEALTHY)], 0),
        Ok(vec![(10, Role::LastUsed, 50)])
    );
}

#[test]
fn the_opener_of_a_pool_is_not_blamed_for_want_of_a_last_user() {
    for (last_user, why) in
        [(LIBRARY, Unknown::Library("example.com/pool".into())), (Capture::Failed, Unknown::NoCaller)]
    {
        assert_eq!(blamed(&[(45, HEALTHY, last_user), (5, LEAK, last_user)], 0), Err(why.clone()));
        assert_eq!(blamed(&[(45, HEALTHY, last_user)], 0), Err(why));
    }
    assert_eq!(blamed(&[(45, HEALTHY, Capture::Skipped)], 0), Err(Unknown::TooFew));
}

#[test]
fn the_opener_is_blamed_for_what_nobody_used_or_what_only_it_leaves_behind() {
    for (last_user, closed) in [(Capture::None, 0), (LIBRARY, 200), (PINGER, 200), (PINGER, 0)] {
        assert_eq!(
            blamed(&[(30, LEAK, last_user)], closed),
            Ok(vec![(10, Role::Opened, 30)]),
            "{last_user:?}"
        );
    }
}

#[test]
fn the_line_that_fills_a_pool_is_not_blamed_because_its_live_connections_are_in_steady_use() {
    assert_eq!(blamed(&[(30, HEALTHY, LEAK), (20, HEALTHY, PINGER)], 0), Ok(vec![(10, Role::LastUsed, 30)]));
    assert_eq!(blamed(&[(30, HEALTHY, LEAK), (100, HEALTHY, PINGER)], 0), Err(Unknown::NoCaller));
}

#[test]
fn several_lines_may_leak_but_not_every_one() {
    let lines = |count: u32| {
        blamed(&(0..count).map(|line| (3, HEALTHY, Capture::Stack(20 + line))).collect::<Vec<_>>(), 0)
    };
    assert_eq!(lines(3).map(|origins| origins.len()), Ok(3));
    assert_eq!(lines(20), Err(Unknown::Spread));
}

#[test]
fn a_last_user_is_forgotten_if_the_socket_sends_again_after_the_arming() {
    let trace =
        Trace { inode: 1, pid: PID, opener: LEAK, last_user: LEAK, thread: None, is_recurring: false };
    let last_user = |like: Connection| {
        let mut history = TraceHistory::default();
        for (now, sockets) in [(1.0, vec![trace.clone()]), (2.0, Vec::new())] {
            let mut group = crate::observation::Group::new(like.peer.key(&std::sync::Arc::default()));
            group.sockets.push(like.socket(1, now, 0.0, 1000.0));
            let tracing = Tracing { sockets, ..Tracing::default() };
            let observation = Observation {
                at: Duration::from_secs_f64(now),
                groups: vec![group],
                tracing,
                ..Observation::default()
            };
            history.record(&observation, |_| true);
        }
        history.trace(&like.socket(1, 2.0, 0.0, 1000.0)).map(|trace| trace.last_user)
    };
    assert_eq!([HELD, WORKING].map(last_user), [Some(LEAK), Some(Capture::Skipped)]);
}
