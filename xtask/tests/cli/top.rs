//! `kleak top`, in a real terminal.

use anyhow::{Result, ensure};
use rustix::process::{Signal, kill_process};
use xtask::{
    lab::Lab,
    shell::{PATIENCE, eventually},
};

use crate::{
    scene::{HEALTHY, LEAKING, QUICK, Scene, leak},
    terminal::Terminal,
};

/// Says `modes kept` if the terminal's modes are as they were before.
const TOP: &str = r#"before=$(stty -g); sh -c 'echo $$ >pid; exec $KLEAK top'; top=$?
                     [ "$before" = "$(stty -g)" ] && echo modes kept; (exit $top)"#;

#[test]
fn it_sorts_filters_resizes_and_explains() -> Result<()> {
    let mut scene = Scene::new(&[])?;
    let top = Terminal::open(&scene.lab, 160, 50, TOP)?;
    top.shows(&["worker-1: 1 leak", "CONTAINER", LEAKING, "dead_fd", HEALTHY, "120 descriptors held"])?;
    leak(&mut scene.leaker, &mut scene.gateway, 15)?;
    top.shows(&[LEAKING, " 135 ", "█", "dead_fd"])?;

    top.press(&["s"])?;
    top.shows(&[HEALTHY, LEAKING, "sort: held"])?;
    top.press(&["Down", "Enter"])?;
    top.shows(&[LEAKING, "LEAK dead_fd", "Next step", "Esc back"])?;
    top.press(&["Escape"])?;
    top.shows(&["sort: held"])?;

    top.press(&["/", "POOL 5432", "Enter"])?;
    top.shows_without(&[HEALTHY, "note: 200 unused connections", "filter: POOL 5432", "1/1"], LEAKING)?;
    top.press(&["/", "q", "Enter"])?;
    top.shows(&["No group matches"])?;
    top.press(&["Escape"])?;
    top.shows(&["1/2"])?;

    top.tmux(&["resize-window", "-x", "3", "-y", "1"])?;
    top.shows(&["q"])?;
    top.tmux(&["resize-window", "-x", "80", "-y", "24"])?;
    top.shows_without(&["FINDING", "shop/check", "…", "x2k4p", "dead_fd", "1/2"], "CONTAINER")?;
    top.press(&["q"])?;
    top.shows(&["modes kept", "status=0"])?;
    top.await_restored()
}

#[test]
fn a_signal_or_ctrl_c_restores_the_terminal() -> Result<()> {
    let lab = Lab::new()?;
    let _agent = lab.agent(&QUICK)?;
    for (signal, status) in
        [(Some(Signal::TERM), "status=143"), (Some(Signal::INT), "status=130"), (None, "status=0")]
    {
        let top = Terminal::open(&lab, 80, 24, TOP)?;
        top.shows(&["No TCP connections"])?;
        match signal {
            Some(signal) => kill_process(top.pid()?, signal)?,
            None => top.press(&["C-c"])?,
        }
        top.shows(&["modes kept", status])?;
        top.await_restored()?;
    }
    Ok(())
}

#[test]
fn it_outlasts_a_restart_of_the_agent_and_not_its_terminal() -> Result<()> {
    let lab = Lab::new()?;
    let first = lab.agent(&["--node", "first", "--window", "4s"])?;
    let top = Terminal::open(&lab, 80, 24, TOP)?;
    top.shows(&["first: no findings"])?;
    drop(first);
    top.shows(&["Not up to date: no agent is running"])?;
    let _second = lab.agent(&["--node", "second"])?;
    top.shows_without(&["second: no findings"], "Not up to date")?;

    let program = format!("/proc/{}/exe", top.pid()?);
    top.tmux(&["kill-server"])?;
    eventually(PATIENCE, || {
        ensure!(std::fs::read_link(&program).is_err(), "top still runs");
        Ok(())
    })
}
