//! `kleak check` on real test suites of a few seconds. `xtask/suites` has them.

use std::fs;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use xtask::{
    lab::{Lab, Network},
    suites::Suite,
};

use crate::{
    backend::{ADDRESS, Backend},
    scene::{Ran, in_order, run},
};

/// Checks the tests of `suite` that have `word` in their names, and make `calls` calls each. The suite must pass.
fn check(suite: Suite, word: &str, calls: usize, flags: &[&str]) -> Result<(Ran, String)> {
    let (lab, network, tests) = (Lab::new()?, Network::new()?, suite.command(word)?);
    let (backend, report) = (Backend::start(&network, calls)?, lab.folder().join("report"));
    let mut command = lab.kleak(&["check", "--report"])?;
    // A shell's background job ignores SIGINT, and then Python gives no sign of its end.
    command
        .arg(&report)
        .args(flags)
        .args(["--", "env", "--default-signal=INT"])
        .arg(tests.get_program())
        .args(tests.get_args());
    for (name, value) in tests.get_envs() {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    command.env("BACKEND_URL", format!("http://{ADDRESS}")).env("CALLS", calls.to_string());
    command.env("no_proxy", "127.0.0.1").current_dir(tests.get_current_dir().context("no folder")?);
    let ran = network.enter(|| run(&mut command))?;
    // The tests named `each_...` call servers of their own, and not the backend.
    let has_called = word.starts_with("each") || backend.requests() >= calls;
    assert!(matches!(ran.status, Some(0 | 3)) && has_called, "{suite:?} failed: {ran:#?}");
    Ok((ran, fs::read_to_string(report)?))
}

/// The status, and `sockets` and `is_leak` of each entry in `left_open`.
fn outcome(suite: Suite, word: &str, calls: usize, flags: &[&str]) -> Result<(i32, Value)> {
    let (ran, report) = check(suite, word, calls, &[&["--output", "json"], flags].concat())?;
    let report: Value = serde_json::from_str(&report)?;
    let brief = |entry: &Value| {
        let group = json!([entry["process"], entry["direction"], entry["destination"]]);
        assert_eq!(group, json!([process(suite), "outbound", ADDRESS]), "{report}");
        json!([entry["sockets"], entry["is_leak"]])
    };
    let entries = report["left_open"].as_array().context("no left_open")?;
    Ok((ran.status.context("no status")?, entries.iter().map(brief).collect()))
}

/// The name of the process that runs a suite's tests.
fn process(suite: Suite) -> &'static str {
    match suite {
        Suite::Go => "orders.test",
        Suite::Python => "python3",
        Suite::Node => "node",
        Suite::Java => "java",
    }
}

const ALL: [Suite; 4] = [Suite::Go, Suite::Python, Suite::Node, Suite::Java];
/// For the tests that the Java suite does not have.
const WITHOUT_JAVA: [Suite; 3] = [Suite::Go, Suite::Python, Suite::Node];

