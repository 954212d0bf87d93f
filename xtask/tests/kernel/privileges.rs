//! What the agent needs, and what it says when something is missing.

use std::process::Command;

use anyhow::Result;
use xtask::lab::{Agent, Lab};

use crate::{
    counting::counting,
    scene::{Backend, QUICK, expect, holding},
};

/// The capabilities that kleak needs.
pub const LEAST: &[&str] = &["+bpf", "+perfmon"];

/// Each command that loads the probes exits 1, with one line that has all of `words`.
pub fn assert_refused(kleak: impl Fn() -> Result<Command>, words: &[&str]) -> Result<()> {
    for command in ["agent", "scan"] {
        let output = kleak()?.arg(command).output()?;
        let message = String::from_utf8(output.stderr)?;
        assert_eq!((output.status.code(), message.lines().count()), (Some(1), 1), "{message}");
        assert!(words.iter().all(|word| message.contains(word)), "{message}");
    }
    let doctor = kleak()?.args(["doctor", "--output", "json"]).output()?;
    let report: serde_json::Value = serde_json::from_slice(&doctor.stdout)?;
    assert_eq!((doctor.status.code(), &report["ok"]), (Some(1), &false.into()));
    assert!(words.iter().all(|word| report.to_string().contains(word)), "{report}");
    Ok(())
}

#[test]
fn bpf_and_perfmon_are_enough() -> Result<()> {
    counting(|lab| {
        let agent = Agent::start(lab.kleak_with(LEAST)?.arg("agent").args(QUICK), lab.folder())?;
        let status = std::fs::read_to_string(format!("/proc/{}/status", agent.process.pid()))?;
        // Bits 38 and 39 are CAP_PERFMON and CAP_BPF.
        assert!(status.contains("CapEff:\t000000c000000000"), "{status}");
        let mut backend = Backend::new(&lab)?;
        let _client = backend.serve(lab.pod_on(&backend.network, "shop/cart")?.puppet("app")?, 3)?;
        expect(&agent, &[("pod", "cart")], &holding(3))?;
        assert_eq!(agent.get("/healthz")?.0, 200);
        assert!(lab.kleak_with(LEAST)?.arg("doctor").output()?.status.success());
        Ok(())
    })
}

#[test]
fn a_missing_capability_is_named() -> Result<()> {
    let lab = Lab::new()?;
    assert_refused(|| lab.kleak_with(&[]), &["lacks CAP_BPF and CAP_PERFMON", "sudo"])?;
    assert_refused(|| lab.kleak_with(&["+bpf"]), &["lacks CAP_PERFMON"])
}

/// `kleak`, with an empty folder mounted over `folder` for it alone.
pub fn without(lab: &Lab, folder: &str) -> Result<Command> {
    let mut command = lab.tool("unshare")?;
    command
        .args(["--mount", "sh", "-c", r#"mount -t tmpfs none "$0" && exec "$@""#, folder])
        .arg(lab.binary());
    Ok(command)
}

#[test]
fn a_kernel_without_btf_is_named() -> Result<()> {
    let lab = Lab::new()?;
    assert_refused(|| without(&lab, "/sys/kernel/btf"), &["BTF is missing", "CONFIG_DEBUG_INFO_BTF"])
}

#[test]
fn a_scope_that_is_no_cgroup_is_named() -> Result<()> {
    let lab = Lab::new()?;
    let kleak = || {
        let mut command = lab.kleak(&[])?;
        command.env("KLEAK_CGROUP", lab.folder());
        Ok(command)
    };
    assert_refused(kleak, &["is not a cgroup v2 directory"])
}

#[test]
fn the_programs_also_load_with_their_diagnostics_on() -> Result<()> {
    let lab = Lab::new()?;
    let agent = lab.agent(&[&QUICK[..], &["--log-level", "debug"]].concat())?;
    let mut server = lab.pod("shop/cart")?.puppet("app")?;
    let port = server.listen("127.0.0.1:0")?.port();
    agent.logged(&format!("the listener of pid {} on port {port} is in scope", server.pid())).map(drop)
}
