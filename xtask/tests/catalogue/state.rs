//! An agent with `--state`, over restarts.

use std::{fs, thread::sleep, time::Duration};

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use serde_json::{Value, json};
use xtask::{
    demo::incidents,
    lab::{Cast, Lab},
    shell::{PATIENCE, eventually},
};

const WINDOW: Duration = Duration::from_secs(4);

/// The one finding of a pod, open or cleared, once the agent that `flags` point to has it.
fn finding(lab: &Lab, flags: &[&str], pod: &str) -> Result<Value> {
    eventually(PATIENCE, || {
        let report = lab.json(&[&["findings", "--all"], flags].concat())?;
        let found: Vec<_> =
            report["findings"].as_array().into_iter().flatten().filter(|it| it["pod"] == pod).collect();
        ensure!(found.len() == 1, "{pod} does not have exactly one finding: {report}");
        Ok(found[0].clone())
    })
}

#[test]
fn over_a_kill_and_an_upgrade_findings_go_on_and_a_slow_leak_keeps_its_history() -> Result<()> {
    let lab = Lab::new()?;
    let [state, socket] = ["state", "steady.sock"].map(|name| lab.path(name));
    // The steady agent is never restarted, and so shows when the slow leak is due.
    let (flags, steady) = (["--window", "4s", "--state", &state], ["--socket", &socket]);
    let (mut agent, _steady) = (lab.agent(&flags)?, lab.agent(&[&flags[..2], &steady].concat())?);
    let mut cast = Cast::default();
    let leak = |sockets| incidents::kubelet_connections_kept(0.0..120.0, sockets);
    cast.add(&lab, &leak(2400), ("shop/fast", "app"), None)?;
    cast.add(&lab, &leak(120), ("shop/slow", "app"), None)?;
    cast.add(&lab, &incidents::kubelet_pool(300), ("shop/pool", "app"), None)?;
    let deleted = cast.add(&lab, &leak(2400), ("shop/deleted", "app"), None)?;
    let clock = cast.begin()?;
    let since = finding(&lab, &[], "fast")?["since"].clone();
    finding(&lab, &[], "deleted")?;
    deleted.delete()?;
    eventually(PATIENCE, || finding(&lab, &[], "deleted")?.get("cleared").cloned().context("it is open"))?;

    // The slow leak takes over six windows to show, so an agent that began again here would be five windows late.
    for (signal, windows) in [(Signal::KILL, 4.0), (Signal::TERM, 5.0)] {
        sleep(Duration::from_secs_f64((WINDOW.as_secs_f64() * windows - clock()).max(0.0)));
        agent.fresh_metrics()?;
        agent.process.end(signal)?;
        agent = lab.agent(&flags)?;
        assert_eq!(agent.metrics()?.count("kleak_finding", &[("pod", "fast")]), 1, "{}", agent.log()?);
    }

    let opened =
        |finding: Value| anyhow::Ok(humantime::parse_rfc3339(finding["since"].as_str().unwrap_or(""))?);
    let (restarted, steady) =
        (opened(finding(&lab, &[], "slow")?)?, opened(finding(&lab, &steady, "slow")?)?);
    assert!(restarted <= steady + WINDOW * 2, "{restarted:?}, where the other agent has {steady:?}");
    let fast = finding(&lab, &[], "fast")?;
    assert_eq!([&fast["since"], &fast["cleared"]], [&since, &Value::Null]);
    assert!(!agent.log()?.contains("pod=\"fast\""), "{}", agent.log()?);
    assert_eq!(lab.json(&["explain", "shop/deleted"])?["findings"][0]["cleared"]["reason"], "process_exited");
    let pool = lab.json(&["explain", "shop/pool"])?;
    assert_eq!(
        [&pool["findings"], &pool["groups"][0]["samples"][0]["age_is_exact"]],
        [&json!([]), &json!(true)]
    );
    cast.check()
}

#[test]
fn a_damaged_file_or_one_that_cannot_be_written_is_one_warning() -> Result<()> {
    let lab = Lab::new()?;
    let damaged = lab.folder().join("state");
    fs::write(&damaged, "kleak state 1\nnot what it was")?;
    // Not even root can make a file in /proc.
    for (path, warning) in
        [(&*damaged.to_string_lossy(), "it is damaged"), ("/proc/self/state", "cannot save the state")]
    {
        let mut agent = lab.agent(&["--window", "2s", "--state", path])?;
        eventually(PATIENCE, || {
            ensure!(agent.metrics()?.count("kleak_censuses_total", &[]) >= 8, "too few censuses");
            Ok(())
        })?;
        let lost = agent.metrics()?.count("kleak_dropped_total", &[("reason", "state")]);
        assert_eq!(agent.process.end(Signal::TERM)?.code(), Some(0));
        let log = agent.log()?;
        assert!(log.matches("WARN").count() == 1 && log.contains(warning), "{log}");
        assert!(lost > 0 || !path.starts_with("/proc"), "no failure was counted");
    }
    let agent = lab.agent(&["--window", "2s", "--state", &damaged.to_string_lossy()])?;
    assert!(agent.log()?.contains("resuming from"), "{}", agent.log()?);
    Ok(())
}
