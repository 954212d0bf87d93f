//! `kleak check`.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::Stdio,
};

use anyhow::{Context, Result};
use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};
use xtask::{
    lab::{Lab, Network, Running, remove_cgroup},
    workload::Step,
};

use crate::{
    scene::{Ran, in_order, run},
    terminal::Terminal,
};

/// Nothing listens there in a sandbox network.
const CLOSED_PORT: &str = "127.0.0.1:81";
/// Holds 120 dead descriptors for a second and a half, and releases them. See [`check`] for the variables.
const LEAK: &str =
    r#"(echo "$OPEN"; sleep 1.5; echo "$CLOSE"; sleep 1) | "$XTASK" workload suite puppet >/dev/null"#;

/// Checks a shell script, on a network of its own.
fn check(lab: &Lab, flags: &[&str], script: &str) -> Result<Ran> {
    let mut command = lab.kleak(&["check", "--window", "1.6s", "--stale-after", "200ms"])?;
    command.args(flags).args(["--", "sh", "-c", script]).current_dir(lab.folder());
    let open = Step::Connect { set: "dead".into(), to: CLOSED_PORT.parse()?, count: 120, wait: true };
    command.env("XTASK", xtask::build::xtask()?).env("OPEN", serde_json::to_string(&open)?);
    command.env("CLOSE", serde_json::to_string(&Step::Close { set: "dead".into() })?);
    let ran = Network::new()?.enter(|| run(&mut command))?;
    assert_eq!(cgroups(lab)?, 0, "a cgroup was left behind");
    Ok(ran)
}

/// How many cgroups lie directly under the lab's.
fn cgroups(lab: &Lab) -> Result<usize> {
    Ok(fs::read_dir(lab.cgroup())?.filter(|entry| entry.as_ref().is_ok_and(|it| it.path().is_dir())).count())
}

/// Starts `kleak check` on a shell script, and returns once the script has printed a line.
fn start(lab: &Lab, script: &str) -> Result<Running> {
    let mut command = lab.kleak(&["check", "--", "sh", "-c", script])?;
    let mut running = Running::start(command.stdout(Stdio::piped()).stderr(Stdio::null()))?;
    BufReader::new(running.0.stdout.as_mut().context("no pipe")?).read_line(&mut String::new())?;
    Ok(running)
}

#[test]
fn a_leak_that_was_released_before_the_end_still_fails_the_run() -> Result<()> {
    let ran = check(&Lab::new()?, &[], &format!("echo testing; {LEAK}"))?;
    ran.assert(3, "kleak check: failed, 1 leak");
    assert_eq!(ran.out, "testing\n");
    in_order(&ran.err, &["LEAK dead_fd", "suite", "120 ┤", CLOSED_PORT, "Next step"])
}

#[test]
fn a_daemonised_grandchild_is_watched_and_then_killed() -> Result<()> {
    let lab = Lab::new()?;
    let daemon = r#"(setsid sh -c '(echo "$OPEN"; exec sleep 600) | "$XTASK" workload daemon puppet' >/dev/null 2>&1 &)"#;
    let ran = check(&lab, &["--output", "json", "--report", "report.json"], &format!("{daemon}; sleep 2"))?;
    ran.assert(3, "Killed 3 processes");
    let report: Value = serde_json::from_slice(&fs::read(lab.folder().join("report.json"))?)?;
    let finding = &report["findings"][0];
    assert_eq!((&finding["kind"], &finding["process"]), (&json!("dead_fd"), &json!("daemon")));
    let pid = finding["pids"][0].as_u64().context("the finding has no pid")?;
    assert!(fs::read_link(format!("/proc/{pid}/exe")).is_err(), "the daemon still runs");
    Ok(())
}

#[test]
fn fail_on_and_ignore_choose_what_fails_and_the_commands_own_failure_wins() -> Result<()> {
    let cases = [
        (&["--fail-on", "churn, Dead-FD"][..], "", 3, "failed, 1 leak"),
        (&["--fail-on", "churn"], "", 0, "dead_fd"),
        (&["--ignore", "kind=dead_fd"], "", 0, "no findings"),
        (&[], "exit 7", 7, "1 leak"),
    ];
    std::thread::scope(|scope| {
        let runs = cases.map(|(flags, end, ..)| {
            scope.spawn(move || check(&Lab::new()?, flags, &format!("{LEAK}; {end}")))
        });
        for (ran, (.., status, words)) in runs.into_iter().zip(cases) {
            ran.join().unwrap()?.assert(status, words);
        }
        Ok(())
    })
}

#[test]
fn a_clean_run_passes_and_a_short_one_says_so() -> Result<()> {
    let lab = Lab::new()?;
    let long = check(&lab, &["--output", "json"], "sleep 3.3")?;
    assert_eq!(long.status, Some(0));
    assert_eq!(
        serde_json::from_str::<Value>(&long.err)?,
        json!({"findings": [], "verdict": "passed", "left_open": [], "too_short": false, "starved": false})
    );
    let short = run(&mut lab.kleak(&["check", "true"])?)?;
    short.assert(0, "kleak check: passed");
    in_order(&short.err, &["too short to judge growth"])?;
    let short = run(&mut lab.kleak(&["check", "--output", "json", "true"])?)?;
    assert_eq!(serde_json::from_str::<Value>(&short.err)?["too_short"], true);
    Ok(())
}

