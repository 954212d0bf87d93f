//! The keys of the JSON, the chart's values and the alerts, against their committed lists.

use std::{collections::BTreeSet, fs};

use anyhow::{Context, Result};
use serde_json::Value;
use xtask::{
    field,
    lab::Lab,
    shell::root,
    surface::{compare, keys},
    workload::Puppet,
};

/// A finding's evidence depends on its kind. Between them, these leaks of the corpus have every key that any has.
const LEAKS: [&str; 17] = [
    "cluster-informer",
    "cluster-spdy-exec",
    "dogstatsd-client-per-request",
    "go-sql-pool-drains",
    "go-transports-out-of-ports",
    "grpc-handlers-outlive-some-streams",
    "gunicorn-threads-stuck",
    "httpx-pool-of-unread",
    "ioredis-fast-ramp",
    "ioredis-unix-client-per-session",
    "java-http-client-per-request",
    "java-selector-per-read",
    "java-unresolved-broker",
    "mosquitto-sub-orphans",
    "python-executor-per-job",
    "replicas-fill-mariadb",
    "rsyslog-keeps-deleted-logs",
];

#[test]
fn the_keys_of_the_json_are_those_listed() -> Result<()> {
    let (lab, mut found) = (Lab::new()?, BTreeSet::new());
    let cases = field::cases()?;
    for name in LEAKS {
        let case = cases.iter().find(|case| case.name == name).with_context(|| format!("no case {name}"))?;
        let recording = case.recording().display().to_string();
        found.extend(keys("explain", &lab.json(&["replay", &recording, "--explain", &case.leaks[0].pod])?));
    }

    // Only a finding with many processes has `more_pids`, so surface/finding.txt lists that key instead.
    found.retain(|key| !key.ends_with(".more_pids"));

    // Of `findings`, only the outer keys: those of each finding are listed under `explain`.
    let recording = root().join("kleak-core/src/recording/version-5.kleak").display().to_string();
    found.extend(
        keys("findings", &lab.json(&["replay", &recording])?).into_iter().filter(|key| !key.contains("[]")),
    );

    let hold = |app: &mut Puppet| {
        app.listen("127.0.0.1:0")?;
        app.connect_to_self(Some("all"), 2, 1)
    };
    let pod = lab.pod("shop/cart")?;
    let mut app = pod.puppet("app")?;
    hold(&mut app)?;
    // The types of its descriptors depend on what our own standard error is.
    found.extend(keys("scan", &lab.json(&["scan"])?).into_iter().filter(|key| !key.contains(".types.")));
    found.extend(keys("doctor", &lab.json(&["doctor"])?));

    let report = lab.folder().join("report");
    let mut check = lab.kleak(&["check", "--output=json", "--report"])?;
    check.arg(&report).arg("--").arg(xtask::build::xtask()?).args(["workload", "app", "puppet"]);
    let mut checked = Puppet::start(&mut check)?;
    hold(&mut checked)?;
    checked.exit()?;
    let mut report: Value = serde_json::from_slice(&fs::read(report)?)?;
    // An entry has the keys of an origin only if a census came in time. A finding's evidence has them too, so leave out
    // the keys that the two share, apart from `sockets`, which is always there.
    let entries = report["left_open"].as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut);
    entries.for_each(|entry| {
        entry.retain(|key, _| {
            !found.contains(&format!("explain.findings[].evidence.{key}")) || key == "sockets"
        });
    });
    found.extend(keys("check", &report));
    compare("json.txt", &found)
}

#[test]
fn the_charts_values_and_the_alerts_are_those_listed() -> Result<()> {
    let schema = serde_json::from_slice(&fs::read(root().join("deploy/helm/kleak/values.schema.json"))?)?;
    let paths = keys("", &schema);
    // A path through the schema has the word `properties` before each value's name.
    let values = paths.iter().filter_map(|path| {
        let words: Vec<_> = path.split('.').skip(1).collect();
        let names = words.chunks(2).map(|pair| pair.get(1).copied().filter(|_| pair[0] == "properties"));
        Some(format!("value {}", names.collect::<Option<Vec<_>>>()?.join(".")))
    });
    let rules = fs::read_to_string(root().join("deploy/prometheus/rules.yaml"))?;
    let alerts =
        rules.lines().filter_map(|line| Some(format!("alert {}", line.trim().strip_prefix("- alert: ")?)));
    compare("chart.txt", &values.chain(alerts).collect())
}
