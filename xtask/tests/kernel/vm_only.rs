//! Tests that need a kernel of their own: they depend on its build, or change it for good.

use std::{fs, path::Path, process::Command, time::Instant};

use anyhow::{Result, ensure};
use serde_json::Value;
use xtask::{
    lab::{Agent, Lab},
    shell::{PATIENCE, Run, eventually},
    workload::Step,
};

use crate::{
    counting::counting,
    events::check_closes_by_state,
    privileges::{assert_refused, without},
    scene::{Backend, QUICK, expect, holding},
};

/// The VM's init script sets this, so that `--include-ignored` cannot change a real machine.
fn ensure_vm() -> Result<()> {
    ensure!(std::env::var_os("LAB_VM").is_some(), "this test runs only under `cargo xtask vm`");
    Ok(())
}

#[test]
#[ignore = "`cargo xtask vm` runs it"]
fn the_function_probes_attach() -> Result<()> {
    ensure_vm()?;
    counting(|lab| {
        let agent = lab.agent(&QUICK)?;
        assert!(check_closes_by_state(&lab, &agent)?);
        assert!(agent.metrics()?.select("kleak_probe_attached", &[]).all(|probe| probe.value > 0.0));
        Ok(())
    })
}

#[test]
#[ignore = "`cargo xtask vm` runs it"]
fn a_pod_that_is_only_in_a_cgroup_v1_hierarchy_is_named() -> Result<()> {
    ensure_vm()?;
    fs::create_dir("/v1")?;
    Command::new("mount").args(["-t", "cgroup", "-o", "none,name=legacy", "none", "/v1"]).run()?;
    counting(|lab| {
        // The VM has nothing else, so the agent may watch all of it and not only the lab's cgroup.
        let agent =
            Agent::start(lab.kleak(&["agent"])?.args(QUICK).env_remove("KLEAK_CGROUP"), lab.folder())?;
        let mut backend = Backend::new(&lab)?;
        // In the unified hierarchy, a hybrid host has the pod's process in the runtime's service, and one with only v1 in the root.
        let service = lab.host(&backend.network)?;
        for (name, unified) in [("hybrid", service.cgroup()), ("only", Path::new("/sys/fs/cgroup"))] {
            let pod = lab.pod_on(&backend.network, &format!("legacy/{name}"))?;
            let legacy = Path::new("/v1").join(pod.cgroup().strip_prefix(lab.cgroup())?);
            fs::create_dir_all(&legacy)?;
            let mut command = service.command("sh")?;
            let script = r#"echo $$ > "$0/cgroup.procs" && echo $$ > "$1/cgroup.procs" && exec "$2" workload app puppet"#;
            command.args(["-c", script]).arg(legacy).arg(unified).arg(xtask::build::xtask()?);
            let _client = backend.serve(xtask::workload::Puppet::start(&mut command)?, 3)?;
            expect(&agent, &[("namespace", "legacy"), ("pod", name), ("process", "app")], &holding(3))?;
        }
        Ok(())
    })
}

#[test]
#[ignore = "`cargo xtask vm` runs it"]
fn leaked_threads_are_forecast_against_the_tightest_pids_max() -> Result<()> {
    const POD_LIMIT: f64 = 500.0;
    ensure_vm()?;
    let lab = Lab::new()?;
    let pod = lab.pod("shop/gateway")?;
    let above: Vec<_> =
        pod.cgroup().ancestors().skip(1).take_while(|it| it.starts_with("/sys/fs/cgroup")).collect();
    above.iter().rev().try_for_each(|cgroup| fs::write(cgroup.join("cgroup.subtree_control"), "+pids"))?;
    // The kubelet limits the pod, and the runtime may give its container a limit that is never reached.
    fs::write(above[0].join("pids.max"), POD_LIMIT.to_string())?;
    fs::write(pod.cgroup().join("pids.max"), "5000")?;

    let agent = lab.agent(&["--window", "4s", "--interval", "250ms"])?;
    let (mut app, began, mut started) = (pod.puppet("app")?, Instant::now(), 0);
    let finding = eventually(PATIENCE, || {
        let due = usize::try_from(began.elapsed().as_millis() / 100)?;
        app.take(&Step::Threads { count: due - std::mem::replace(&mut started, due) })?;
        ensure!(agent.metrics()?.count("kleak_finding", &[("kind", "threads")]) == 1, "no finding");
        let finding = lab.json(&["findings"])?["findings"][0].take();
        ensure!(finding["exhaustion"]["threads"].is_number(), "no forecast in {finding}");
        Ok(finding)
    })?;
    let number = |path| finding.pointer(path).and_then(Value::as_f64).unwrap();
    let to_come = number("/exhaustion/threads") * number("/evidence/growth_per_hour") / 3600.0;
    assert!((number("/evidence/threads") + to_come - POD_LIMIT).abs() < 50.0, "{finding}");
    Ok(())
}

#[test]
#[ignore = "`cargo xtask vm` runs it, last and alone"]
fn lockdown_is_named_even_where_its_file_is_hidden() -> Result<()> {
    ensure_vm()?;
    let lab = Lab::new()?;
    fs::write("/sys/kernel/security/lockdown", "confidentiality")?;
    assert_refused(|| lab.kleak(&[]), &["lockdown in confidentiality mode"])?;
    assert_refused(|| without(&lab, "/sys/kernel/security"), &["lockdown in confidentiality mode"])
}
