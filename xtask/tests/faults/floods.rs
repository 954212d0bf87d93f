//! More sockets, processes, destinations and pods than the agent has room for.

use std::time::Duration;

use anyhow::{Result, ensure};
use xtask::{
    lab::{Agent, Lab, Metrics, process},
    shell::{PATIENCE, eventually},
    workload::{Action, Descriptor, Puppet, Special, Step},
};

use crate::QUICK;

const OPENED: &str = "kleak_connections_opened_total";

/// A process of a new pod that listens, so that it can connect to itself.
fn looper(lab: &Lab, pod: &str) -> Result<Puppet> {
    let mut puppet = lab.pod(pod)?.puppet("app")?;
    puppet.listen("0.0.0.0:80")?;
    Ok(puppet)
}

fn dropped(metrics: &Metrics, reason: &str) -> u64 {
    metrics.count("kleak_dropped_total", &[("reason", reason)])
}

/// A new pod breaks 20 pipes, and every one must be counted toward its destination. `before_scrape` runs in between.
fn assert_a_quiet_pod_is_seen(
    lab: &Lab,
    agent: &Agent,
    before_scrape: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let pod = lab.pod("quiet/client")?;
    let (mut client, mut server) = (pod.puppet("client")?, lab.outside(pod.network())?.puppet("server")?);
    let to = server.listen("127.0.0.1:443")?;
    client.connect(&mut server, to, "all", 20)?;
    server.close("all")?;
    client.each("all", &[Action::AwaitInput, Action::Write(1), Action::AwaitHangUp])?;
    assert_eq!(client.failures("all", Action::Write(1))?, 20);
    client.close("all")?;
    before_scrape()?;
    let labels = [("namespace", "quiet"), ("destination", "127.0.0.1:443")];
    assert_eq!(
        agent.fresh_metrics()?.by("kleak_writes_after_fin_total", &labels, "outcome"),
        "broken_pipe=20"
    );
    Ok(())
}

/// So many sockets that thousands of their records find their slot taken.
#[test]
fn records_that_collide_are_counted_and_removed_like_the_rest() -> Result<()> {
    let lab = Lab::new()?;
    let agent = lab.agent(&QUICK)?;
    let mut app = looper(&lab, "shop/busy")?;
    let records = |metrics: &Metrics| metrics.count("kleak_map_entries", &[("map", "sockets")]);
    app.connect_to_self(Some("all"), 9_000, 4)?;
    let metrics = agent.fresh_metrics()?;
    assert_eq!([metrics.count(OPENED, &[]), records(&metrics)], [18_000; 2]);

    app.close("all")?;
    eventually(PATIENCE, || {
        let metrics = agent.fresh_metrics()?;
        let counts = [metrics.count("kleak_connections_closed_total", &[]), records(&metrics)];
        ensure!(counts == [18_000, 0], "closed, and records left: {counts:?}");
        Ok(())
    })
}

#[test]
fn past_the_socket_bound_every_socket_is_counted_and_other_pods_keep_their_events() -> Result<()> {
    let lab = Lab::new()?;
    let agent = lab.agent(&["--interval", "1s"])?;
    let capacity = agent.metrics()?.count("kleak_map_capacity", &[("map", "sockets")]);
    let hog = lab.pod("noisy/hog")?;
    let (mut processes, mut held) = (Vec::new(), 0);
    agent.pause()?;
    while held < capacity + 5_000 {
        let mut process = hog.puppet("hog")?;
        let (to, count) = ("127.0.0.1:1".parse()?, 15_000);
        process.take(&Step::Connect { set: "all".into(), to, count, wait: false })?;
        held += count as u64;
        processes.push(process);
    }
    agent.resume()?;

    agent.fresh_metrics()?;
    let metrics = agent.fresh_metrics()?;
    assert_eq!(metrics.by("kleak_sockets", &[("pod", "hog")], "destination"), format!("127.0.0.1:1={held}"));
    assert!(dropped(&metrics, "socket_map_full") >= held - capacity);
    assert_a_quiet_pod_is_seen(&lab, &agent, || Ok(()))?;

    drop(processes);
    eventually(PATIENCE, || {
        let entries = agent.fresh_metrics()?.count("kleak_map_entries", &[("map", "sockets")]);
        ensure!(entries == 0, "{entries} records are left");
        Ok(())
    })
}

#[test]
fn a_hundred_pods_that_fill_the_socket_map_together_leave_a_quiet_one_all_its_events() -> Result<()> {
    let lab = Lab::new()?;
    let agent = lab.agent(&["--interval", "1s"])?;
    let crowd = (0..100).map(|index| {
        let mut app = lab.pod(&format!("crowd/pod-{index}"))?.puppet("app")?;
        app.connect_special(Special::Repaired, "127.0.0.2:80".parse()?, "all", 3_000).map(|()| app)
    });
    let _crowd = crowd.collect::<Result<Vec<_>>>()?;
    agent.fresh_metrics()?;
    let mut quiet = looper(&lab, "quiet/app")?;
    quiet.connect_to_self(Some("all"), 999, 1)?;
    let metrics = agent.fresh_metrics()?;
    assert_eq!(metrics.by(OPENED, &[("namespace", "quiet")], "direction"), "inbound=999 outbound=999");
    assert_eq!(metrics.count("kleak_sockets", &[("namespace", "crowd")]), 300_000);
    let sampled = metrics.0.iter().filter(|sample| sample.name == "kleak_sample_ratio");
    assert_eq!(sampled.filter(|sample| sample.labels["namespace"] == "crowd").count(), 100);
    Ok(())
}

