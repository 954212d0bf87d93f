//! One pass, which goes from a census to findings.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, Result};
use kleak_core::{
    findings::{self, Detector},
    growth::UNUSED_AFTER,
    kinds::goroutines::rule::is_crowd,
    observation::{
        Observation,
        sample::{Sampler, Size as SampleSize},
        threads,
    },
    report::{self, Change},
};

use crate::{
    cluster::{self, Cluster, Reporter},
    export::{GoroutineSeries, Metrics, PassReport, StrandedSeries},
    goroutines::Worker,
    kernel::{Extras, Probe, ProbeStatus},
    naming::{Named, Namer},
    recorder::Recorder,
    snapshot::{self, Source, Usage},
    stacks::Tracer,
    state::StateFile,
};

/// For this part of a window after its start, a process may still change its name. No leak is found so soon.
const NAME_SETTLES_IN: f32 = 0.25;

/// What to watch, and how to judge it.
pub struct Settings {
    pub findings: findings::Settings,
    pub cluster: cluster::Settings,
    /// Report only on processes in this cgroup v2 directory and below.
    pub cgroup: Option<PathBuf>,
    pub container_links: PathBuf,
    pub goroutines: bool,
    pub stacks: bool,
    /// `cgroup` holds a command under test. All its processes are armed, and what they leave open is counted.
    pub is_check: bool,
    /// Where to write each observation.
    pub record: Option<PathBuf>,
}

pub struct Saving {
    pub file: StateFile,
    /// Since boot.
    pub due: Duration,
}

pub struct Monitor {
    pub(super) source: Source,
    pub(super) namer: Namer,
    cluster: Cluster,
    reporter: Reporter,
    pub(super) goroutines: Option<Worker>,
    threads: threads::Watcher,
    tracer: Tracer,
    is_check: bool,
    one_look: bool,
    recorder: Option<Arc<Recorder>>,
    pub(super) detector: Arc<Mutex<Detector>>,
    metrics: Option<Arc<Metrics>>,
    pub(super) saving: Option<Saving>,
}

impl Monitor {
    /// Loads the probes, which count from now on.
    pub fn start(settings: Settings) -> Result<Self> {
        let in_use_for = settings.findings.window.mul_f32(UNUSED_AFTER);
        let (stacks, is_check, one_look) = (settings.stacks, settings.is_check, settings.findings.one_look);
        let (mut source, traces) = Source::start(
            settings.cgroup.as_deref(),
            in_use_for,
            settings.findings.window.mul_f32(NAME_SETTLES_IN),
            Extras { records: !one_look, endings: is_check, stacks },
        )?;
        source.set_tracing(is_check)?;
        for (probe, status) in source.probes() {
            if let ProbeStatus::Refused(cause) = status {
                tracing::info!("{}", probe.refusal(cause));
            }
        }
        let cluster = join_cluster(settings.cluster)?;
        // `check` answers for each socket that a process leaves open.
        let sampler = Sampler::new(
            if is_check { SampleSize::WHOLE } else { SampleSize::NODE },
            settings.findings.stale_after,
        );
        let recorder = settings.record.map(|path| Recorder::prepare(&path, &settings.findings, !is_check));
        let recorder = recorder.transpose()?.map(Arc::new);
        let detector = Arc::new(Mutex::new(Detector::new(settings.findings)));
        Ok(Self {
            recorder,
            goroutines: settings.goroutines.then(|| Worker::start(in_use_for)).transpose()?,
            threads: threads::Watcher::new(in_use_for),
            tracer: Tracer::start(traces, stacks, settings.cgroup.filter(|_| is_check), in_use_for)?,
            is_check,
            one_look,
            source,
            namer: Namer::new(settings.container_links, one_look, sampler),
            reporter: cluster.reporter(detector.clone()),
            cluster,
            detector,
            metrics: None,
            saving: None,
        })
    }

    pub fn probes(&self) -> &[(Probe, ProbeStatus)] {
        self.source.probes()
    }

    pub fn detector(&self) -> Arc<Mutex<Detector>> {
        self.detector.clone()
    }

    /// To be called once the start has succeeded. Until then, an earlier recording stays where it is.
    pub fn begin_recording(&self) -> Result<()> {
        self.recorder.as_deref().map_or(Ok(()), Recorder::begin)
    }

    pub fn recorder(&self) -> Option<Arc<Recorder>> {
        self.recorder.clone()
    }

    /// Makes every later pass update `metrics`.
    pub fn export_to(&mut self, metrics: Arc<Metrics>) {
        self.metrics = Some(metrics);
    }

    /// In how long a process will be at its descriptor limit, at its latest pace. It may die there, unseen.
    pub fn next_crisis(&self) -> Option<Duration> {
        self.detector.lock().unwrap_or_else(PoisonError::into_inner).next_crisis()
    }

