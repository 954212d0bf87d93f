//! Plays all rows at once, and notes what the agent says and when.

use std::{collections::HashMap, ops::Range, sync::LazyLock, thread::sleep, time::Duration};

use anyhow::{Context, Result};
use rustix::process::Signal;
use serde_json::Value;
use xtask::{
    demo::incidents::API_SERVER,
    lab::{Cast, Lab, Metrics},
};

use crate::{
    healthy, leaks,
    row::{Row, W},
    symptoms,
};

/// The length of the scene, in windows. The slowest finding, an inbound leak, must be reported by then.
pub const END: f64 = 8.0;
/// `--watch-timeout`, in windows.
pub const WATCH_TIMEOUT: f64 = 3.0;

static RECORD: LazyLock<Result<Record>> = LazyLock::new(play);

struct Record {
    findings: Vec<Sighting>,
    metrics: Vec<Metrics>,
    log: String,
    /// What `replay` makes of the agent's recording.
    replayed: Value,
    /// What `explain` says in the end of each pod that was deleted, by namespace.
    explained: HashMap<String, Value>,
}

/// One finding. The agent is polled, so each time is known only as the span between two polls, in windows.
#[derive(Debug)]
struct Sighting {
    /// As it was last seen open.
    finding: Value,
    opened: Range<f64>,
    cleared: Option<(Range<f64>, Value)>,
}

/// Each row with its namespace.
fn rows() -> impl Iterator<Item = (String, Row)> {
    [leaks::ROWS, symptoms::ROWS, healthy::ROWS]
        .into_iter()
        .flatten()
        .map(|(name, row)| (namespace(name), row()))
}

/// The test's name as a Kubernetes namespace, which has at most 63 characters.
fn namespace(test: &str) -> String {
    test.chars().take(63).collect::<String>().trim_end_matches('_').replace('_', "-")
}

fn play() -> Result<Record> {
    let lab = Lab::new()?;
    let (window, timeout) = (format!("{W}s"), format!("{}s", WATCH_TIMEOUT * W));
    let flags =
        ["--window", &window, "--interval", "250ms", "--watch-timeout", &timeout, "--apiserver", API_SERVER];
    let recording = lab.path("scene.kleak");
    let mut agent = lab.agent(&[&flags[..], &["--record", &recording]].concat())?;
    let (mut cast, mut to_delete, mut deleted) = (Cast::default(), Vec::new(), Vec::new());
    for (namespace, row) in rows() {
        let (client, server) = (format!("{namespace}/client"), format!("{namespace}/server"));
        let pod = cast.add(&lab, &row.pair, (&client, "client"), Some((&server, "server")))?;
        to_delete.extend(row.deleted.map(|at| (at, namespace, pod)));
    }

    let clock = cast.begin()?;
    let (mut findings, mut metrics, mut asked) = (Vec::new(), Vec::new(), 0.0);
    while asked < END {
        sleep(Duration::from_millis(400));
        for (_, namespace, pod) in to_delete.extract_if(.., |(at, ..)| *at <= clock()) {
            pod.delete()?;
            deleted.push(namespace);
        }
        let before = std::mem::replace(&mut asked, clock() / W);
        let answer = lab.json(&["findings", "--all"])?;
        for finding in answer["findings"].as_array().context("no list of findings")? {
            note(&mut findings, finding, before..clock() / W);
        }
        // Two scrapes a window.
        if (metrics.len() as f64) < asked * 2.0 {
            metrics.push(agent.metrics()?);
        }
    }
    cast.check()?;
    let explain =
        |namespace: String| Ok((namespace.clone(), lab.json(&["explain", &format!("{namespace}/client")])?));
    let explained = deleted.into_iter().map(explain).collect::<Result<_>>()?;
    agent.process.end(Signal::TERM)?;
    Ok(Record {
        findings,
        metrics,
        log: agent.log()?,
        replayed: lab.json(&["replay", &recording])?,
        explained,
    })
}

