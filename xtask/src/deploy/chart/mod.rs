//! What the chart must make of its values.

mod access;
mod hosting;
mod render;

use std::{fs, process::Command};

use anyhow::{Result, ensure};
pub use render::template;
use serde_json::json;

use self::render::{has, lacks, with_values};
use super::paths::{chart, helm};
use crate::{
    build, image,
    shell::{Run, root},
};

/// The agent's variables that no value of the chart sets. The value for the links changes a mount instead, and only the
/// hook does a dry run.
const NOT_IN_CHART: [&str; 2] = ["KLEAK_CONTAINER_LINKS", "KLEAK_DRY_RUN"];

pub fn check() -> Result<()> {
    let everything = json!({
        "agent": {
            "listen": "[::]:9000", "socket": "/run/other/control", "window": "1h", "interval": "30s",
            "staleAfter": "1h 30m", "watchTimeout": "2h", "maxSeries": 2_000_000, "cgroup": "/sys/fs/cgroup/a",
            "ignore": ["pod=a-*,kind=churn", "process=it's \"b\": #1"], "apiserver": ["lb:443", "[::1]:6443"],
            "kubeconfigSecret": "access", "serviceNames": false, "events": false, "goroutines": true,
            "stacks": true, "record": "/var/lib/kleak/node.kleak", "logLevel": "debug", "logFormat": "json",
            "reports": false,
        },
        "podMonitor": {
            "enabled": true, "labels": {"release": "stack"},
            "relabelings": [{"targetLabel": "cluster", "replacement": "east"}],
            "metricRelabelings": [{"action": "labeldrop", "regex": "outcome"}],
        },
        "seccompProfile": {"type": "Localhost", "localhostProfile": "kleak.json"},
        "updateStrategy": {"type": "OnDelete"},
        "prometheusRule": {"enabled": true, "runbookUrl": "https://wiki.example/kleak"},
        "dashboard": {"enabled": true},
        "networkPolicy": {"enabled": true, "from": []},
    });
    for values in [&json!({}), &everything] {
        with_values(Command::new(helm()?).args(["lint", "--strict"]).arg(chart()), values)?;
    }

    let plain = template(&json!({}))?;
    has(&plain, &[image::DEFAULT_TAG, "add: [BPF, PERFMON]\n", "resources: [events]\n    verbs"])?;
    lacks(&plain, &["hostNetwork", "privileged", "monitoring.coreos.com", "recordings"])?;
    lacks(&plain, &["KLEAK_GOROUTINES", "KLEAK_STACKS", "appArmorProfile"])?;
    has(&plain, &["type: RuntimeDefault", "maxUnavailable: 10%"])?;
    lacks(&plain, &["KLEAK_NO_REPORTS"])?;
    either_reader_of_memory_gets_its_privileges_alone()?;
    each_release_has_its_own_state()?;
    no_affinity_admits_fargate_or_virtual_nodes()?;
    extra_variables_are_strings_and_replace_the_charts()?;
    the_dockerfile_has_the_images_labels()?;
    hosting::a_subchart_gives_the_same_objects()?;
    hosting::values_that_the_release_lacks_have_their_defaults()?;
    access::check()?;
    a_hook_has_the_image_check_the_selectors()?;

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
            "replacement: kleak\n        - replacement: east",
            "metricRelabelings:\n        - action: labeldrop",
            "localhostProfile: kleak.json\n              type: Localhost",
            "updateStrategy:\n    type: OnDelete\n  template:",
            "runbook_url: https://wiki.example/kleak#kleakconnectionsdoubling",
            "\"uid\": \"kleak\"",
        ],
    )?;
    lacks(&full, &["resources: [events]\n    verbs", "ingress:"])?;
    every_flag_has_a_value(&full)?;

    for (values, cause) in [
        (json!({"agent": {"windw": "1h"}}), "windw"),
        (json!({"agent": {"window": 600}}), "window"),
        (json!({"agent": {"listen": "127.0.0.1:9747"}}), "listen"),
        (json!({"agent": {"stacks": "yes"}}), "stacks"),
        (json!({"agent": {"readPods": ["team-*"]}}), "readPods"),
        (json!({"agent": {"state": "state"}}), "state"),
        (json!({"seccompProfile": {"type": "Localhost"}}), "localhostProfile"),
        (json!({"extraEnv": {"TZ": "UTC"}}), "extraEnv"),
        (json!({"updateStrategy": {"rollingUpdate": {"maxSurge": 1}}}), "two agents on one state file"),
    ] {
        let error = template(&values).err().map(|error| error.to_string()).unwrap_or_default();
        ensure!(error.contains(cause), "the chart does not refuse {values} by name: {error}");
    }
    Ok(())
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