#[test]
fn a_scanner_past_its_share_of_the_counters_keeps_its_total_and_hides_nobody() -> Result<()> {
    let lab = Lab::new()?;
    let agent = lab.agent(&QUICK)?;
    let mut scanner = looper(&lab, "noisy/scanner")?;
    // All of it then falls into one interval.
    agent.pause()?;
    scanner.connect_to_self(None, 40_000, 40_000)?;
    assert_a_quiet_pod_is_seen(&lab, &agent, || agent.resume())?;
    let metrics = agent.fresh_metrics()?;
    assert_eq!(metrics.by(OPENED, &[("pod", "scanner")], "direction"), "inbound=40000 outbound=40000");
    assert!(dropped(&metrics, "counter_share") > 0);
    assert_eq!(dropped(&metrics, "counter_map_full"), 0);
    Ok(())
}

/// For each of `counts` a pod makes that many connections, each to another address and all within one interval.
/// Returns how many events the agent lost.
fn lost_to_scanners(counts: &[u32]) -> Result<u64> {
    let lab = Lab::new()?;
    let agent = lab.agent(&QUICK)?;
    agent.pause()?;
    let mut scanners = Vec::new();
    for (index, &count) in counts.iter().enumerate() {
        let mut scanner = looper(&lab, &format!("noisy/scanner-{index}"))?;
        scanner.connect_to_self(Some("all"), count, count)?;
        scanners.push(scanner);
    }
    agent.resume()?;
    let (metrics, sockets) = (agent.fresh_metrics()?, 2 * u64::from(counts.iter().sum::<u32>()));
    let lost = dropped(&metrics, "counter_map_full");
    assert_eq!([metrics.count(OPENED, &[]) + lost, metrics.count("kleak_sockets", &[])], [sockets; 2]);
    assert_a_quiet_pod_is_seen(&lab, &agent, || Ok(()))?;
    Ok(lost)
}

#[test]
fn a_few_scanners_cannot_fill_the_counter_map() -> Result<()> {
    assert_eq!(lost_to_scanners(&[8_000; 5])?, 0);
    Ok(())
}

#[test]
fn a_full_counter_map_counts_its_losses_and_recovers() -> Result<()> {
    // The two large scanners fill half of the map, and each of the small ones can still make 128 entries.
    assert!(lost_to_scanners(&[&[8_200; 2][..], &[150; 140]].concat())? > 0);
    Ok(())
}

#[test]
fn ten_thousand_short_lived_processes_are_one_group_with_the_right_total() -> Result<()> {
    let lab = Lab::new()?;
    let agent = lab.agent(&QUICK)?;
    let mut shell = looper(&lab, "batch/loop")?;
    agent.pause()?;
    assert_eq!(shell.take(&Step::ShortLived { name: "curl".into(), count: 10_000 })?, 0);
    agent.resume()?;
    // The last of so many closes can come late: the census of another test's agent may be holding that socket.
    eventually(PATIENCE, || {
        let metrics = agent.fresh_metrics()?;
        for (process, wanted) in [("curl", "127.0.0.1:80=10000"), ("app", ":80=10000")] {
            for counter in [OPENED, "kleak_connections_closed_total"] {
                let found = metrics.by(counter, &[("pod", "loop"), ("process", process)], "destination");
                ensure!(found == wanted, "{counter} of {process}: {found}");
            }
        }
        let entries = metrics.count("kleak_map_entries", &[("map", "counters")]);
        ensure!(entries == 0, "{entries} counters are left");
        Ok(())
    })
}

#[test]
fn six_thousand_destinations_make_at_most_300_series_with_the_right_totals() -> Result<()> {
    let lab = Lab::new()?;
    let agent = lab.agent(&QUICK)?;
    let mut prober = looper(&lab, "monitoring/prober")?;
    prober.connect_to_self(Some("all"), 6_000, 6_000)?;
    let metrics = agent.fresh_metrics()?;
    for metric in [OPENED, "kleak_sockets"] {
        assert_eq!(metrics.by(metric, &[("pod", "prober")], "direction"), "inbound=6000 outbound=6000");
    }
    assert_eq!(metrics.count("kleak_sockets", &[("destination", "other")]), 5_990);
    assert!(metrics.0.iter().filter(|sample| sample.labels.contains_key("pod")).count() <= 300);
    assert_eq!(lab.json(&["scan"])?["groups"].as_array().map(Vec::len), Some(6_001));
    Ok(())
}

