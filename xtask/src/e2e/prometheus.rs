//! A real Prometheus, set up from the chart's `PodMonitor` and `PrometheusRule` as the operator would.

use std::fs;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::timing::PATIENCE;
use crate::{
    cluster::{daemon, kubectl},
    deploy::dashboard,
    shell::eventually,
};

/// An alert's `for` passes this much faster.
const WAIT_SPEEDUP: u32 = 40;

/// Every other time in the rules passes this much faster. These bridge an upgrade, whose seconds are real: 5 minutes
/// become 30 seconds, in which a pod must be replaced and Prometheus must take up its new target.
const SPEEDUP: u32 = 10;

/// The dashboard's queries are tried at times this far apart, so a series that lives for less can be missed.
pub const DASHBOARD_STEP: &str = "5s";

const TARGETS: &str = "/run/targets.json";

pub fn start() -> Result<()> {
    let mut rules = installed("prometheusrule", "spec")?;
    for group in rules["groups"].as_array_mut().into_iter().flatten() {
        for rule in group["rules"].as_array_mut().into_iter().flatten() {
            for (field, speedup) in [("for", WAIT_SPEEDUP), ("expr", SPEEDUP), ("keep_firing_for", SPEEDUP)] {
                if let Some(Value::String(text)) = rule.get_mut(field) {
                    *text = hasten(text, speedup);
                }
            }
        }
    }
    fs::write("/run/rules.json", rules.to_string())?;
    let config = json!({
        "global": {"evaluation_interval": "1s"},
        "rule_files": ["/run/rules.json"],
        "scrape_configs": [scrape_config(&installed("podmonitor", "spec")?)],
    });
    fs::write("/run/prometheus.json", config.to_string())?;
    daemon(
        "/run/programs/prometheus --config.file=/run/prometheus.json --storage.tsdb.path=/var/lib/prometheus \
         --web.listen-address=127.0.0.1:9090",
    )
}

/// Lists the agents as Prometheus's discovery of pods would. Debian builds its Prometheus without that, and
/// conda-forge's is too old for the rules.
pub fn discover() -> Result<()> {
    let pods: Value = serde_json::from_str(&kubectl("--namespace kleak get pods --output json")?)?;
    let target = |pod: &Value| {
        let container = &pod["spec"]["containers"][0];
        let port = &container["ports"][0];
        let mut labels = json!({
            "__meta_kubernetes_namespace": pod["metadata"]["namespace"],
            "__meta_kubernetes_pod_name": pod["metadata"]["name"],
            "__meta_kubernetes_pod_node_name": pod["spec"]["nodeName"],
            "__meta_kubernetes_pod_container_name": container["name"],
            "__meta_kubernetes_pod_container_port_name": port["name"],
        });
        for (label, value) in members(&pod["metadata"]["labels"]) {
            labels[format!("__meta_kubernetes_pod_{}", pod_label(label))] = value.clone();
        }
        let address = pod["status"]["podIP"].as_str().unwrap_or_default();
        json!({"targets": [format!("{address}:{}", port["containerPort"])], "labels": labels})
    };
    let targets: Value = pods["items"].as_array().into_iter().flatten().map(target).collect();
    // Prometheus reads the file at every change, so it must never be half written.
    fs::write("/run/targets.new", targets.to_string())?;
    Ok(fs::rename("/run/targets.new", TARGETS)?)
}

fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn pod_label(name: &str) -> String {
    format!("label_{}", name.replace(['.', '/', '-'], "_"))
}

/// A part of one of the release's objects.
fn installed(kind: &str, part: &str) -> Result<Value> {
    let mut object: Value =
        serde_json::from_str(&kubectl(&format!("--namespace kleak get {kind} kleak --output json"))?)?;
    Ok(object[part].take())
}

/// Divides every duration in a PromQL expression by `speedup`.
fn hasten(expression: &str, speedup: u32) -> String {
    let is_gap = |character: char| !character.is_alphanumeric();
    let hasten = |piece: &str| {
        let word = piece.trim_end_matches(is_gap);
        match humantime::parse_duration(word) {
            Ok(time) if !time.is_zero() => {
                format!("{}ms{}", (time / speedup).as_millis(), &piece[word.len()..])
            }
            _ => piece.to_owned(),
        }
    };
    expression.split_inclusive(is_gap).map(hasten).collect()
}