/// `cargo xtask e2e` shows that Helm fails with the hook.
fn a_hook_has_the_image_check_the_selectors() -> Result<()> {
    lacks(&template(&json!({}))?, &["kind: Job"])?;
    let manifest = template(&json!({"agent": {"ignore": ["pod=a"]}}))?;
    has(&manifest, &["helm.sh/hook: pre-install,pre-upgrade", "args: [agent, --dry-run]"])?;
    let dry_run = |selectors| {
        Command::new(build::under_test()?).args(["agent", "--dry-run"]).env("KLEAK_IGNORE", selectors).read()
    };
    dry_run("pod=a;kind=churn")?;
    let refusal = dry_run("pod=a;ns=shop").err().map(|error| error.to_string()).unwrap_or_default();
    ensure!(refusal.contains("unknown field `ns`"), "--dry-run does not refuse a bad selector: {refusal}");
    Ok(())
}

fn each_release_has_its_own_state() -> Result<()> {
    has(&template(&json!({}))?, &["value: \"/state/state\"", "path: \"/var/lib/kleak/kleak_kleak\""])?;
    let other = with_values(
        Command::new(helm()?).args(["template", "--namespace", "ops", "canary"]).arg(chart()),
        &json!({"agent": {"state": "/data/leaks/saved"}}),
    )?;
    has(&other, &["value: \"/state/saved\"", "path: \"/data/leaks/ops_canary\""])?;
    let surge = json!({"rollingUpdate": {"maxSurge": "10%", "maxUnavailable": 0}});
    let stateless = template(&json!({"agent": {"state": ""}, "updateStrategy": surge}))?;
    lacks(&stateless, &["KLEAK_STATE", "name: state"])
}

fn no_affinity_admits_fargate_or_virtual_nodes() -> Result<()> {
    let term = |zone| json!({"matchExpressions": [{"key": "zone", "operator": "In", "values": [zone]}]});
    let required = json!({"nodeSelectorTerms": [term("north"), term("south")]});
    let zones = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}});
    let apart = json!({"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": []}});
    for (affinity, terms, kept) in
        [(json!({}), 1, "NotIn"), (zones, 2, "- south"), (apart, 1, "podAntiAffinity")]
    {
        let manifest = template(&json!({"affinity": affinity}))?;
        has(&manifest, &[kept])?;
        for node in ["- fargate\n", "- virtual-kubelet\n"] {
            ensure!(manifest.matches(node).count() == terms, "not every term has {node:?}:\n{manifest}");
        }
    }
    Ok(())
}

/// Server-side apply refuses a container that has a variable twice.
fn extra_variables_are_strings_and_replace_the_charts() -> Result<()> {
    let manifest = template(&json!({"extraEnv": [
        {"name": "KLEAK_MAX_SERIES", "value": 2_000_000},
        {"name": "KLEAK_NODE", "value": "a: b"},
        {"name": "KLEAK_STATE", "valueFrom": {"configMapKeyRef": {"name": "paths", "key": "state"}}},
    ]}))?;
    has(&manifest, &["value: \"2000000\"", "value: \"a: b\"", "configMapKeyRef:"])?;
    lacks(&manifest, &["spec.nodeName", "/state/state"])
}

fn the_dockerfile_has_the_images_labels() -> Result<()> {
    let dockerfile = fs::read_to_string(root().join("deploy/Dockerfile"))?;
    for (name, value) in image::LABELS {
        ensure!(
            dockerfile.contains(&format!("{name}={value:?}")),
            "deploy/Dockerfile lacks {name}={value:?}"
        );
    }
    Ok(())
}

fn every_flag_has_a_value(manifest: &str) -> Result<()> {
    let help = Command::new(build::under_test()?).args(["agent", "--help"]).read()?;
    let variables = |text: &str| -> std::collections::BTreeSet<String> {
        text.split(|character: char| !character.is_ascii_uppercase() && character != '_')
            .filter(|word| word.starts_with("KLEAK_") && !NOT_IN_CHART.contains(word))
            .map(String::from)
            .collect()
    };
    let (flags, set) = (variables(&help), variables(manifest));
    let unmatched: Vec<_> = flags.symmetric_difference(&set).collect();
    ensure!(unmatched.is_empty(), "only one of `kleak agent` and the chart knows {unmatched:?}");
    Ok(())
}