#[test]
fn workers_that_hold_long_paths_stay_within_the_memory_limit() -> Result<()> {
    let lab = Lab::new()?;
    let recording = lab.path("run.kleak");
    let agent = lab.agent(&["--interval", "1s", "--record", &recording])?;
    // Each of these bytes is written as an escape of six.
    let folder = (0..3).fold(lab.folder().to_owned(), |path, _| path.join("\u{1b}".repeat(250)));
    std::fs::create_dir_all(&folder)?;
    let mut parent = lab.pod("noisy/workers")?.puppet("parent")?;
    for path in (0..5).map(|number| folder.join(number.to_string())) {
        std::fs::write(&path, "")?;
        parent.open("all", &Descriptor::Existing(path.into()), 5)?;
    }
    for _ in 0..1_800 {
        parent.take(&Step::Fork { name: "worker".into(), pid: None })?;
    }

    agent.fresh_metrics()?;
    assert!(dropped(&agent.fresh_metrics()?, "paths") > 0);
    let peak = process::memory(agent.process.pid(), "VmHWM")?;
    println!("the agent's peak was {peak:.0} MiB");
    assert!(peak + process::kernel_memory(agent.process.pid())? < 128.0, "{peak} MiB");
    Ok(())
}

#[test]
fn max_series_caps_the_scrape_and_keeps_the_totals() -> Result<()> {
    let lab = Lab::new()?;
    let agent = lab.agent(&[&QUICK[..], &["--max-series", "120"]].concat())?;
    let mut pods = Vec::new();
    for index in 0..30 {
        let mut pod = looper(&lab, &format!("many/pod-{index}"))?;
        pod.connect_to_self(Some("all"), 8, 4)?;
        pods.push(pod);
    }
    let metrics = agent.fresh_metrics()?;
    assert!(metrics.0.len() <= 120, "{} series", metrics.0.len());
    assert_eq!([metrics.count("kleak_sockets", &[]), metrics.count(OPENED, &[])], [480, 480]);
    assert!(dropped(&metrics, "series") > 0);
    Ok(())
}

#[test]
fn pods_made_and_deleted_in_a_loop_leave_nothing_behind() -> Result<()> {
    let lab = Lab::new()?;
    let agent = lab.agent(&[&QUICK[..], &["--window", "8s"]].concat())?;
    for index in 0..100 {
        let name = format!("job-{index}");
        let pod = lab.pod(&format!("loop/{name}"))?;
        let mut app = pod.puppet("app")?;
        app.listen("0.0.0.0:80")?;
        app.connect_to_self(Some("all"), 3, 1)?;
        if index % 10 == 0 {
            assert_eq!(agent.fresh_metrics()?.count("kleak_sockets", &[("pod", &name)]), 6);
        }
        drop(app);
        pod.delete()?;
    }
    // A deleted pod's series must be gone within a window.
    std::thread::sleep(Duration::from_secs(8));
    let metrics = agent.fresh_metrics()?;
    let left: Vec<_> = metrics.0.iter().filter(|sample| sample.labels.contains_key("pod")).collect();
    assert!(left.is_empty(), "{left:#?}");
    assert_eq!(metrics.count("kleak_map_entries", &[("map", "sockets")]), 0);
    assert!(!agent.log()?.contains("finding opened"));
    Ok(())
}

/// The kernel soon gives the memory of a deleted cgroup and network namespace to new ones.
#[test]
fn listeners_out_of_scope_are_not_taken_for_those_of_deleted_pods() -> Result<()> {
    let (lab, elsewhere) = (Lab::new()?, Lab::new()?);
    let agent = lab.agent(&QUICK)?;
    for (lab, connections) in [(&lab, 0), (&elsewhere, 1)].repeat(3) {
        for index in 0..40 {
            let pod = lab.pod(&format!("loop/job-{index}"))?;
            let mut app = pod.puppet("app")?;
            app.listen("0.0.0.0:80")?;
            app.connect_to_self(None, connections, 1)?;
            drop(app);
            pod.delete()?;
        }
    }
    assert_eq!(agent.fresh_metrics()?.count(OPENED, &[]), 0);
    Ok(())
}

#[test]
fn a_reused_pid_inherits_nothing() -> Result<()> {
    let lab = Lab::new()?;
    let agent = lab.agent(&QUICK)?;
    let mut pid = None;
    for (pod, count) in [("first", 3), ("second", 5)] {
        let mut parent = looper(&lab, &format!("reuse/{pod}"))?;
        parent.connect_to_self(Some("all"), count, 1)?;
        let child = parent.take(&Step::Fork { name: "worker".into(), pid })?;
        assert_eq!(*pid.get_or_insert(child), child);
        parent.close("all")?;
        let held = agent.fresh_metrics()?.by("kleak_sockets", &[("process", "worker")], "pod");
        assert_eq!(held, format!("{pod}={}", 2 * count));
        parent.take(&Step::Reap { pid: child })?;
    }
    let closed = agent.fresh_metrics()?.by("kleak_connections_closed_total", &[("process", "worker")], "pod");
    assert_eq!(closed, "first=6 second=10");
    Ok(())
}
