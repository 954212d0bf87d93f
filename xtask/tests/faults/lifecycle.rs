//! Starting, stopping and hanging.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::Stdio,
};

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use xtask::{
    lab::{Lab, Running, http_get, metrics_address, process},
    shell::{PATIENCE, eventually},
};

use crate::QUICK;

#[test]
fn sigterm_and_sigint_end_the_agent_with_status_0_and_remove_its_socket() -> Result<()> {
    let lab = Lab::new()?;
    for signal in [Signal::TERM, Signal::INT] {
        let mut agent = lab.agent(&[])?;
        assert!(lab.folder().join("kleak.sock").exists());
        assert_eq!(agent.process.end(signal)?.code(), Some(0));
        assert!(!lab.folder().join("kleak.sock").exists());
    }
    Ok(())
}

#[test]
fn kill_9_leaves_nothing_in_the_kernel_and_the_next_start_works() -> Result<()> {
    let lab = Lab::new()?;
    let mut agent = lab.agent(&[])?;
    let ids = |key| -> Result<Vec<u32>> {
        let values = process::descriptor_values(agent.process.pid(), key)?;
        Ok(values.into_iter().flat_map(u32::try_from).collect())
    };
    let (programs, maps) = (ids("prog_id")?, ids("map_id")?);
    let loaded = || {
        let programs =
            aya::programs::loaded_programs().flatten().filter(|program| programs.contains(&program.id()));
        (programs.count(), maps.iter().filter(|id| aya::maps::MapInfo::from_id(**id).is_ok()).count())
    };
    assert!(loaded().0 >= 5 && loaded().1 >= 5, "{:?}", loaded());
    agent.process.end(Signal::KILL)?;
    eventually(PATIENCE, || {
        ensure!(loaded() == (0, 0), "programs and maps left: {:?}", loaded());
        Ok(())
    })?;

    let _again = lab.agent(&["--listen", &agent.address.to_string()])?;
    assert_eq!(lab.json(&["findings"])?["findings"], serde_json::json!([]));
    Ok(())
}

#[test]
fn a_second_agent_on_the_same_port_or_socket_is_refused_and_harms_nothing() -> Result<()> {
    let lab = Lab::new()?;
    let first = lab.agent(&[])?;
    let (address, elsewhere) = (first.address.to_string(), lab.path("other.sock"));
    for (flags, culprit) in
        [(&["--listen", &address, "--socket", &elsewhere][..], &*address), (&[], "kleak.sock")]
    {
        let second = lab.kleak(&["agent"])?.args(flags).output()?;
        let message = String::from_utf8(second.stderr)?;
        assert_eq!(second.status.code(), Some(1), "{message}");
        assert!(message.contains("another agent") && message.contains(culprit), "{message}");
    }
    assert_eq!(first.get("/healthz")?.0, 200);
    lab.json(&["findings"]).map(drop)
}

#[test]
fn an_agent_whose_log_pipe_closes_carries_on() -> Result<()> {
    let lab = Lab::new()?;
    let mut command = lab.kleak(&["agent", "--log-level", "debug"])?;
    let mut agent = Running::start(command.args(QUICK).stderr(Stdio::piped()))?;
    // Our end of the pipe closes as soon as the address is found.
    let address = BufReader::new(agent.0.stderr.take().context("no pipe")?)
        .lines()
        .map_while(Result::ok)
        .find_map(|line| metrics_address(&line))
        .context("no address")?;

    // At the debug level each listener makes it write a line.
    let mut server = lab.pod("shop/cart")?.puppet("app")?;
    for port in ["80", "81", "82"] {
        server.listen(&format!("127.0.0.1:{port}"))?;
        eventually(PATIENCE, || {
            ensure!(
                http_get(address, "/metrics")?.1.contains(&format!("destination=\":{port}\"")),
                "no listener on {port}"
            );
            Ok(())
        })?;
    }
    assert_eq!(agent.end(Signal::TERM)?.code(), Some(0));
    Ok(())
}

#[test]
#[expect(unsafe_code, reason = "only ptrace stops one thread of a process")]
fn a_wedged_census_fails_healthz_and_dates_its_answers_until_it_moves_again() -> Result<()> {
    let lab = Lab::new()?;
    let agent = lab.agent(&["--interval", "500ms"])?;
    let mut threads = fs::read_dir(format!("/proc/{}/task", agent.process.pid()))?.flatten();
    let census = threads
        .find(|thread| fs::read_to_string(thread.path().join("comm")).is_ok_and(|name| name == "census\n"));
    let census: libc::pid_t = census.context("no census thread")?.file_name().to_string_lossy().parse()?;
    let ptrace = |request| {
        // SAFETY: these requests take no pointer, and the thread is our own child's.
        assert_eq!(unsafe { libc::ptrace(request, census, 0_usize, 0_usize) }, 0);
    };
    let await_health = |status| {
        eventually(PATIENCE, || {
            let answer = agent.get("/healthz")?;
            ensure!(answer.0 == status, "{answer:?}");
            Ok(answer.1)
        })
    };

    await_health(200)?;
    ptrace(libc::PTRACE_SEIZE);
    ptrace(libc::PTRACE_INTERRUPT);
    let verdict = await_health(503);
    let asked = lab.kleak(&["findings"])?.output();
    ptrace(libc::PTRACE_DETACH);
    assert!(verdict?.starts_with("no census has finished for"));
    assert!(String::from_utf8(asked?.stderr)?.contains("no census has finished for"));
    await_health(200).map(drop)
}
