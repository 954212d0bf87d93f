//! What depends on the kernel, and so runs in the VMs too.

use std::fs;

use anyhow::{Context, Result, ensure};
use xtask::{
    go,
    lab::{Agent, programs::Programs},
    python,
    shell::{PATIENCE, eventually},
    workload::Action,
};

use crate::{
    programs,
    scene::{PER_SEND, Scene, await_traced},
    sites::Expected::{LastUsed, Opened},
};

const TRACERS: [&str; 3] = ["kleak_dial", "kleak_end", PER_SEND];

/// Without this tracepoint, which came in Linux 6.3, kleak sees reads instead.
fn kernel_shows_sends() -> Result<bool> {
    let name = b"\0btf_trace_sock_send_length\0";
    Ok(fs::read("/sys/kernel/btf/vmlinux")?.windows(name.len()).any(|bytes| bytes == name))
}

#[test]
fn the_last_user_of_a_pooled_socket_is_named_and_the_opener_of_a_silent_one_or_a_pipe() -> Result<()> {
    let last_use = if kernel_shows_sends()? { "threads" } else { "threads-read" };
    // Python takes longer to start, and comes first so that nothing slows it down.
    let cases = [
        ("python-threads".into(), programs::python(python::DEBIAN, "threads")?, LastUsed(last_use)),
        ("python-socket".into(), programs::python(python::DEBIAN, "socket")?, Opened("socket")),
        ("python-pipes".into(), programs::python(python::DEBIAN, "pipes")?, Opened("pipe")),
        ("go-body".into(), programs::go(go::NEWEST, "body")?, LastUsed("body")),
        ("go-dial".into(), programs::go(go::NEWEST, "dial")?, Opened("dial")),
    ];
    Scene::new()?.play(&cases)
}

fn attached_tracers(agent: &Agent) -> Result<Vec<&'static str>> {
    let programs = Programs::of(agent.process.pid())?;
    // A leak of connections needs no hook on system calls.
    Ok(TRACERS.into_iter().chain(["kleak_open"]).filter(|name| programs.is_attached(name)).collect())
}

/// A census updates `kleak_traced_processes` first, and attaches or detaches the programs after that.
fn await_tracers(agent: &Agent, wanted: &[&str]) -> Result<()> {
    eventually(PATIENCE, || {
        let attached = attached_tracers(agent)?;
        ensure!(attached == wanted, "{attached:?} are attached, not {wanted:?}");
        Ok(())
    })
}

#[test]
fn a_program_runs_per_send_only_between_the_suspicion_and_the_answer() -> Result<()> {
    let (leaking, mut scene) = (programs::go(go::NEWEST, "body")?, Scene::new()?);
    // The kernel counts the runs of eBPF programs for as long as this descriptor is open.
    let _statistics = aya::sys::enable_stats(aya::sys::Stats::RunTime)?;
    let agent = scene.agent(&[])?;
    let runs = || Programs::of(agent.process.pid()).map(|programs| programs.spent(PER_SEND).runs);

    let pod = scene.lab.pod("shop/steady")?;
    let (mut client, mut server) = (pod.puppet("client")?, pod.puppet("server")?);
    let to = server.listen("127.0.0.1:80")?;
    // Several connections that fill slowly and then take turns would look like a pool that drains, and be traced.
    client.connect(&mut server, to, "only", 1)?;
    let mut runs_for_100_sends = || -> Result<u64> {
        let before = runs()?;
        client.each("only", &[Action::Write(200); 100])?;
        server.each("only", &[Action::Read(200); 100])?;
        runs()?.checked_sub(before).context("the count of runs fell")
    };
    agent.fresh_metrics()?;
    await_traced(&agent, 0)?;
    assert_eq!((runs_for_100_sends()?, attached_tracers(&agent)?), (0, vec![]));

    scene.start("leaking", &leaking)?;
    await_traced(&agent, 1)?;
    await_tracers(&agent, &TRACERS)?;
    assert!(runs_for_100_sends()? >= 100);

    // Tracing ends once the finding has its origin, though the leak goes on.
    scene.leak_of("leaking")?;
    await_traced(&agent, 0)?;
    await_tracers(&agent, &[])?;
    for _ in 0..3 {
        assert_eq!(agent.fresh_metrics()?.count("kleak_traced_processes", &[]), 0);
    }
    assert_eq!(runs_for_100_sends()?, 0);
    let finding = scene.leak_of("leaking")?;
    LastUsed("body").check_finding(&finding).with_context(|| finding.to_string())
}
