//! The agent as an operator sees it: through kubectl, the plugin and its log.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{prometheus, timing::PATIENCE};
use crate::{
    cluster::kubectl,
    shell::{Run, eventually},
};

/// Waits until exactly one agent runs, is ready, and has the current template.
pub fn await_rollout() -> Result<()> {
    kubectl(&format!("--namespace kleak rollout status daemonset/kleak --timeout={}s", PATIENCE.as_secs()))?;
    eventually(PATIENCE, || {
        ensure!(
            kubectl("--namespace kleak get pods --output name")?.lines().count() == 1,
            "an old agent lingers"
        );
        Ok(())
    })?;
    prometheus::discover()
}

/// A field of the agent's pod, such as `status.podIP`.
pub fn field(path: &str) -> Result<String> {
    kubectl(&format!("--namespace kleak get pods --output jsonpath={{.items[0].{path}}}"))
}

/// The folder under `/proc` of the process that has this name, and a first argument that starts with `argument`.
pub fn process(name: &str, argument: &str) -> Result<PathBuf> {
    let is_it = |folder: &PathBuf| {
        let read = |file| fs::read_to_string(folder.join(file)).unwrap_or_default();
        read("comm").trim_end() == name
            && read("cmdline").split('\0').nth(1).unwrap_or_default().starts_with(argument)
    };
    let mut folders = fs::read_dir("/proc")?.flatten().map(|entry| entry.path());
    folders.find(is_it).with_context(|| format!("no {name} runs"))
}

/// Signals a process of the node, given its folder under `/proc`.
pub fn signal(process: &Path, signal: Signal) -> Result<()> {
    let pid = process.strip_prefix("/proc")?.to_string_lossy().parse()?;
    Ok(kill_process(Pid::from_raw(pid).context("no pid")?, signal)?)
}

/// The image's `kleak`.
pub fn binary() -> Result<PathBuf> {
    Ok(process("kleak", "agent")?.join("root/usr/local/bin/kleak"))
}

/// The log of the newest agent, read from the node, since the API server may be down.
pub fn log() -> Result<String> {
    let links = fs::read_dir("/var/log/containers")?.flatten();
    let newest = links
        .filter(|link| link.file_name().to_string_lossy().contains("_kleak_kleak-") && link.path().exists())
        .max_by_key(|link| link.metadata().and_then(|metadata| metadata.modified()).ok());
    Ok(fs::read_to_string(newest.context("no agent has a log")?.path())?)
}

/// Every finding that the agent has had, open or not.
pub fn findings() -> Result<Vec<Value>> {
    let mut answer: Value = serde_json::from_str(&kubectl("kleak findings --all --output json")?)?;
    Ok(serde_json::from_value(answer["findings"].take())?)
}

/// The same, without the API server.
pub fn findings_on_the_node() -> Result<Vec<Value>> {
    ask(&binary()?, &process("kleak", "agent")?.join("root/run/kleak/kleak.sock"))
}

/// Every finding of the agent that listens on this socket.
pub fn ask(kleak: &Path, socket: &Path) -> Result<Vec<Value>> {
    let answer =
        Command::new(kleak).args(["findings", "--all", "--output=json", "--socket"]).arg(socket).read()?;
    Ok(serde_json::from_value(serde_json::from_str::<Value>(&answer)?["findings"].take())?)
}

/// Whether the finding has every field of `pattern`.
pub fn matches(finding: &Value, pattern: &Value) -> bool {
    pattern.as_object().is_some_and(|fields| fields.iter().all(|(name, value)| finding[name] == *value))
}

/// Waits for a finding with every field of `pattern`, and prints its summary.
pub fn await_finding(pattern: &Value) -> Result<Value> {
    let finding = eventually(PATIENCE, || {
        // The plugin asks through `exec`, which makes connections of its own, so ask seldom.
        std::thread::sleep(Duration::from_secs(2));
        let findings = findings()?;
        let found = findings.iter().find(|finding| matches(finding, pattern)).cloned();
        found.with_context(|| format!("no {pattern} among {}", Value::from(findings)))
    })?;
    let [pod, kind, summary] =
        ["pod", "kind", "summary"].map(|name| finding[name].as_str().unwrap_or_default());
    println!("        {pod} {kind}: {summary}");
    Ok(finding)
}

/// Waits until the output of kubectl has every one of `parts`.
pub fn await_output(arguments: &str, parts: &[&str]) -> Result<()> {
    eventually(PATIENCE, || {
        let output = kubectl(arguments)?;
        ensure!(
            parts.iter().all(|part| output.contains(part)),
            "kubectl {arguments} lacks one of {parts:?}:\n{output}"
        );
        Ok(())
    })
}
