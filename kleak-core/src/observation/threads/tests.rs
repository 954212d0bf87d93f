use std::{sync::Arc, time::Duration};

use bytemuck::Zeroable;
use kleak_common::thread::{MAX_WATCHED, ThreadEntry};

use super::{Watcher, watcher::MAX_FOLLOWED};
use crate::observation::{Owner, Process, ProcessId, Processes, threads::ProcessThreads};

const BUSY_FOR: Duration = Duration::from_secs(10);

fn thread(pid: u32, tid: u32, name: &str) -> ThreadEntry {
    let mut comm = [0_u8; 16];
    comm.iter_mut().take(15).zip(name.bytes()).for_each(|(to, from)| *to = from);
    ThreadEntry { pid, tid, comm: bytemuck::cast(comm), ..ThreadEntry::zeroed() }
}

/// Process 1 is alone in its pod, and all others share another.
fn processes(counts: impl IntoIterator<Item = (u32, u32)>) -> Processes {
    let process = |(pid, threads)| {
        let owner = Owner { pod: if pid == 1 { "small" } else { "crowd" }.into(), ..Owner::default() };
        let id = ProcessId { pid, ..ProcessId::default() };
        (pid, (Arc::new(owner), Process { id, threads, ..Process::default() }))
    };
    counts.into_iter().map(process).collect()
}

/// A watcher that has seen each of these processes with eight threads.
fn watcher(pids: impl IntoIterator<Item = u32>) -> Watcher {
    let mut watcher = Watcher::new(BUSY_FOR);
    let processes = processes(pids.into_iter().map(|pid| (pid, 8)));
    watcher.look(Duration::ZERO, &processes, |_, _| panic!("no count has risen")).unwrap();
    watcher
}

fn look(watcher: &mut Watcher, millis: u64, threads: &[ThreadEntry]) -> Vec<ProcessThreads> {
    let by_process = threads.chunk_by(|a, b| a.pid == b.pid);
    let processes = processes(by_process.map(|all| (all[0].pid, all.len().try_into().unwrap())));
    let seen = watcher.look(Duration::from_millis(millis), &processes, |pids, visit| {
        threads.iter().filter(|thread| pids.contains(&thread.pid)).for_each(visit);
        Ok(())
    });
    seen.unwrap()
}

/// Whether threads count as idle after a minute in which they wake at these milliseconds, at this cost each time.
fn is_idle_after(wake_ups: impl Iterator<Item = u64>, micros: u64, bytes: u64) -> bool {
    let wake_ups: Vec<_> = wake_ups.take_while(|at| *at <= 60_000).collect();
    let (mut watcher, mut idle) = (watcher([1]), 0);
    for now in (250..=60_000).step_by(250) {
        let sleeps = wake_ups.partition_point(|at| *at <= now) as u64;
        let counted = |tid| ThreadEntry {
            sleeps,
            cpu_ns: sleeps * micros * 1000,
            bytes: sleeps * bytes,
            ..thread(1, tid, "a")
        };
        idle = look(&mut watcher, now, &(0..12).map(counted).collect::<Vec<_>>())[0].groups[0].idle;
    }
    idle == 12
}

fn every(millis: usize) -> impl Iterator<Item = u64> {
    (0..).step_by(millis)
}

#[test]
fn a_thread_is_idle_if_it_sleeps_or_only_wakes_briefly_and_regularly() {
    assert!(is_idle_after(std::iter::empty(), 0, 0));
    for period in [100, 1000, 1100, 3000] {
        assert!(is_idle_after(every(period), 150, 8), "every {period} ms");
    }
}

#[test]
fn a_thread_works_if_it_computes_moves_data_or_wakes_unlike_an_idle_loop() {
    assert!(!is_idle_after(every(1000), 3000, 0), "it computes");
    assert!(!is_idle_after(every(1000), 50, 300), "it moves data");
    assert!(!is_idle_after(every(10), 50, 0), "it wakes very often");
    assert!(!is_idle_after(every(8000), 50, 0), "it wakes rarely");
    assert!(!is_idle_after(every(4000).flat_map(|at| [at, at + 1000]), 50, 0), "it wakes irregularly");
}

#[test]
fn a_thread_whose_turn_comes_rarely_is_not_idle_between_its_turns() {
    assert!(!is_idle_after([1000, 25_000].into_iter(), 3000, 0));
    assert!(is_idle_after([1000, 12_000].into_iter(), 3000, 0));
}

#[test]
fn a_process_whose_threads_have_not_risen_is_not_walked() {
    let mut watcher = Watcher::new(BUSY_FOR);
    for threads in [500, 503, 400, 403] {
        let seen =
            watcher.look(Duration::ZERO, &processes([(1, threads)]), |_, _| panic!("walked at {threads}"));
        assert_eq!(seen.unwrap(), []);
    }
}

#[test]
fn names_that_differ_in_digits_or_in_where_they_were_cut_are_one_group() {
    let executors = (1..=150).map(|number| format!("pool-{number}-thread-1"));
    let one_pool = (1..=40).map(|number| format!("grpc-2-worker-{number}"));
    let others = ["pool", "pool", "Timer-1"].map(String::from);
    let threads: Vec<_> =
        executors.chain(one_pool).chain(others).zip(0..).map(|(it, tid)| thread(1, tid, &it)).collect();
    let seen = look(&mut watcher([1]), 1000, &threads);
    let groups: Vec<_> = seen[0].groups.iter().map(|it| (&*it.name, it.count, it.is_one_pool)).collect();
    assert_eq!(
        groups,
        [
            ("pool-#-thread-#", 150, false),
            ("grpc-#-worker-#", 40, true),
            ("pool", 2, false),
            ("Timer-#", 1, false)
        ]
    );
}

#[test]
fn a_pod_with_too_many_processes_leaves_a_small_pod_watched() {
    let pids = 1..=2 * MAX_WATCHED;
    let of = |pid| (0..if pid == 1 { 12 } else { 20 }).map(move |tid| thread(pid, pid * 100 + tid, "a"));
    let mut watcher = watcher(pids.clone());
    let seen = look(&mut watcher, 1000, &pids.flat_map(of).collect::<Vec<_>>());
    assert_eq!((seen[0].pid, seen.len(), watcher.unwatched()), (1, MAX_WATCHED as usize, MAX_WATCHED.into()));
}

#[test]
fn a_pod_with_too_many_threads_is_sampled_and_leaves_a_small_pod_exact() {
    let (mut watcher, mut seen, crowd) = (watcher([1, 2]), Vec::new(), 3 * MAX_FOLLOWED);
    for second in [1, 7, 13] {
        // Every second thread works.
        let counted = |tid| ThreadEntry {
            cpu_ns: second * 1_000_000 * u64::from(tid % 2),
            ..thread(if tid < 14 { 1 } else { 2 }, tid, "a")
        };
        seen = look(&mut watcher, second * 1000, &(0..14 + crowd).map(counted).collect::<Vec<_>>());
    }
    let [small, large] = [&seen[0].groups[0], &seen[1].groups[0]];
    assert_eq!((small.count, small.idle, large.count), (14, 7, crowd));
    assert!(large.idle.abs_diff(crowd / 2) < crowd / 50, "{large:?}");
}