#[test]
fn an_inherited_ignored_sigchld_loses_neither_the_report_nor_the_status() -> Result<()> {
    let lab = Lab::new()?;
    for (status, verdict) in [(0, "kleak check: passed"), (7, "the command ended with status 7")] {
        let mut command = lab.tool("timeout")?;
        command.args(["--signal=KILL", "60", "env", "--ignore-signal=CHLD"]).arg(lab.binary());
        run(command.args(["check", "--", "sh", "-c", &format!("exit {status}")]))?.assert(status, verdict);
    }
    Ok(())
}

#[test]
fn exit_statuses_are_those_of_a_shell() -> Result<()> {
    let lab = Lab::new()?;
    check(&lab, &[], "kill -KILL $$")?.assert(137, "the command ended with status 137");
    run(&mut lab.kleak(&["check", "--", "no-such-program"])?)?.assert(127, "cannot run no-such-program");
    run(&mut lab.kleak(&["check", "--", "/dev/null"])?)?.assert(126, "Permission denied");
    for (flags, cause) in
        [(["--report", "missing/report"], "cannot write"), (["--cgroup", "."], "not a cgroup v2")]
    {
        let ran = check(&lab, &flags, "echo ran")?;
        ran.assert(125, cause);
        assert_eq!(ran.out, "");
    }
    check(&lab, &["--report", "/dev/full"], "true")?.assert(125, "cannot write the report");
    Ok(())
}

#[test]
fn the_command_starts_in_a_cgroup_below_ours_also_where_only_v2_is_mounted() -> Result<()> {
    let lab = Lab::new()?;
    let check = r#"exec "$0" check -- grep ^0:: /proc/self/cgroup"#;
    let only_v2 = format!("umount -R /sys/fs/cgroup && mount -t cgroup2 none /sys/fs/cgroup && {check}");
    for (namespaces, script, cgroup) in
        [("--mount", check, "/tools/kleak-check-"), ("-mC", &only_v2, "0::/kleak-check-")]
    {
        let mut command = lab.tool("unshare")?;
        let ran =
            run(command.env_remove("KLEAK_CGROUP").args([namespaces, "sh", "-c", script]).arg(lab.binary()))?;
        ran.assert(0, "kleak check:");
        in_order(&ran.out, &[cgroup])?;
    }
    Ok(())
}

#[test]
fn signals_reach_the_command_and_its_answer_is_passed_on() -> Result<()> {
    let lab = Lab::new()?;
    let handled = "trap 'exit 42' HUP; echo ready; sleep 600 & wait";
    assert_eq!(start(&lab, handled)?.end(Signal::HUP)?.code(), Some(42));
    assert_eq!(start(&lab, "echo ready; exec sleep 600")?.end(Signal::TERM)?.code(), Some(143));
    assert_eq!(cgroups(&lab)?, 0);

    let mut nohup = lab.tool("nohup")?;
    run(nohup.arg(lab.binary()).args(["check", "--", "sh", "-c", "kill -HUP $$"]))?.assert(0, "kleak check:");
    Ok(())
}

#[test]
fn ctrl_c_reaches_the_command_once() -> Result<()> {
    let lab = Lab::new()?;
    let suite = "n=0; trap 'n=$((n+1)); echo interrupt $n' INT; trap 'echo total $n; exit 5' USR1
                 echo $PPID >pid; echo ready; while :; do sleep 0.05; done";
    fs::write(lab.folder().join("suite"), suite)?;
    let terminal = Terminal::open(&lab, 80, 24, "$KLEAK check -- sh suite")?;
    terminal.shows(&["ready"])?;
    // Two signals that come together merge into one. So kleak stays stopped until the command has handled the
    // terminal's, and one that kleak passed on would count as a second.
    kill_process(terminal.pid()?, Signal::STOP)?;
    terminal.press(&["C-c"])?;
    terminal.shows(&["interrupt 1"])?;
    kill_process(terminal.pid()?, Signal::CONT)?;
    kill_process(terminal.pid()?, Signal::USR1)?;
    terminal.shows(&["total 1", "status=5"]).map(drop)
}

#[test]
fn the_next_run_removes_the_cgroup_of_a_killed_one_and_not_of_a_live_one() -> Result<()> {
    let lab = Lab::new()?;
    let mut killed = start(&lab, "echo ready; exec sleep 600")?;
    killed.end(Signal::KILL)?;
    let mut entries = fs::read_dir(lab.cgroup())?.flatten().map(|entry| entry.path());
    let abandoned = entries.find(|path| path.is_dir()).context("no cgroup")?;
    remove_cgroup(&abandoned)?;
    fs::create_dir(&abandoned)?;

    let mut live = start(&lab, "echo ready; exec sleep 600")?;
    assert!(!abandoned.exists());
    run(&mut lab.kleak(&["check", "true"])?)?.assert(0, "");
    assert_eq!(cgroups(&lab)?, 1);
    assert_eq!(live.end(Signal::TERM)?.code(), Some(143));
    Ok(())
}