/// The operator selects the pods, labels each target after its own pod, and then applies the monitor's steps.
fn scrape_config(monitor: &Value) -> Value {
    let endpoint = &monitor["podMetricsEndpoints"][0];
    let mut steps: Vec<_> = members(&monitor["selector"]["matchLabels"])
        .map(|(label, value)| (pod_label(label), value))
        .chain([("container_port_name".to_owned(), &endpoint["port"])])
        .map(|(source, value)| {
            json!({"action": "keep", "source_labels": [format!("__meta_kubernetes_pod_{source}")], "regex": value})
        })
        .collect();
    for (source, label) in
        [("namespace", "namespace"), ("pod_name", "pod"), ("pod_container_name", "container")]
    {
        steps.push(json!({"source_labels": [format!("__meta_kubernetes_{source}")], "target_label": label}));
    }
    steps.extend(endpoint["relabelings"].as_array().into_iter().flatten().map(|step| {
        members(step).map(|(name, value)| (name.replace("Label", "_label"), value.clone())).collect()
    }));
    json!({
        "job_name": "podMonitor/0",
        "scrape_interval": endpoint["interval"],
        "honor_labels": endpoint["honorLabels"],
        "file_sd_configs": [{"files": [TARGETS]}],
        "relabel_configs": steps,
    })
}

fn api(path: &str, parameters: &[(&str, &str)]) -> Result<Value> {
    let request =
        ureq::get(format!("http://127.0.0.1:9090/api/v1/{path}")).query_pairs(parameters.iter().copied());
    let mut response = request.call().with_context(|| format!("Prometheus cannot answer {parameters:?}"))?;
    Ok(serde_json::from_str::<Value>(&response.body_mut().read_to_string()?)?["data"].take())
}

/// The series that an expression gives now.
pub fn query(expression: &str) -> Result<Vec<Value>> {
    Ok(serde_json::from_value(api("query", &[("query", expression)])?["result"].take())?)
}

/// The sum of what an expression gives now, or 0 if it gives nothing.
pub fn sum(expression: &str) -> Result<f64> {
    let total = query(&format!("sum({expression}) or vector(0)"))?;
    Ok(total.first().and_then(|series| series["value"][1].as_str()).context("no value")?.parse()?)
}

/// Waits until the expression gives something.
pub fn await_true(expression: &str) -> Result<()> {
    eventually(PATIENCE, || {
        ensure!(!query(expression)?.is_empty(), "Prometheus has no {expression}");
        Ok(())
    })
}

/// Fails if the expression gives something.
pub fn ensure_empty(expression: &str) -> Result<()> {
    let series = query(expression)?;
    ensure!(series.is_empty(), "{expression} gives {}", Value::from(series));
    Ok(())
}

/// The alerts that are firing, with their labels, their annotations and `activeAt`.
pub fn firing() -> Result<Vec<Value>> {
    let mut alerts: Vec<Value> = serde_json::from_value(api("alerts", &[])?["alerts"].take())?;
    alerts.retain(|alert| alert["state"] == "firing");
    Ok(alerts)
}

/// Waits until the rules have seen what Prometheus has now.
pub fn await_evaluation() -> Result<()> {
    await_true(&format!("timestamp(workload:kleak_finding:held) > {} + 1", sum("vector(time())")?))
}

/// Waits until an alert with these labels has fired.
pub fn await_alert(name: &str, labels: &str) -> Result<()> {
    await_true(&format!(r#"max_over_time(ALERTS{{alertname="{name}", alertstate="firing", {labels}}}[1h])"#))
}

/// A query that names a metric or label wrongly has no answer for any pod at any time.
pub fn every_dashboard_query_has_an_answer() -> Result<()> {
    let dashboard: Value =
        serde_json::from_str(installed("configmap", "data")?["kleak.json"].as_str().unwrap_or_default())?;
    for template in dashboard::queries(&dashboard)? {
        // Each pod lived for a part of the test, and no one of them has every metric.
        let expression = dashboard::fill(&template.replace(r#"pod="$pod""#, r#"pod!="""#), "checkout", "");
        ensure!(
            !query(&format!("last_over_time(({expression})[15m:{DASHBOARD_STEP}])"))?.is_empty(),
            "{expression} never had an answer"
        );
    }
    Ok(())
}
