//! Everything that `/metrics` shows, and the agent's health.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant, SystemTime},
};

use anyhow::Result;
use hyper::body::Bytes;
use kleak_core::{
    findings::{self, FindingKind},
    observation::{GroupKey, Observation},
    report::Finding,
};
use prometheus::{
    Encoder, TextEncoder,
    core::Collector,
    process_collector::ProcessCollector,
    proto::{
        MetricFamily,
        MetricType::{COUNTER, GAUGE},
    },
};
use rustc_hash::FxHashSet;

use super::{
    catalog::METRICS,
    descriptors::DescriptorSeries,
    family::{family, group_labels},
    goroutines::GoroutineSeries,
    sampling::SampledPods,
    series::Series,
    stranded::StrandedSeries,
};
use crate::{
    kernel::{Probe, ProbeStatus},
    snapshot::Usage,
};

/// Set aside, out of `--max-series`, for the agent's own metrics.
const OWN_SERIES: usize = 50;
/// With `--goroutines`, one in this many of `--max-series` is theirs.
const GOROUTINE_SHARE: usize = 10;
/// One in this many is for the descriptors by type: 2,000 by default, or about 300 process names.
const DESCRIPTOR_SHARE: usize = 5;
/// One in this many can have stranded sockets: 400 by default. They and their workloads use the room kept for findings.
const STRANDED_SHARE: usize = 25;
/// The census loop is taken for wedged when it is this much later than three intervals.
const GRACE: Duration = Duration::from_secs(5);

/// What one pass gives the metrics.
pub struct PassReport<'a> {
    pub observation: &'a Observation,
    /// The open findings that are not muted.
    pub findings: Vec<Finding>,
    /// How many open findings are muted, by namespace and kind.
    pub muted: BTreeMap<(String, FindingKind), u32>,
    /// The groups of `findings`.
    pub with_finding: FxHashSet<GroupKey>,
    pub goroutines: GoroutineSeries,
    pub stranded: StrandedSeries,
    pub usage: Usage,
    /// How many processes are being traced.
    pub armed: usize,
    pub began: Instant,
}

pub struct Metrics {
    probes: Vec<(Probe, ProbeStatus)>,
    patience: Duration,
    goroutine_budget: usize,
    descriptor_budget: usize,
    stranded_budget: usize,
    started: Instant,
    state: Mutex<State>,
}

struct State {
    series: Series,
    findings: Vec<Finding>,
    muted: BTreeMap<(String, FindingKind), u32>,
    goroutines: GoroutineSeries,
    descriptors: DescriptorSeries,
    stranded: StrandedSeries,
    /// The series of those three that found no room.
    cut: u64,
    sampled: SampledPods,
    usage: Usage,
    last: Option<LastPass>,
    /// The last pass as text, once it has been asked for. Its clients share it, however slowly they read.
    text: Option<Bytes>,
}

#[derive(Clone, Copy)]
struct LastPass {
    number: u64,
    took: Duration,
    armed: usize,
    ended: Instant,
    wall: SystemTime,
}