/// The counts are compared with the agent's log, because a finding may open or clear after the last poll.
#[test]
fn a_replay_gives_the_findings_that_the_live_agent_gave() {
    let record = RECORD.as_ref().unwrap_or_else(|error| panic!("the scene failed: {error:#}"));
    let replayed = record.replayed["findings"].as_array().unwrap();
    let logged = |what: &str| record.log.lines().filter(|line| line.contains(what)).count();
    let cleared: Vec<_> = replayed.iter().filter(|finding| finding["cleared"].is_object()).collect();
    assert_eq!((replayed.len(), cleared.len()), (logged("finding opened"), logged("finding cleared")));
    for finding in &cleared {
        assert!(
            logged(&format!("finding cleared: {} kind=", finding["summary"].as_str().unwrap())) > 0,
            "{finding}"
        );
    }
    assert!(record.findings.len() > 30);
    for seen in &record.findings {
        assert!(replayed.iter().any(|finding| is_same(finding, &seen.finding)), "{}", seen.finding);
    }
}

fn is_same(a: &Value, b: &Value) -> bool {
    ["namespace", "pod", "process", "direction", "destination", "kind", "since"]
        .iter()
        .all(|key| a[key] == b[key])
}

/// Adds a finding that a poll has listed to `sightings`, or updates it there.
fn note(sightings: &mut Vec<Sighting>, finding: &Value, when: Range<f64>) {
    let known = sightings.iter().position(|known| is_same(&known.finding, finding));
    let index = known.unwrap_or_else(|| {
        sightings.push(Sighting { finding: finding.clone(), opened: when.clone(), cleared: None });
        sightings.len() - 1
    });
    match finding.get("cleared") {
        Some(cleared) => _ = sightings[index].cleared.get_or_insert((when, cleared["reason"].clone())),
        None => sightings[index].finding = finding.clone(),
    }
}

fn overlap(a: &Range<f64>, b: &Range<f64>) -> bool {
    a.start <= b.end && b.start <= a.end
}

/// Asserts that the agent said about the row of `test` all that it expects, in time, and nothing else.
pub fn assert_row(test: &str) {
    let record = RECORD.as_ref().unwrap_or_else(|error| panic!("the scene failed: {error:#}"));
    let (namespace, row) = rows().find(|(name, _)| *name == namespace(test)).expect("every test has a row");
    let seen: Vec<_> = record.findings.iter().filter(|seen| seen.finding["namespace"] == namespace).collect();
    let story: Vec<_> = seen
        .iter()
        .map(|seen| format!("{:.2?} {:.2?} {}", seen.opened, seen.cleared, seen.finding))
        .collect();
    let story = story.join("\n");
    assert_eq!(seen.len(), row.expected.len(), "findings:\n{story}");

    for expected in &row.expected {
        let fields = [
            ("pod", expected.pod),
            ("kind", expected.kind),
            ("class", expected.class),
            ("destination", expected.destination),
        ];
        let found = seen.iter().find(|seen| fields.iter().all(|(key, value)| seen.finding[key] == *value));
        let found = found.unwrap_or_else(|| panic!("no {fields:?} among:\n{story}"));
        assert!(
            overlap(&found.opened, &expected.opens),
            "{fields:?} must open in {:?}:\n{story}",
            expected.opens
        );
        let cleared = match (&found.cleared, &expected.clears) {
            (Some((when, why)), Some((span, reason))) => overlap(when, span) && why == reason,
            (found, expected) => found.is_none() && expected.is_none(),
        };
        assert!(cleared, "{fields:?} must clear in {:?}:\n{story}", expected.clears);
        assert!((expected.holds)(&found.finding), "{fields:?} has the wrong evidence:\n{story}");

        let labels = [&fields[..], &[("namespace", &namespace)]].concat();
        assert!(
            record.metrics.iter().any(|metrics| metrics.count("kleak_finding", &labels) == 1),
            "no {labels:?}"
        );
        let is_about =
            |line: &&str| labels.iter().all(|(key, value)| line.contains(&format!("{key}={value:?}")));
        let logged: Vec<_> = record.log.lines().filter(is_about).collect();
        assert_eq!(
            logged.len(),
            1 + usize::from(expected.clears.is_some()),
            "{fields:?} is logged as {logged:#?}"
        );
    }
    for shown in &row.shown {
        let labels: Vec<_> =
            [("namespace", &*namespace), ("pod", "client")].into_iter().chain(shown.label).collect();
        let most = record.metrics.iter().map(|metrics| metrics.count(shown.metric, &labels)).max();
        assert!(most >= Some(shown.at_least), "{}{labels:?} only reached {most:?}", shown.metric);
    }
    if row.deleted.is_some() {
        let explained = record.explained[&namespace].to_string();
        assert!(explained.contains("process_exited") && explained.contains("\"fd\""), "{explained}");
    }
}
