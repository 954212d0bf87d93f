//! What agents export minute by minute, and what promtool must make of it.

use std::{collections::BTreeMap, fs, ops::Range, process::Command};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::{shell::Run, tools};

/// How long a scene lasts unless it says otherwise, in minutes.
pub const END: u32 = 40;

const CRITICAL_ALERTS: [&str; 3] = ["KleakServerFull", "KleakPoolDrained", "KleakDescriptorExhaustionNear"];

/// A container or a host process, as one agent reports it.
#[derive(Clone)]
pub struct Owner {
    node: String,
    instance: String,
    /// The labels that name its container, which `kleak_workload_info` has too.
    container: String,
    process: String,
    /// The rest of `kleak_workload_info`, which a host process lacks.
    workload: Option<String>,
}

impl Owner {
    /// The container `app` of `NAMESPACE/POD`, whose workload the agent takes to be its name less any ordinal.
    pub fn pod(name: &str, node: &str) -> Self {
        let (namespace, pod) = name.split_once('/').unwrap_or(("default", name));
        let container = format!(r#"namespace="{namespace}", pod="{pod}", container="app","#);
        let set = pod.rsplit_once('-').filter(|(_, ordinal)| ordinal.parse::<u32>().is_ok());
        Self { container, ..Self::host(node, "", "app") }.of("", set.map_or(pod, |(set, _)| set), "")
    }

    pub fn host(node: &str, unit: &str, process: &str) -> Self {
        Self {
            node: node.into(),
            instance: node.into(),
            container: String::new(),
            process: format!(r#"unit="{unit}", process="{process}""#),
            workload: None,
        }
    }

    /// With the workload and the image that the API server gives for it.
    pub fn of(self, kind: &str, workload: &str, image: &str) -> Self {
        let labels = format!(r#"workload_kind="{kind}", workload="{workload}", image="{image}""#);
        Self { workload: Some(labels), ..self }
    }

    /// As the agent at another address reports it.
    pub fn through(&self, instance: &str) -> Self {
        Self { instance: instance.into(), ..self.clone() }
    }

    fn target(&self) -> String {
        format!(r#"job="kleak", node="{}", instance="{}""#, self.node, self.instance)
    }

    /// The name of one of its series.
    pub fn series(&self, metric: &str, labels: &str) -> String {
        format!("{metric}{{{}, {} {}, {labels}}}", self.target(), self.container, self.process)
    }
}

/// A finding's class, kind and destination. A destination that starts with a colon is inbound.
#[derive(Clone, Copy)]
pub struct Finding(pub &'static str, pub &'static str, pub &'static str);

impl Finding {
    fn labels(self) -> String {
        let Self(_, kind, destination) = self;
        let direction = match destination.chars().next() {
            None => "",
            Some(':') => "inbound",
            Some(_) => "outbound",
        };
        format!(r#"kind="{kind}", direction="{direction}", destination="{destination}""#)
    }
}

pub struct Scene {
    name: &'static str,
    end: u32,
    has_staleness: bool,
    series: BTreeMap<String, BTreeMap<u32, f64>>,
    alerts: Vec<(String, Range<u32>)>,
    answers: Vec<Value>,
    texts: Vec<Value>,
}

impl Scene {
    pub fn new(name: &'static str) -> Self {
        Self {
            name,
            end: END,
            has_staleness: true,
            series: BTreeMap::new(),
            alerts: Vec::new(),
            answers: Vec::new(),
            texts: Vec::new(),
        }
    }

    pub fn lasting(self, minutes: u32) -> Self {
        Self { end: minutes, ..self }
    }

    /// A series that ends is not marked as stale, so its last sample stays visible for five minutes.
    pub fn without_staleness(self) -> Self {
        Self { has_staleness: false, ..self }
    }

    /// A series has a value in these minutes. In the first minute without one it goes stale, as after a scrape.
    pub fn series(mut self, name: &str, minutes: Range<u32>, value: impl Fn(f64) -> f64) -> Self {
        self.series.entry(name.into()).or_default().extend(minutes.map(|at| (at, value(at.into()))));
        self
    }

    fn with_workload(self, owner: &Owner, minutes: Range<u32>) -> Self {
        let Some(workload) = &owner.workload else { return self };
        let info = format!("kleak_workload_info{{{}, {} {workload}}}", owner.target(), owner.container);
        self.series(&info, minutes, |_| 1.0)
    }

    pub fn open(self, owner: &Owner, finding: Finding, minutes: Range<u32>) -> Self {
        let labels = format!(r#"class="{}", {}"#, finding.0, finding.labels());
        self.with_workload(owner, minutes.clone()).series(
            &owner.series("kleak_finding", &labels),
            minutes,
            |_| 1.0,
        )
    }

    /// It holds so many stranded sockets in each minute. The agent exports no series while that is zero.
    pub fn stranded(self, owner: &Owner, to: &str, minutes: Range<u32>, count: impl Fn(u32) -> u32) -> Self {
        let name =
            owner.series("kleak_stranded_sockets", &format!(r#"direction="outbound", destination="{to}""#));
        minutes.filter(|minute| count(*minute) > 0).fold(self, |scene, minute| {
            let now = minute..minute + 1;
            scene.with_workload(owner, now.clone()).series(&name, now, |_| count(minute).into())
        })
    }

    /// An open finding has so many seconds left of a resource.
    pub fn near(self, owner: &Owner, finding: Finding, left: (f64, &str), minutes: Range<u32>) -> Self {
        let labels = format!(r#"resource="{}", {}"#, left.1, finding.labels());
        let name = owner.series("kleak_finding_exhaustion_seconds", &labels);
        self.open(owner, finding, minutes.clone()).series(&name, minutes, |_| left.0)
    }

    /// An alert with exactly these labels fires in these minutes. Any other alert fails the scene.
    pub fn fires(mut self, alert: &str, labels: &str, minutes: Range<u32>) -> Self {
        let severity = if CRITICAL_ALERTS.contains(&alert) { "critical" } else { "warning" };
        self.alerts.push((
            format!(r#"ALERTS{{alertname="{alert}", alertstate="firing", severity="{severity}", {labels}}}"#),
            minutes,
        ));
        self
    }

    /// In this minute the only alert of this name has these labels, this summary and this description.
    pub fn says(
        mut self,
        minute: u32,
        alert: &str,
        labels: &Value,
        summary: &str,
        description: &str,
    ) -> Self {
        let link = format!("docs/runbook.md#{}", alert.to_lowercase());
        self.texts.push(json!({
            "alertname": alert,
            "eval_time": format!("{minute}m"),
            "exp_alerts": [{
                "exp_labels": labels,
                "exp_annotations": {"summary": summary, "description": description, "runbook_url": link},
            }],
        }));
        self
    }

    /// In this minute an expression gives exactly these series.
    pub fn answers(mut self, minute: u32, expression: &str, samples: &[(&str, f64)]) -> Self {
        let samples: Vec<_> =
            samples.iter().map(|(labels, value)| json!({"labels": labels, "value": value})).collect();
        self.answers.push(json!({
            // promtool reports a failure by its expression, not by the test's name.
            "expr": format!("{expression} # {}", self.name),
            "eval_time": format!("{minute}m"),
            "exp_samples": samples,
        }));
        self
    }

    fn into_test(mut self) -> Value {
        let alerts = std::mem::take(&mut self.alerts);
        for minute in 0..self.end {
            let firing = alerts.iter().filter(|(_, minutes)| minutes.contains(&minute));
            let firing: Vec<_> = firing.map(|(labels, _)| (labels.as_str(), 1.0)).collect();
            self = self.answers(minute, r#"ALERTS{alertstate="firing"}"#, &firing);
        }
        let input = self.series.iter().map(|(name, values)| {
            let value = |minute: u32| match values.get(&minute) {
                Some(value) => value.to_string(),
                None if self.has_staleness && minute > 0 && values.contains_key(&(minute - 1)) => {
                    "stale".into()
                }
                None => "_".into(),
            };
            json!({"series": name, "values": (0..self.end).map(value).collect::<Vec<_>>().join(" ")})
        });
        json!({
            "name": self.name,
            "interval": "1m",
            "input_series": input.collect::<Vec<_>>(),
            "promql_expr_test": self.answers,
            "alert_rule_test": self.texts,
        })
    }
}

/// Plays scenes to promtool, with the text of a file of rules.
pub fn play(rules: &str, scenes: impl IntoIterator<Item = Scene>) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let tests: Vec<_> = scenes.into_iter().map(Scene::into_test).collect();
    let tests = json!({"rule_files": ["rules.yaml"], "evaluation_interval": "1m", "tests": tests});
    fs::write(folder.path().join("rules.yaml"), rules)?;
    fs::write(folder.path().join("scenes.json"), tests.to_string())?;
    Command::new(tools::prometheus("promtool")?)
        .args(["test", "rules", "scenes.json"])
        .current_dir(folder.path())
        .run()
        .context("the rules do not give what a scene of xtask/src/deploy expects")
}
