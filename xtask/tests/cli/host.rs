//! kleak on a plain host: with no agent, and as its systemd unit runs it.

use std::{
    fs,
    io::Read,
    process::{Command, Stdio},
};

use anyhow::{Context, Result};
use serde_json::Value;
use xtask::{
    lab::{Agent, Lab, Network, Running, kleak_as_nobody},
    shell::{Run, root},
    tools,
    workload::Step,
};

use crate::scene::{in_order, run};

#[test]
fn with_no_agent_one_command_names_the_folder_or_the_peer_that_fills_a_process() -> Result<()> {
    let (lab, network) = (Lab::new()?, Network::new()?);
    let mut server = lab.outside(&network)?.puppet("database")?;
    let mut client = lab.pod_on(&network, "shop/dialer")?.puppet("dialer")?;
    let address = server.listen("127.0.0.1:5432")?;
    client.connect(&mut server, address, "all", 900)?;
    let spool = lab.folder().join("spool");
    fs::create_dir(&spool)?;
    let script = "import resource, time\nresource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))\n\
        files = [open(f'{n}.csv', 'w') for n in range(900)]\nprint(flush=True)\ntime.sleep(60)";
    let mut python = lab.pod("shop/spooler")?.command("/usr/bin/python3")?;
    let mut spooler = Running::start(python.args(["-c", script]).current_dir(&spool).stdout(Stdio::piped()))?;
    spooler.0.stdout.as_mut().context("no pipe")?.read_exact(&mut [0])?;

    let folder = spool.display().to_string();
    for (question, parts) in [
        (&["explain", "spooler"][..], &["88%", &folder, "900"][..]),
        (&["scan"], &["88%", &folder, "900"]),
        (&["explain", "dialer"], &["900", "127.0.0.1:5432"]),
        (&["clients", ":5432"], &["shop/dialer", "900"]),
        (&["top"], &["shop/dialer", "127.0.0.1:5432", "900"]),
    ] {
        let ran = run(lab.kleak(question)?.env_remove("KLEAK_SOCKET"))?;
        in_order(&ran.out, parts).with_context(|| format!("{question:?}: {}", ran.err))?;
    }
    Ok(())
}

#[test]
fn systemd_accepts_the_unit_and_the_agent_works_with_just_its_capabilities() -> Result<()> {
    tools::apt(&["systemd"])?;
    let lab = Lab::new()?;
    let unit = fs::read_to_string(root().join("deploy/systemd/kleak.service"))?;
    let copy = lab.folder().join("kleak.service");
    fs::write(&copy, unit.replace("/usr/local/bin/kleak", &lab.binary().display().to_string()))?;
    assert_eq!(run(Command::new("systemd-analyze").arg("verify").arg(copy))?.quiet_success(), "");

    let setting =
        |key: &str| unit.lines().find_map(|line| line.strip_prefix(key)).context("the unit lacks a key");
    let capabilities = setting("AmbientCapabilities=")?.to_lowercase().replace("cap_", "+").replace(' ', ",");
    Command::new("chown").args(["--recursive", "65534"]).arg(lab.folder()).run()?;
    let (variable, value) = setting("Environment=")?.split_once('=').context("no NAME=VALUE")?;
    let mut agent = kleak_as_nobody(Command::new("sh"), &[&capabilities])?;
    agent.args(["agent", "--state", &lab.path("state"), "--window", "4s"]).env(variable, value);
    agent.envs(lab.kleak(&[])?.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let mut app = lab.pod("shop/cart")?.puppet("app")?;
    app.take(&Step::Unconnected { count: 3 })?;
    let agent = Agent::start(&mut agent, lab.folder())?;

    assert_eq!(lab.json(&["explain", "shop/cart"])?["groups"][0]["sockets"]["dead"], 3);
    for line in agent.log()?.lines() {
        let line: Value = serde_json::from_str(line)?;
        assert!(line["level"] != "ERROR" && line["message"].is_string(), "{line}");
    }
    Ok(())
}
