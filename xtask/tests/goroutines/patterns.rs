//! Three leaks and their healthy twins, side by side under one agent.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use serde_json::Value;
use xtask::{
    go::{Build, NEWEST, OLDEST},
    lab::{Agent, Lab, Network, Program},
    shell::{PATIENCE, Run, eventually},
};

const WINDOW: Duration = Duration::from_secs(6);
/// How long the healthy programs are watched, in windows: twice as long as a leak may take to show.
const WATCHED: u32 = 4;

/// The pod, and the wait reason, blamed function and creator of its leak.
const LEAKS: [[&str; 4]; 3] = [
    ["kept-handlers", "chan receive", "main.(*listener).run.func1", "kit/wait.(*Group).Start"],
    ["undrained-watches", "chan send", "main.(*watcher).receive", "golang.org/x/sync/errgroup.(*Group).Go"],
    [
        "exec-client",
        "chan send",
        "github.com/moby/spdystream.(*Connection).shutdown",
        "github.com/moby/spdystream.(*Connection).Close",
    ],
];

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn leaks_are_named_by_their_function_and_healthy_programs_get_no_finding() -> Result<()> {
    let (leaks, network) = (Build::new("leaks", NEWEST).path()?, Build::new("network", OLDEST).path()?);
    let (lab, shared) = (Lab::new()?, Network::new()?);
    let window = humantime::format_duration(WINDOW).to_string();
    let agent = lab.agent(&["--goroutines", "--window", &window, "--interval", "200ms"])?;

    let start = |program, arguments: &[&str]| {
        Program::start(
            lab.pod_on(&shared, &format!("go/{}", arguments[0]))?.command(program)?.args(arguments),
        )
    };
    let mut programs = Vec::new();
    for pattern in ["kept-handlers", "removed-handlers", "undrained-watches", "drained-watches", "busy-pool"]
    {
        programs.push(start(&leaks, &[pattern, "100ms"])?);
    }
    let (mut exec_server, mut chat_server) =
        (start(&network, &["exec-server"])?, start(&network, &["chat-server"])?);
    programs.push(start(&network, &["exec-client", &exec_server.ready()?, "100ms"])?);
    // Each chat client stays for two windows on average, so the server fills up throughout.
    programs.push(start(&network, &["chat-clients", &chat_server.ready()?, "40ms", "12s"])?);
    std::thread::sleep(WINDOW * WATCHED);

    for leak in LEAKS {
        eventually(PATIENCE, || ensure_reported(&lab, &agent, leak))?;
    }
    let mut reported: Vec<_> =
        findings(&lab, &["findings", "--all"])?.iter().map(|it| it["pod"].to_string()).collect();
    reported.sort();
    assert_eq!(reported, [r#""exec-client""#, r#""kept-handlers""#, r#""undrained-watches""#]);
    // The healthy ones were read, and had enough goroutines to be mistaken for leaks.
    let metrics = agent.metrics()?;
    for (pod, least) in
        [("busy-pool", 600), ("chat-server", 200), ("removed-handlers", 15), ("drained-watches", 2)]
    {
        assert!(metrics.count("kleak_goroutines", &[("pod", pod)]) >= least, "{pod}");
    }

    let explanation = lab.kleak(&["explain", "go/exec-client"])?.read()?;
    for expected in
        ["LEAK goroutines", "SYMPTOM write_after_fin", "> github.com/moby/spdystream", "connection.go:"]
    {
        assert!(explanation.contains(expected), "no {expected:?} in:\n{explanation}");
    }

    drop(programs.remove(0));
    eventually(PATIENCE, || {
        let all = findings(&lab, &["findings", "--all"])?;
        ensure!(all.iter().any(|it| it["cleared"]["reason"] == "process_exited"), "{all:?}");
        ensure!(agent.metrics()?.select("kleak_goroutines", &[("pod", "kept-handlers")]).count() == 0);
        Ok(())
    })?;
    let afterwards = lab.kleak(&["explain", "go/kept-handlers"])?.read()?;
    assert!(afterwards.contains("created by kit/wait.(*Group).Start"), "{afterwards}");
    // The clients go before their servers.
    drop(programs);
    Ok(())
}

fn findings(lab: &Lab, command: &[&str]) -> Result<Vec<Value>> {
    let all = lab.json(command)?["findings"].as_array().cloned().context("no list of findings")?;
    Ok(all.into_iter().filter(|finding| finding["kind"] == "goroutines").collect())
}

fn ensure_reported(lab: &Lab, agent: &Agent, [pod, wait_reason, function, creator]: [&str; 4]) -> Result<()> {
    let open = findings(lab, &["findings"])?;
    let finding =
        open.iter().find(|it| it["pod"] == pod).with_context(|| format!("none for {pod}: {open:?}"))?;
    let group = &finding["evidence"]["groups"][0];
    ensure!(
        [&group["wait_reason"], &group["blocked_in"], &group["created_by"]]
            == [wait_reason, function, creator],
        "{finding}"
    );
    for name in [function, creator] {
        let short = name.rsplit('/').next().unwrap_or(name);
        ensure!(finding["summary"].as_str().is_some_and(|summary| summary.contains(short)), "{finding}");
    }
    let metrics = agent.metrics()?;
    ensure!(metrics.count("kleak_finding", &[("pod", pod), ("kind", "goroutines"), ("class", "leak")]) == 1);
    let labels = [("pod", pod), ("function", function), ("created_by", creator)];
    ensure!(metrics.count("kleak_goroutine_group", &labels) >= 30, "no series for {labels:?}");
    Ok(())
}

#[test]
fn a_neighbour_with_more_goroutines_than_can_be_followed_makes_no_pool_a_leak() -> Result<()> {
    let lab = Lab::new()?;
    // The neighbour starts first, and so takes the room for followed goroutines before the pool can.
    let _neighbour = crate::parked(&lab.pod("go/neighbour")?, 260_000)?;
    let leaks = Build::new("leaks", NEWEST).path()?;
    let _pool = Program::start(lab.pod("go/busy-pool")?.command(leaks)?.args(["busy-pool", "100ms"]))?;
    let agent = lab.agent(&["--goroutines", "--window", "8s"])?;
    // The neighbour's senders really are stuck. Once they are reported, the pool has had as long to be blamed.
    let reported = eventually(PATIENCE, || {
        let all = findings(&lab, &["findings", "--all"])?;
        ensure!(!all.is_empty(), "no finding");
        Ok(all)
    })?;
    assert_eq!(reported.iter().map(|finding| &finding["pod"]).collect::<Vec<_>>(), ["neighbour"]);
    let metrics = agent.metrics()?;
    assert!(metrics.count("kleak_goroutines", &[("pod", "busy-pool")]) >= 600);
    assert!(metrics.count("kleak_dropped_total", &[("reason", "goroutines_unfollowed")]) >= 130_000);
    Ok(())
}

#[test]
fn with_state_a_finding_outlasts_a_restart_and_ends_as_unobserved_once_goroutines_are_not_counted()
-> Result<()> {
    let (lab, leaks) = (Lab::new()?, Build::new("leaks", NEWEST).path()?);
    let state = lab.path("state");
    let flags = ["--window", "4s", "--state", &state, "--goroutines"];
    let mut agent = lab.agent(&flags)?;
    let _leak = Program::start(lab.pod("go/kept-handlers")?.command(leaks)?.args(["kept-handlers", "50ms"]))?;
    eventually(PATIENCE, || ensure_reported(&lab, &agent, LEAKS[0]))?;
    let since = findings(&lab, &["findings"])?[0]["since"].clone();

    agent.process.end(Signal::TERM)?;
    agent = lab.agent(&flags)?;
    // Long enough for the finding to clear, if the restart had lost its evidence.
    std::thread::sleep(Duration::from_secs(2));
    let all = findings(&lab, &["findings", "--all"])?;
    assert!(all.len() == 1 && all[0]["since"] == since && all[0]["cleared"].is_null(), "{all:?}");

    agent.process.end(Signal::TERM)?;
    let _agent = lab.agent(&flags[..4])?;
    assert_eq!(findings(&lab, &["findings", "--all"])?[0]["cleared"]["reason"], "unobserved");
    Ok(())
}
