//! Flags, variables and mistakes.

use std::process::Command;

use anyhow::Result;
use xtask::{lab::Lab, shell::root};

use crate::scene::{LEAKING, Scene, run};

const COMMANDS: [&str; 9] =
    ["agent", "scan", "findings", "explain", "clients", "top", "check", "replay", "doctor"];

#[test]
fn bad_usage_exits_2_and_names_the_cause() -> Result<()> {
    let lab = Lab::new()?;
    let mistakes = [
        ("agent --window 0", "longer than zero"),
        ("agent --window -5s", "longer than zero"),
        ("agent --window 10", "unit"),
        ("agent --window 1s", "at least 1.6s"),
        ("agent --interval 50ms", "the least is 100ms"),
        ("agent --window 8s --interval 1s", "a 16th of the window, 500ms"),
        ("check --interval 1s -- true", "too long for --window 10s"),
        ("scan --stale-after soon", "--stale-after"),
        ("agent --ignore colour=red", "unknown field `colour`"),
        ("agent --ignore kind=leaky", "no kind is called `leaky`"),
        ("agent --listen 9747", "127.0.0.1:9747"),
        ("agent --max-series 0", "--max-series"),
        ("agent --goroutines=perhaps", "boolean"),
        ("check --fail-on dead_fd,goroutines -- true", "--fail-on goroutines needs --goroutines"),
        ("check --fail-on dead_fd,nope -- true", "no kind is called `nope`"),
        ("check --max-open many -- true", "--max-open"),
        ("check --max-open=-1 -- true", "--max-open"),
        ("check --max-open 1.5 -- true", "--max-open"),
        ("check", "COMMAND"),
        ("explain", "NAMESPACE/POD"),
        ("explain shop/", "default/web-0"),
        ("explain shop/svc/web", "svc is no kind of pod or workload"),
        ("explain web-0 web-1", "web-0 is no kind of pod or workload"),
        ("findings --output html", "table, json"),
        ("clients postgres", "as in svc/pg"),
        ("explain 4711", "--pid 4711"),
        ("findings --output yaml", "table, json"),
    ];
    for (line, cause) in mistakes {
        run(&mut lab.kleak(&line.split(' ').collect::<Vec<_>>())?)?.assert(2, cause);
    }
    run(lab.kleak(&["agent"])?.env("KLEAK_WINDOW", "0s"))?.assert(2, "KLEAK_WINDOW is set");
    Ok(())
}

#[test]
fn without_an_agent_each_query_exits_1_with_one_line() -> Result<()> {
    let lab = Lab::new()?;
    for query in [&["findings"][..], &["explain", "a/b"], &["top"]] {
        let ran = run(lab.kleak(query)?.env("RUST_BACKTRACE", "1"))?;
        ran.assert(1, "no agent is running at");
        assert_eq!((ran.out.len(), ran.err.lines().count()), (0, 1), "{ran:#?}");
    }
    Ok(())
}

#[test]
fn every_flag_has_a_variable_and_a_place_in_the_manual() -> Result<()> {
    let lab = Lab::new()?;
    let manual = std::fs::read_to_string(root().join("docs/commands.md"))?;
    for command in COMMANDS {
        let help = run(&mut lab.kleak(&[command, "--help"])?)?.quiet_success();
        let rows = help.lines().filter(|line| line.starts_with("  -") || line.starts_with("      --"));
        let flags = rows.filter_map(|row| row.split_once("--")?.1.split([' ', '[']).next());
        let flags: Vec<_> = flags.filter(|&flag| flag != "help").collect();
        assert!(flags.contains(&"log-level"), "{help}");
        for flag in flags {
            let variable = format!("KLEAK_{}]", flag.to_uppercase().replace('-', "_"));
            // `--namespace` has no variable: KLEAK_NAMESPACE is the kubectl plugin's, and means the agents' namespace.
            assert_eq!(help.contains(&variable), flag != "namespace", "{command} and {variable}");
            assert!(manual.contains(&format!("`--{flag}")), "the manual lacks --{flag}");
        }
    }
    Ok(())
}

#[test]
fn variables_are_read_as_people_write_them() -> Result<()> {
    let scene = Scene::new(&["--ignore", " pod=other; namespace=shop, kind=dead_fd;"])?;
    let lists_muted = |all: &str| -> Result<bool> {
        let mut findings = scene.lab.kleak(&["findings"])?;
        let out = run(findings.env("KLEAK_ALL", all).env("KLEAK_OUTPUT", ""))?.quiet_success();
        Ok(out.contains(LEAKING) && out.contains("[muted]"))
    };
    for (value, meaning) in
        [("1", true), ("True", true), ("yes", true), ("0", false), ("off", false), ("", false)]
    {
        assert_eq!(lists_muted(value)?, meaning, "KLEAK_ALL={value}");
    }

    let mut scan = scene.lab.kleak(&["scan", "--stale-after", "0.3s"])?;
    scan.env("KLEAK_OUTPUT", "JSON").env("KLEAK_IGNORE", "pod=other;kind=dead_fd");
    let scanned = run(scan.env("KLEAK_APISERVER", "127.0.0.1:6443, 127.0.0.1:5432"))?.quiet_success();
    let scanned: serde_json::Value = serde_json::from_str(&scanned)?;
    assert_eq!(scanned["findings"], serde_json::json!([]));
    assert_eq!(scanned["groups"][0]["destination"], "apiserver");
    Ok(())
}

#[test]
fn the_bash_completions_complete_a_flag() -> Result<()> {
    let script = r#"source <("$0" completions bash); COMP_WORDS=(kleak check --fail); COMP_CWORD=2
                    _kleak kleak --fail check; echo "${COMPREPLY[@]}""#;
    let completed = run(Command::new("bash").args(["-c", script]).arg(Lab::new()?.binary()))?;
    assert_eq!(completed.quiet_success(), "--fail-on\n");
    Ok(())
}

#[test]
fn a_closed_pipe_is_no_error_and_a_full_disk_is_one() -> Result<()> {
    let scene = Scene::new(&[])?;
    let commands = [
        &["scan"][..],
        &["findings", "-o", "json"],
        &["explain", LEAKING],
        &["top"],
        &["completions", "zsh"],
    ];
    for command in commands {
        let closed = std::io::pipe()?.1;
        run(scene.lab.kleak(command)?.stdout(closed))?.quiet_success();
        let full = std::fs::File::options().write(true).open("/dev/full")?;
        run(scene.lab.kleak(command)?.stdout(full))?.assert(1, "cannot write to standard output");
    }
    Ok(())
}
