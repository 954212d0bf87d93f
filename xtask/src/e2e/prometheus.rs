//! A real Prometheus, set up from the chart's `PodMonitor` and `PrometheusRule` as the operator would.

use std::fs;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::PATIENCE;
use crate::{
    cluster::{daemon, kubectl},
    shell::eventually,
};

/// The rules' clock runs this much faster: doubling every 7.5 seconds stands for every 5 minutes.
const SPEEDUP: u32 = 40;

pub fn start() -> Result<()> {
    let mut rules = installed("prometheusrule", "spec")?;
    for group in rules["groups"].as_array_mut().into_iter().flatten() {
        for rule in group["rules"].as_array_mut().into_iter().flatten() {
            for field in ["expr", "for"] {
                rule[field] = hasten(rule[field].as_str().unwrap_or_default()).into();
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

/// A part of one of the release's objects.
fn installed(kind: &str, part: &str) -> Result<Value> {
    let mut object: Value =
        serde_json::from_str(&kubectl(&format!("--namespace kleak get {kind} kleak --output json"))?)?;
    Ok(object[part].take())
}

/// Divides every duration in a PromQL expression by [`SPEEDUP`].
fn hasten(expression: &str) -> String {
    let is_gap = |character: char| !character.is_alphanumeric();
    let hasten = |piece: &str| {
        let word = piece.trim_end_matches(is_gap);
        match humantime::parse_duration(word) {
            Ok(time) if !time.is_zero() => {
                format!("{}ms{}", (time / SPEEDUP).as_millis(), &piece[word.len()..])
            }
            _ => piece.to_owned(),
        }
    };
    expression.split_inclusive(is_gap).map(hasten).collect()
}

/// The operator selects the pods, labels each target after its own pod, and then applies the monitor's steps.
fn scrape_config(monitor: &Value) -> Value {
    let endpoint = &monitor["podMetricsEndpoints"][0];
    let selector = monitor["selector"]["matchLabels"].as_object().into_iter().flatten();
    let mut steps: Vec<_> = selector
        .map(|(label, value)| (format!("label_{}", label.replace(['.', '/'], "_")), value))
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
        let fields = step.as_object().into_iter().flatten();
        fields.map(|(name, value)| (name.replace("Label", "_label"), value.clone())).collect()
    }));
    json!({
        "job_name": "podMonitor/0",
        "scrape_interval": endpoint["interval"],
        "honor_labels": endpoint["honorLabels"],
        "kubernetes_sd_configs": [{"role": "pod", "kubeconfig_file": "/etc/kubernetes/pki/admin.conf"}],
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

/// Waits until an alert with these labels has fired.
pub fn await_alert(name: &str, labels: &str) -> Result<()> {
    await_true(&format!(r#"max_over_time(ALERTS{{alertname="{name}", alertstate="firing", {labels}}}[1h])"#))
}

/// A query that names a metric or label wrongly has no answer for any pod at any time.
pub fn every_dashboard_query_has_an_answer() -> Result<()> {
    let dashboard: Value =
        serde_json::from_str(installed("configmap", "data")?["kleak.json"].as_str().unwrap_or_default())?;
    let members = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let fill = |query: &str, pod: &str| {
        query.replace("$namespace", "default").replace("$pod", pod).replace("$__rate_interval", "10s")
    };

    let mut choices = Vec::new();
    for variable in
        members(&dashboard["templating"]["list"]).iter().filter(|variable| variable["type"] == "query")
    {
        let query = fill(variable["query"].as_str().unwrap_or_default(), "");
        let arguments =
            query.strip_prefix("label_values(").and_then(|rest| rest.strip_suffix(')')?.rsplit_once(", "));
        let (selector, label) = arguments.with_context(|| format!("cannot read {query}"))?;
        choices = serde_json::from_value::<Vec<String>>(api(
            &format!("label/{label}/values"),
            &[("match[]", selector)],
        )?)?;
        ensure!(!choices.is_empty(), "{query} offers no choice");
    }

    let targets: Vec<_> =
        members(&dashboard["panels"]).iter().flat_map(|panel| members(&panel["targets"])).collect();
    ensure!(!targets.is_empty(), "the dashboard has no query");
    for expression in targets.iter().map(|target| target["expr"].as_str().unwrap_or_default()) {
        let answers =
            choices.iter().map(|pod| query(&format!("last_over_time(({})[15m:2s])", fill(expression, pod))));
        ensure!(
            !answers.collect::<Result<Vec<_>>>()?.concat().is_empty(),
            "{expression} never had an answer"
        );
    }
    Ok(())
}