    /// A census that is neither judged nor recorded.
    pub fn census(&mut self) -> Result<Observation> {
        let (at, names) = (snapshot::now(), self.cluster.names());
        let wall = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let (Named { groups, processes, unfollowed }, (holdings, traces)) =
            self.namer.observe(at, &|peer| names.get(peer), |visit| self.source.take(at, visit))?;
        self.source.follow(at, groups.iter().flat_map(|group| &group.sockets));
        let threads = self.threads.look(at, &processes, |pids, visit| self.source.threads(pids, visit))?;
        Ok(Observation {
            at,
            wall,
            groups,
            unfollowed,
            processes,
            holdings,
            threads,
            tracing: self.tracer.complete(traces),
            goroutines: None,
        })
    }

    /// Waits a moment for the stacks that have been captured to get their names, which the next census then has.
    pub fn settle(&self) {
        self.tracer.settle();
    }

    /// Takes a census and judges it. Returns the findings that opened or cleared.
    pub fn pass(&mut self) -> Result<Vec<Change>> {
        Ok(self.look()?.1)
    }

    /// Like [`Self::pass`], and also returns everything that the census saw.
    pub fn look(&mut self) -> Result<(Arc<Observation>, Vec<Change>)> {
        let (began, census) = (Instant::now(), self.census()?);
        let goroutines = match &mut self.goroutines {
            Some(worker) if self.one_look => worker.look(census.at, &census.processes, is_crowd),
            Some(worker) => worker.exchange(census.at, &census.processes),
            None => None,
        };
        let observation = Arc::new(Observation { goroutines, ..census });
        if let Some(recorder) = &self.recorder {
            recorder.record(&observation);
        }

        // Nothing may fail once the findings are stored, or their changes would never be told.
        let usage = self.metrics.as_ref().map(|_| self.source.usage()).transpose()?;
        let mut detector = self.detector.lock().unwrap_or_else(PoisonError::into_inner);
        let pod_uid = |owner: &_| self.namer.pod_uid(owner).map(String::from);
        let stored = detector.announce(&observation, self.reporter.news(&pod_uid));
        self.reporter.publish(&detector, &observation, &pod_uid);
        let changes = report::changes(&detector, &stored);
        let armed = if self.is_check {
            observation.processes.values().map(|(_, process)| process.id).collect()
        } else {
            detector.suspects.armed.clone()
        };
        if let Some((metrics, usage)) = self.metrics.as_ref().zip(usage) {
            metrics.record(self.report(&detector, &observation, usage, armed.len(), began));
        }
        let watches = detector.suspects.watches.clone();
        drop(detector);
        // The findings stand whether or not their origin can be followed.
        if let Err(error) = self.source.set_tracing(self.is_check || !armed.is_empty()) {
            tracing::warn!("{error:#}");
        }
        self.tracer.arm(armed, watches);
        Ok((observation, changes))
    }

    /// What the metrics need of one pass.
    fn report<'a>(
        &self,
        detector: &'a Detector,
        observation: &'a Observation,
        mut usage: Usage,
        armed: usize,
        began: Instant,
    ) -> PassReport<'a> {
        usage.dropped.extend(self.namer.dropped());
        usage.dropped.push(("threads_unwatched", self.threads.unwatched()));
        usage.dropped.extend(self.recorder.as_ref().map(|recorder| ("recording", recorder.lost())));
        usage.dropped.extend(self.saving.as_ref().map(|saving| ("state", saving.file.lost)));
        usage.dropped.extend(detector.dropped());
        usage.dropped.push(("reports", self.reporter.refused_reports()));
        usage.dropped.push(("log", crate::logging::lost_lines()));
        let (mut findings, mut muted) = (Vec::new(), BTreeMap::new());
        for finding in detector.announced() {
            if finding.muted {
                *muted.entry((finding.about.owner.namespace.clone(), finding.about.kind)).or_default() += 1;
            } else {
                findings.push(report::finding(finding, &detector.settings.node));
            }
        }
        let with_finding = detector.groups_with_findings().collect();
        let goroutines = GoroutineSeries::new(
            &detector.kinds.goroutines,
            observation.at.saturating_sub(detector.settings.window),
        );
        let stranded = StrandedSeries::new(detector);
        PassReport { observation, findings, muted, with_finding, goroutines, stranded, usage, armed, began }
    }
}

/// The cluster's tasks get a thread of their own, so that no slow API server can delay a census or a probe of our health.
fn join_cluster(settings: cluster::Settings) -> Result<Cluster> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let cluster = runtime.block_on(Cluster::start(settings))?;
    let thread = std::thread::Builder::new().name("cluster".into());
    thread.spawn(move || runtime.block_on(std::future::pending::<()>())).context("cannot start a thread")?;
    Ok(cluster)
}