/// Runs `test` for each suite, side by side, in a thread of the suite's name.
fn for_each<const N: usize>(suites: [Suite; N], test: impl Fn(Suite) -> Result<()> + Sync) -> Result<()> {
    std::thread::scope(|scope| {
        let threads = suites.map(|suite| {
            let (thread, test) = (std::thread::Builder::new().name(format!("{suite:?}")), &test);
            thread.spawn_scoped(scope, move || test(suite).with_context(|| format!("{suite:?}")))
        });
        threads.into_iter().try_for_each(|thread| thread?.join().ok().context("a suite's test panicked")?)
    })
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn a_clean_suite_passes_even_max_open_0_though_it_closes_a_shared_connection_last() -> Result<()> {
    for_each(WITHOUT_JAVA, |suite| {
        for flags in [&[][..], &["--max-open", "0"]] {
            assert_eq!(outcome(suite, "clean", 22, flags)?, (0, json!([])), "{flags:?}");
        }
        Ok(())
    })
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn a_suite_that_leaks_25_connections_fails_and_the_report_names_their_destination() -> Result<()> {
    for_each(WITHOUT_JAVA, |suite| {
        assert_eq!(outcome(suite, "leak", 25, &[])?, (3, json!([[25, true]])));
        let (ran, report) = check(suite, "leak", 25, &[])?;
        ran.assert(3, "kleak check: failed");
        [process(suite), ADDRESS, "25 "].iter().try_for_each(|part| in_order(&report, &[part]))
    })
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn with_stacks_the_test_that_leaks_is_named() -> Result<()> {
    for (suite, test) in
        [(Suite::Go, "orders.TestLeakOfBodies"), (Suite::Python, "test_leak_of_a_session_per_tenant")]
    {
        let report: Value =
            serde_json::from_str(&check(suite, "leak", 25, &["--stacks", "--output", "json"])?.1)?;
        assert_eq!(report["left_open"][0]["origins"][0]["function"], test, "{report}");
    }
    Ok(())
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn twelve_leaks_fail_and_three_fail_only_a_lower_max_open() -> Result<()> {
    // One at a time, since a starved kleak is late to read their stacks.
    for suite in ALL {
        assert_eq!(outcome(suite, "leak", 12, &[])?, (3, json!([[12, true]])), "{suite:?}");
    }
    for_each(ALL, |suite| {
        for (flags, status) in [(&[][..], 0), (&["--max-open", "2"], 3)] {
            assert_eq!(outcome(suite, "leak", 3, flags)?, (status, json!([[3, false]])), "{flags:?}");
        }
        Ok(())
    })
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn with_a_server_for_each_case_only_the_suite_that_leaks_fails() -> Result<()> {
    for suite in ALL {
        let (ran, report) = check(suite, "each_tidy", 30, &[])?;
        // Go and Node also succeed when no test has the name, so the runner must say that the test ran.
        let proof = match suite {
            Suite::Go => "--- PASS: TestEachTidy ",
            Suite::Python => "1 passed",
            Suite::Node => "ok 1 - each_tidy",
            // The list of failures. `JUnit` counts an unknown name as one.
            Suite::Java => "[]",
        };
        assert!(ran.out.contains(proof), "{suite:?} ran no test: {ran:#?}");
        assert!(ran.status == Some(0) && ran.err.contains("passed"), "{suite:?}: {report}");
        let (ran, report) = check(suite, "each_sloppy", 30, &[])?;
        assert!(
            ran.status == Some(3) && ran.err.contains("failed, 30 leaked connections in"),
            "{suite:?}: {report}"
        );
    }
    Ok(())
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn max_open_0_passes_an_idle_keepalive_and_fails_one_forgotten_connection() -> Result<()> {
    for (word, status, suites) in [("keepalive", 0, &ALL[..]), ("single", 3, &[Suite::Python, Suite::Node])] {
        for suite in suites {
            let (ran, report) = check(*suite, word, 1, &["--max-open", "0"])?;
            assert_eq!(ran.status, Some(status), "{suite:?}, {word}: {report}");
        }
    }
    Ok(())
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn a_pool_that_was_opened_in_a_burst_and_never_closed_fails_only_max_open() -> Result<()> {
    for_each(WITHOUT_JAVA, |suite| {
        // Node closes the whole pool itself as it ends, and kleak cannot tell that from a test's own clean-up.
        let (listed, strict) = if suite == Suite::Node { (json!([]), 0) } else { (json!([[22, false]]), 3) };
        assert_eq!(outcome(suite, "burst", 22, &[])?, (0, listed.clone()));
        assert_eq!(outcome(suite, "burst", 22, &["--max-open", "0"])?, (strict, listed));
        Ok(())
    })
}

#[test]
#[ignore = "`cargo xtask compat` runs it"]
fn an_ignored_destination_fails_neither_rule() -> Result<()> {
    for_each(WITHOUT_JAVA, |suite| {
        let flags = ["--max-open", "0", "--ignore", &format!("destination={ADDRESS}")];
        check(suite, "leak", 25, &flags)?.0.assert(0, "kleak check: passed");
        Ok(())
    })
}