impl Metrics {
    pub fn new(
        settings: &findings::Settings,
        max_series: usize,
        goroutines: bool,
        probes: &[(Probe, ProbeStatus)],
    ) -> Self {
        let goroutine_budget = if goroutines { max_series / GOROUTINE_SHARE } else { 0 };
        let descriptor_budget = max_series / DESCRIPTOR_SHARE;
        let series = Series::new(
            settings.window,
            settings.stale_after,
            max_series.saturating_sub(OWN_SERIES + goroutine_budget + descriptor_budget),
        );
        Self {
            probes: probes.to_vec(),
            patience: settings.interval * 3 + GRACE,
            goroutine_budget,
            descriptor_budget,
            stranded_budget: max_series / STRANDED_SHARE,
            started: Instant::now(),
            state: Mutex::new(State {
                series,
                findings: Vec::new(),
                muted: BTreeMap::new(),
                goroutines: GoroutineSeries::default(),
                descriptors: DescriptorSeries::default(),
                stranded: StrandedSeries::default(),
                cut: 0,
                sampled: SampledPods::default(),
                usage: Usage::default(),
                last: None,
                text: None,
            }),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn record(&self, report: PassReport) {
        let state = &mut *self.state();
        state.series.update(report.observation, &report.with_finding);
        state.text = None;
        state.findings = report.findings;
        state.muted = report.muted;
        state.goroutines = report.goroutines;
        // Few pods are ever sampled, so their series borrow from the descriptors.
        state.sampled = SampledPods::new(&report.observation.groups, self.descriptor_budget / 4);
        let descriptor_budget = self.descriptor_budget - state.sampled.series();
        state.descriptors = DescriptorSeries::new(&report.observation.processes, descriptor_budget);
        state.cut += (state.goroutines.limit(self.goroutine_budget) + state.descriptors.cut) as u64;
        state.stranded = report.stranded;
        state.cut += state.stranded.limit(self.stranded_budget) as u64;
        state.usage = report.usage;
        state.usage.dropped.push(("series", state.series.dropped + state.cut));
        let number = state.last.map_or(1, |last| last.number + 1);
        state.last = Some(LastPass {
            number,
            armed: report.armed,
            took: report.began.elapsed(),
            ended: Instant::now(),
            wall: SystemTime::now(),
        });
    }

    pub fn unready(&self) -> Option<String> {
        self.state().last.is_none().then(|| "the first census has not finished".into())
    }

    pub fn unhealthy(&self) -> Option<String> {
        let silence = self.state().last.map_or(self.started, |last| last.ended).elapsed();
        (silence > self.patience)
            .then(|| format!("no census has finished for {}", kleak_core::text::duration(silence)))
    }

    /// One scrape: the last pass, and the process as it is now.
    pub fn text(&self) -> Result<[Bytes; 2]> {
        let process = TextEncoder::new().encode_to_string(&ProcessCollector::for_self().collect())?;
        let mut state = self.state();
        let pass = state.text.take().map_or_else(|| self.encode(&state), Ok)?;
        state.text = Some(pass.clone());
        Ok([pass, process.into()])
    }

    /// A family at a time, because a family takes several times the memory of its text.
    fn encode(&self, state: &State) -> Result<Bytes> {
        let mut text = Vec::new();
        let mut write = |family: MetricFamily| {
            if family.get_metric().is_empty() {
                Ok(())
            } else {
                TextEncoder::new().encode(&[family], &mut text)
            }
        };
        let mut rows: Vec<_> =
            state.series.rows().map(|(key, row)| (key, key.destination.to_string(), row)).collect();
        rows.sort_unstable_by_key(|(key, ..)| *key);
        let mut first = 0;
        for metric in &METRICS {
            let samples = rows.iter().flat_map(|(key, destination, row)| {
                metric.series.iter().zip(&row.cells[first..]).filter_map(|((detail, _), value)| {
                    let value = (*value)? as f64;
                    let mut labels = group_labels(&key.owner, key.direction.as_str(), destination);
                    labels.extend(Some((metric.label, *detail)).filter(|(label, _)| !label.is_empty()));
                    Some((labels, value))
                })
            });
            write(family(metric.name, metric.help, metric.kind(), samples))?;
            first += metric.series.len();
        }
        super::findings::families(&state.findings, &state.muted, &state.stranded)
            .into_iter()
            .chain([state.stranded.family()])
            .chain(state.descriptors.families())
            .chain(state.goroutines.families())
            .chain([state.sampled.family()])
            .chain(self.own_families(state))
            .try_for_each(write)?;
        Ok(text.into())
    }

    fn own_families(&self, state: &State) -> [MetricFamily; 9] {
        let last = |value: fn(LastPass) -> f64| state.last.map(|last| (Vec::new(), value(last)));
        let probes = self.probes.iter();
        let (maps, dropped) = (&state.usage.maps, &state.usage.dropped);
        [
            family(
                "kleak_build_info",
                "The agent's version.",
                GAUGE,
                [(vec![("version", env!("CARGO_PKG_VERSION"))], 1.0)],
            ),
            family(
                "kleak_probe_attached",
                "1 for a probe that runs, 0 for one that the kernel refused.",
                GAUGE,
                probes.map(|(probe, status)| {
                    (vec![("probe", probe.name())], (*status == ProbeStatus::Attached).into())
                }),
            ),
            family("kleak_censuses_total", "Passes finished.", COUNTER, last(|last| last.number as f64)),
            family(
                "kleak_census_duration_seconds",
                "How long the last pass took: census, naming, history and rules.",
                GAUGE,
                last(|last| last.took.as_secs_f64()),
            ),
            family(
                "kleak_last_census_timestamp_seconds",
                "When the last pass finished.",
                GAUGE,
                last(|last| {
                    last.wall.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs_f64()
                }),
            ),
            family(
                "kleak_traced_processes",
                "Suspected processes whose sockets are being followed.",
                GAUGE,
                last(|last| last.armed as f64),
            ),
            family(
                "kleak_map_entries",
                "Entries in a kernel map.",
                GAUGE,
                maps.iter().map(|(map, entries, _)| (vec![("map", *map)], *entries as f64)),
            ),
            family(
                "kleak_map_capacity",
                "The most entries that a kernel map takes.",
                GAUGE,
                maps.iter().map(|(map, _, capacity)| (vec![("map", *map)], f64::from(*capacity))),
            ),
            family(
                "kleak_dropped_total",
                "Times that a bound cost data or detail, by reason.",
                COUNTER,
                dropped.iter().map(|(reason, count)| (vec![("reason", *reason)], *count as f64)),
            ),
        ]
    }
}
