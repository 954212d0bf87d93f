//! `kleak scan`.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

use anyhow::Result;
use serde_json::json;
use xtask::{
    lab::Lab,
    shell::{PATIENCE, eventually},
};

use crate::{
    scene::{HEALTHY, LEAKING, Scene, in_order, leak, run},
    terminal::Terminal,
};

#[test]
fn a_leak_comes_before_a_larger_healthy_pool() -> Result<()> {
    let scene = Scene::new(&[])?;
    let table = scene.run(&["scan", "--stale-after", "300ms"])?.quiet_success();
    let worst = [LEAKING, "checkout", "120", "dead_fd\n"];
    let rest = [HEALTHY, "127.0.0.1:5432", "200", "120 descriptors held", "320 sockets in 2 groups: 1 leak"];
    in_order(&table, &[&["POD", "FINDING\n"][..], &worst, &rest].concat())?;

    let scanned = scene.lab.json(&["scan", "--stale-after", "300ms"])?;
    assert_eq!(scanned["findings"][0]["pids"], json!([scene.leaker.pid()]));
    let expected = json!({
        "namespace": "shop", "pod": "pool-0", "container": "app", "unit": "", "process": "pooler", "direction": "outbound",
        "destination": "127.0.0.1:5432", "pids": [scene.pooler.pid()], "sockets": {"established": 200}, "stale": {"established": 200},
    });
    assert_eq!(scanned["groups"][1], expected);
    Ok(())
}

#[test]
fn an_empty_node_says_so() -> Result<()> {
    let lab = Lab::new()?;
    assert_eq!(lab.json(&["scan"])?, json!({"findings": [], "groups": [], "processes": []}));
    in_order(&run(&mut lab.kleak(&["scan"])?)?.quiet_success(), &["0 sockets in 0 groups: no findings"])
}

#[test]
fn hostile_process_names_stay_plain_text_in_every_table() -> Result<()> {
    let mut scene = Scene::new(&[])?;
    let pod = scene.lab.pod_on(&scene.network, "odd/names")?;
    let mut process = pod.puppet(OsStr::from_bytes(b"a\n\x1b[2J\"\xff\r\x07z"))?;
    leak(&mut process, &mut scene.gateway, 120)?;
    let commands =
        [&["findings"][..], &["explain", "odd/names"], &["top"], &["scan", "--stale-after", "300ms"]];
    for command in commands {
        let out = eventually(PATIENCE, || {
            let out = scene.run(command)?.out;
            in_order(&out, &["a\\n\\u{1b}[2J\"\u{fffd}\\r\\u{7}z"]).map(|()| out)
        })?;
        assert!(out.chars().all(|character| character == '\n' || !character.is_control()), "{out:?}");
    }
    Ok(())
}

#[test]
fn no_line_is_wider_than_the_terminal() -> Result<()> {
    let scene = Scene::new(&[])?;
    let script = format!(
        "$KLEAK scan --stale-after 300ms; $KLEAK findings; $KLEAK explain {LEAKING}; $KLEAK explain {HEALTHY}"
    );
    for (columns, pod) in [(160, LEAKING), (80, "x2k4p"), (50, "shop/")] {
        let terminal = Terminal::open(&scene.lab, columns, 200, &script)?;
        let screen = terminal.shows(&[pod, "120", "dead_fd", "Next step", "status=0"])?;
        let widest = screen.lines().map(|line| line.trim_end().chars().count()).max();
        assert!(widest <= Some(columns.into()), "at {columns} columns:\n{screen}");
    }
    Ok(())
}

#[test]
fn colour_is_for_terminals_that_want_it() -> Result<()> {
    let scene = Scene::new(&[])?;
    let cases = [
        ("$KLEAK findings", true),
        ("NO_COLOR= $KLEAK findings", true),
        ("NO_COLOR=1 $KLEAK findings", false),
        ("TERM=dumb $KLEAK findings", false),
        ("$KLEAK findings | cat", false),
        ("$KLEAK top", true),
        ("NO_COLOR=1 $KLEAK top", false),
    ];
    for (script, coloured) in cases {
        let terminal = Terminal::open(&scene.lab, 100, 20, script)?;
        terminal.shows(&["120 descriptors"])?;
        assert_eq!(terminal.has_red()?, coloured, "{script}");
    }
    Ok(())
}
