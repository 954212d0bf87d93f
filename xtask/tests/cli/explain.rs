//! `kleak findings` and `kleak explain`.

use anyhow::{Context, Result, ensure};
use serde_json::json;
use xtask::shell::{PATIENCE, eventually};

use crate::scene::{GATEWAY, HEALTHY, LEAKING, Scene, in_order, leak, run};

#[test]
fn a_leak_is_explained_from_verdict_to_next_step() -> Result<()> {
    let scene = Scene::new(&[])?;
    let pid = scene.leaker.pid().to_string();
    let story = [
        "on worker-1: 1 leak",
        "LEAK dead_fd",
        &format!("checkout, pid {pid}, in container app"),
        "descriptors in use",
        "120 ┤",
        "█",
        "FD",
        "dead",
        GATEWAY,
        "Causes",
        "Next step",
    ];
    for target in [&[LEAKING][..], &["--pid", &pid]] {
        in_order(&scene.run(&[&["explain"], target].concat())?.quiet_success(), &story)?;
    }

    let explained = scene.lab.json(&["explain", LEAKING])?;
    let finding = &explained["findings"][0];
    assert_eq!((&finding["kind"], &finding["node"]), (&json!("dead_fd"), &json!("worker-1")));
    let sample = &finding["samples"][0];
    let descriptor = std::fs::read_link(format!("/proc/{}/fd/{}", sample["pid"], sample["fd"]))?;
    assert!(descriptor.to_string_lossy().starts_with("socket:"));
    assert_eq!(explained["groups"][0]["sockets"], json!({"dead": 120}));
    let descriptors = std::fs::read_dir(format!("/proc/{pid}/fd"))?.count();
    assert_eq!(explained["processes"][0]["descriptors"], descriptors);
    Ok(())
}

#[test]
fn a_healthy_pod_is_explained_without_causes() -> Result<()> {
    let scene = Scene::new(&[])?;
    let text = scene.run(&["explain", HEALTHY])?.quiet_success();
    in_order(
        &text,
        &["no findings", "200 sockets in 1 group", "200 ┤", "established", "127.0.0.1:5432", "pooler"],
    )?;
    assert!(!text.contains("Causes"), "{text}");
    Ok(())
}

#[test]
fn the_evidence_outlives_the_pod() -> Result<()> {
    let Scene { lab, leaking_pod, agent: _agent, .. } = Scene::new(&[])?;
    leaking_pod.delete()?;
    eventually(PATIENCE, || {
        ensure!(lab.json(&["findings"])? == json!({"findings": []}), "still open");
        Ok(())
    })?;
    assert_eq!(lab.json(&["findings", "--all"])?["findings"][0]["cleared"]["reason"], "process_exited");
    let text = run(&mut lab.kleak(&["explain", LEAKING])?)?.quiet_success();
    in_order(&text, &["no longer running", "dead_fd", "process_exited", "120 ┤", GATEWAY, "Next step"])?;

    // A row has the finding's age, which stopped when it cleared, and then the time since, which keeps counting.
    let row = || -> Result<(String, String)> {
        let table = run(&mut lab.kleak(&["findings", "--all"])?)?.quiet_success();
        let (start, rest) = table.split_once("[cleared").context("no cleared finding")?;
        Ok((start.split_whitespace().last().unwrap_or_default().into(), rest.lines().take(1).collect()))
    };
    let (age, status) = row()?;
    let later =
        eventually(PATIENCE, || Some(row()?).filter(|row| row.1 != status).context("no time has passed"))?;
    assert_eq!(later.0, age);
    Ok(())
}

#[test]
fn pods_are_chosen_as_for_kubectl() -> Result<()> {
    let scene = Scene::new(&[])?;
    for line in ["-n shop deploy/checkout", "deployment checkout -A", "-nshop po/check", "shop/checkout"] {
        let arguments: Vec<_> = ["explain", "-o", "HTML"].into_iter().chain(line.split(' ')).collect();
        in_order(&scene.run(&arguments)?.quiet_success(), &["<h1>", LEAKING, "Linux ", "dead_fd", "<svg"])?;
    }
    for (line, is_shown) in [
        ("findings -n shop deploy/checkout", true),
        ("findings -n bank -A", true),
        ("findings -n bank", false),
        ("findings sts/pool", false),
        ("top -n shop", true),
        ("top -n bank", false),
        ("scan -n shop", true),
        ("scan -n bank", false),
    ] {
        let mut command = scene.lab.kleak(&line.split(' ').collect::<Vec<_>>())?;
        let text = run(command.env("KLEAK_NAMESPACE", "kleak"))?.quiet_success();
        assert_eq!(text.contains(LEAKING), is_shown, "{line}: {text}");
    }
    Ok(())
}

#[test]
fn a_host_process_is_shown_with_its_unit_and_its_namesake_has_no_finding() -> Result<()> {
    let mut scene = Scene::new(&[])?;
    let host = scene.lab.host(&scene.network)?;
    let (mut leaker, mut namesake) = (host.puppet("java")?, host.puppet("java")?);
    leak(&mut namesake, &mut scene.gateway, 2)?;
    leak(&mut leaker, &mut scene.gateway, 120)?;
    let explain = |pid: u32| scene.lab.json(&["explain", "--pid", &pid.to_string()]);
    let leaking = eventually(PATIENCE, || {
        let leaking = explain(leaker.pid())?;
        ensure!(leaking["findings"][0]["evidence"]["sockets"].as_u64() >= Some(120), "{leaking}");
        Ok(leaking)
    })?;
    let healthy = explain(namesake.pid())?;
    assert_eq!((&healthy["findings"], &healthy["processes"][0]["process"]), (&json!([]), &json!("java")));

    let unit = leaking["findings"][0]["unit"].as_str().filter(|unit| !unit.is_empty()).context("no unit")?;
    let text = scene.run(&["explain", "--pid", &leaker.pid().to_string()])?.quiet_success();
    in_order(&text, &[&format!("of {unit} on worker-1: 1 leak"), &format!("in unit {unit}")])?;
    in_order(&scene.run(&["findings"])?.quiet_success(), &[&format!("(host) {unit}")])
}

#[test]
fn an_unknown_pod_or_pid_exits_1_and_names_the_near_ones() -> Result<()> {
    let scene = Scene::new(&[])?;
    scene.run(&["explain", "shop/nothing"])?.assert(1, "no pod shop/nothing is known on node worker-1");
    for near in ["shop/checkout-x2k4p", "default/checkout-7d9f6c5b8d-other"] {
        scene.run(&["explain", near])?.assert(1, &format!("did you mean {LEAKING}?"));
    }
    scene.run(&["explain", "--pid", "4000000000"])?.assert(1, "no process with pid 4000000000");
    Ok(())
}
