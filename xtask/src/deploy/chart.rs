//! What the chart must make of its values.

use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{chart, helm};
use crate::{
    image,
    shell::{Run, cargo},
};

/// Flags whose value in the chart changes a mount instead.
const FIXED: [&str; 1] = ["KLEAK_CONTAINER_LINKS"];

pub fn check() -> Result<()> {
    let everything = json!({
        "agent": {
            "listen": "[::]:9000", "socket": "/run/other/control", "window": "1h", "interval": "30s",
            "staleAfter": "1h 30m", "watchTimeout": "2h", "maxSeries": 2_000_000, "cgroup": "/sys/fs/cgroup/a",
            "ignore": ["pod=a-*,kind=churn", "process=it's \"b\": #1"], "apiserver": ["lb:443", "[::1]:6443"],
            "kubeconfigSecret": "access", "serviceNames": false, "events": false, "goroutines": true,
            "stacks": true, "record": "/var/lib/kleak/node.kleak", "logLevel": "debug",
        },
        "podMonitor": {"enabled": true, "labels": {"release": "stack"}},
        "prometheusRule": {"enabled": true, "runbookUrl": "https://wiki.example/kleak"},
        "dashboard": {"enabled": true},
        "networkPolicy": {"enabled": true, "from": []},
    });
    for values in [&json!({}), &everything] {
        with_values(Command::new(helm()?).args(["lint", "--strict"]), values)?;
    }

    let plain = template(&json!({}))?;
    has(&plain, &[image::DEFAULT_TAG, "add: [BPF, PERFMON]\n", "resources: [events]"])?;
    lacks(&plain, &["hostNetwork", "privileged", "monitoring.coreos.com", "[pods]", "recordings"])?;
    lacks(&plain, &["KLEAK_GOROUTINES", "KLEAK_STACKS", "appArmorProfile"])?;
    either_reader_of_memory_gets_its_privileges_alone()?;

    let full = template(&everything)?;
    has(
        &full,
        &[
            "containerPort: 9000",
            "mountPath: \"/run/other\"",
            "value: \"2000000\"",
            r#"value: "pod=a-*,kind=churn;process=it's \"b\": #1""#,
            "value: \"lb:443,[::1]:6443\"",
            "add: [BPF, PERFMON, SYS_PTRACE]",
            "resources: [services]\n    resourceNames: [kubernetes]",
            "value: \"/recordings/node.kleak\"",
            "path: \"/var/lib/kleak\"",
            "release: stack",
            "runbook_url: https://wiki.example/kleak#kleakconnectionsdoubling",
            "\"uid\": \"kleak\"",
        ],
    )?;
    lacks(&full, &["resources: [events]", "ingress:"])?;
    every_flag_has_a_value(&full)?;

    for (values, cause) in [
        (json!({"agent": {"windw": "1h"}}), "windw"),
        (json!({"agent": {"window": 600}}), "window"),
        (json!({"agent": {"listen": "127.0.0.1:9747"}}), "listen"),
        (json!({"agent": {"stacks": "yes"}}), "stacks"),
        (json!({"agent": {"ignore": ["kube-system"]}}), "ignore"),
    ] {
        let error = template(&values).err().map(|error| error.to_string()).unwrap_or_default();
        ensure!(error.contains(cause), "the schema does not refuse {values} by name: {error}");
    }
    Ok(())
}

/// The objects of a release named kleak, in the namespace of that name.
pub fn template(values: &Value) -> Result<String> {
    with_values(Command::new(helm()?).args(["template", "--namespace", "kleak", "kleak"]), values)
}

fn with_values(helm: &mut Command, values: &Value) -> Result<String> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, values.to_string())?;
    helm.arg(chart()).arg("--values").arg(file.path()).read()
}

fn either_reader_of_memory_gets_its_privileges_alone() -> Result<()> {
    for (value, other) in [("goroutines", "KLEAK_STACKS"), ("stacks", "KLEAK_GOROUTINES")] {
        let manifest = template(&json!({"agent": {value: true}}))?;
        let setting = format!("KLEAK_{}\n              value: \"true\"", value.to_uppercase());
        has(&manifest, &[&setting, "add: [BPF, PERFMON, SYS_PTRACE]", "type: Unconfined"])?;
        lacks(&manifest, &[other])?;
    }
    Ok(())
}

fn every_flag_has_a_value(manifest: &str) -> Result<()> {
    let help = cargo().args(["run", "--quiet", "--bin", "kleak", "--", "agent", "--help"]).read()?;
    let variables = |text: &str| -> std::collections::BTreeSet<String> {
        text.split(|character: char| !character.is_ascii_uppercase() && character != '_')
            .filter(|word| word.starts_with("KLEAK_") && !FIXED.contains(word))
            .map(String::from)
            .collect()
    };
    let (flags, set) = (variables(&help), variables(manifest));
    let unmatched: Vec<_> = flags.symmetric_difference(&set).collect();
    ensure!(unmatched.is_empty(), "only one of `kleak agent` and the chart knows {unmatched:?}");
    Ok(())
}

fn has(manifest: &str, parts: &[&str]) -> Result<()> {
    parts.iter().try_for_each(|part| {
        ensure!(manifest.contains(part), "the chart gave no {part:?}:\n{manifest}");
        Ok(())
    })
}

fn lacks(manifest: &str, parts: &[&str]) -> Result<()> {
    parts.iter().try_for_each(|part| {
        ensure!(!manifest.contains(part), "the chart gave {part:?}:\n{manifest}");
        Ok(())
    })
}
