//! The names and labels of all metrics, against their committed list.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use kleak_core::{
    code::Reason,
    findings::{Detector, FindingKind},
    observation::{
        Events, Observation,
        goroutines::{Pass, Reading},
    },
    recording::Reader,
};
use rustc_hash::FxHashSet;

use super::{GoroutineSeries, Metrics, PassReport, StrandedSeries};
use crate::{
    kernel::{Probe, ProbeStatus},
    snapshot::Usage,
};

/// The scrape at the end of a recording, with one of everything that the recording lacks.
fn scrape(name: &str) -> String {
    let (mut detector, mut last, mut has_goroutines) = (None, Observation::default(), false);
    let case = xtask::field::cases().unwrap().into_iter().find(|case| case.name == name).unwrap();
    let recording = std::fs::read(case.recording()).unwrap();
    let (mut reader, settings) = Reader::open(&recording[..]).unwrap();
    while let Some(observation) = reader.next_observation().unwrap() {
        detector.get_or_insert_with(|| Detector::new(settings.clone())).evaluate(observation);
        has_goroutines |= observation.goroutines.is_some();
        let (at, groups, processes) =
            (observation.at, observation.groups.clone(), observation.processes.clone());
        last = Observation { at, groups, processes, ..Observation::default() };
    }
    let mut detector = detector.unwrap();
    let metrics = Metrics::new(&detector.settings, 10_000, true, &[(Probe::TcpClose, ProbeStatus::Attached)]);
    let (owner, process) = last.processes.values().next().cloned().unwrap();
    let unreadable = Reading { process: process.id, owner, census: Err(Reason::Binary.because("packed")) };
    let mut findings = detector.findings();
    for finding in &mut findings {
        finding.image = "shop:1".into();
    }
    last.groups.iter_mut().flat_map(|group| &mut group.sockets).for_each(|socket| socket.weight = 2);
    last.groups[0].events.push((process.id, Events([1; _])));
    if !has_goroutines {
        last.goroutines = Some(Pass { at: last.at, readings: vec![unreadable], is_only_look: false });
        detector.evaluate(&last);
    }
    metrics.record(PassReport {
        observation: &last,
        findings,
        muted: [(("shop".into(), FindingKind::Churn), 1)].into(),
        with_finding: FxHashSet::default(),
        goroutines: GoroutineSeries::new(&detector.kinds.goroutines, Duration::ZERO),
        stranded: StrandedSeries::new(&detector),
        usage: Usage { maps: vec![("sockets", 1, 2)], dropped: Vec::new() },
        armed: 0,
        began: Instant::now(),
    });
    String::from_utf8(metrics.text().unwrap().concat()).unwrap()
}

#[test]
fn the_metrics_and_their_labels_are_those_listed() {
    let text = ["go-transports-out-of-ports", "cluster-spdy-exec"].map(scrape).concat();
    let mut found = BTreeSet::new();
    for sample in xtask::lab::Metrics::parse(&text).unwrap().0 {
        found.extend(sample.labels.keys().map(|label| format!("{}{{{label}}}", sample.name)));
        found.insert(sample.name);
    }
    xtask::surface::compare("metrics.txt", &found).unwrap();
}
