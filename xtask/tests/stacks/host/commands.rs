//! Origins in `explain`, `replay` and `check`, and what is known without the flag.

use std::{fs, process::Stdio};

use anyhow::{Context, Result};
use rustix::process::Signal;
use serde_json::{Value, json};
use xtask::{
    go,
    lab::{Agent, Running, programs::Programs},
    python,
    shell::{PATIENCE, Run, eventually},
};

use crate::{
    programs::{self, Words},
    scene::{PER_SEND, Scene},
    sites::Expected::{self, LastUsed, Opened},
};

/// The capabilities that the chart gives without `--stacks`.
const WITHOUT_PTRACE: &[&str] = &["+bpf", "+perfmon"];

/// Asserts that `text` names the expected place and then `caller`, an outer frame that only a stack would show.
#[track_caller]
fn assert_shows(text: &str, expected: Expected, caller: &str) -> Result<()> {
    let place = expected.place()?.context("no place")?;
    let (_, rest) = text.split_once(&place).with_context(|| format!("no {place:?} in:\n{text}"))?;
    assert!(rest.contains(caller), "no stack with {caller} in:\n{text}");
    Ok(())
}

#[test]
fn explain_shows_the_origin_with_its_stack_and_a_recording_replays_to_it() -> Result<()> {
    let (program, mut scene) = (programs::go(go::NEWEST, "body")?, Scene::new()?);
    let recording = scene.lab.path("run.kleak");
    let mut agent = scene.agent(&["--record", &recording])?;
    scene.start("cart", &program)?;
    scene.leak_of("cart")?;
    assert_shows(&scene.lab.kleak(&["explain", "shop/cart"])?.read()?, LastUsed("body"), "main.go:")?;

    // Once the finding has cleared, it stays as it is.
    scene.clients.clear();
    let live = eventually(PATIENCE, || {
        let leaks = scene.leaks(&["findings", "--all"])?;
        leaks.into_iter().find(|finding| finding["cleared"].is_object()).context("it has not cleared")
    })?;
    LastUsed("body").check_finding(&live).with_context(|| live.to_string())?;
    agent.process.end(Signal::TERM)?;
    assert_eq!(scene.leaks(&["replay", &recording])?, [live]);
    let replayed = scene.lab.kleak(&["replay", &recording, "--explain", "shop/cart"])?.read()?;
    assert_shows(&replayed, LastUsed("body"), "main.go:")
}

/// Runs a program under `check`, which names lines even without `--stacks`, until it has leaked 30 connections, and gives the report.
fn check(scene: &Scene, program: &Words, output: &str) -> Result<String> {
    let report = scene.lab.folder().join("report");
    let mut command = scene.lab.kleak(&["check", "--max-open", "10", "--output", output])?;
    command.arg("--report").arg(&report).arg("--").args(program).arg("30");
    let mut check =
        scene.network.enter(|| Running::start(command.stdin(Stdio::piped()).stdout(Stdio::null())))?;
    // The program would end with its input.
    let _input = check.0.stdin.take();
    let (status, report) = (check.0.wait()?, fs::read_to_string(report)?);
    assert_eq!(status.code(), Some(3), "{report}");
    Ok(report)
}

#[test]
fn check_gives_the_origins_of_what_was_left_open() -> Result<()> {
    let scene = Scene::new()?;
    for (program, expected) in [
        (programs::go(go::NEWEST, "body")?, LastUsed("body")),
        (programs::python(python::DEBIAN, "socket")?, Opened("socket")),
    ] {
        let report: Value = serde_json::from_str(&check(&scene, &program, "json")?)?;
        expected.check_origins(&report["left_open"][0]).with_context(|| report.to_string())?;
    }
    Ok(())
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn check_shows_the_origin_with_its_stack() -> Result<()> {
    let program = programs::python_with(python::WITH_LIBRARIES[1], "requests")?;
    assert_shows(&check(&Scene::new()?, &program, "table")?, LastUsed("requests"), "main.py:")
}

#[test]
fn a_missing_capability_is_named_by_agent_and_check() -> Result<()> {
    let scene = Scene::new()?;
    for (arguments, status) in [(&["agent", "--stacks"][..], 1), (&["check", "--stacks", "--", "true"], 125)]
    {
        let output = scene.lab.kleak_with(WITHOUT_PTRACE)?.args(arguments).output()?;
        let error = String::from_utf8(output.stderr)?;
        assert_eq!(output.status.code(), Some(status), "{error}");
        assert!(error.contains("--stacks needs CAP_SYS_PTRACE"), "{error}");
    }
    Ok(())
}

/// The sizes are those in `with_names.py`, and the peer answers with twice as much.
fn assert_threads_and_bytes(finding: &Value) {
    for (fate, thread, sent) in [("leaked", "audit-#", 200), ("closed", "checkout-#", 1000)] {
        let seen = &finding["evidence"][fate];
        let sockets = seen["sockets"].as_u64().unwrap_or(0);
        assert!(sockets >= 40, "{finding}");
        // The opener is known only of those that were opened since the process came under suspicion.
        let followed = if fate == "leaked" { &finding["evidence"]["traced"] } else { &seen["sockets"] };
        let threads = json!([{"thread": thread, "sockets": followed}]);
        let expected =
            json!({"sockets": sockets, "sent_bytes": sent, "received_bytes": 2 * sent, "threads": threads});
        assert_eq!(seen, &expected, "{finding}");
    }
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn threads_and_bytes_tell_leaked_from_closed_with_no_flag_and_no_further_capability() -> Result<()> {
    let (program, mut scene) = (programs::python(python::NEWEST, "names")?, Scene::new()?);
    let _statistics = aya::sys::enable_stats(aya::sys::Stats::RunTime)?;
    let agent = Agent::start(
        scene.lab.kleak_with(WITHOUT_PTRACE)?.arg("agent").args(programs::pace()),
        scene.lab.folder(),
    )?;
    scene.start("named", &program)?;
    let finding = scene.leak_of("named")?;
    assert_threads_and_bytes(&finding);
    assert_eq!(finding["evidence"].get("origins"), None);
    assert_eq!(Programs::of(agent.process.pid())?.spent(PER_SEND).runs, 0);
    let explanation = scene.lab.kleak(&["explain", "shop/named"])?.read()?;
    assert!(explanation.contains("audit-#") && explanation.contains("checkout-#"), "{explanation}");
    Ok(())
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn threads_and_bytes_are_given_with_the_flag_too() -> Result<()> {
    let (program, mut scene) = (programs::python(python::NEWEST, "names")?, Scene::new()?);
    let _agent = scene.agent(&[])?;
    scene.start("named", &program)?;
    assert_threads_and_bytes(&scene.leak_of("named")?);
    Ok(())
}
