//! `kleak agent`: a census every interval on one thread, and the servers on another.

use std::{
    net::SocketAddr,
    path::PathBuf,
    process::ExitCode,
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail};
use kleak_core::report::{Change, Finding};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    task::spawn_blocking,
};

use super::{
    options::{ControlSocket, MonitorOptions, Record, Stacks},
    values,
};
use crate::{
    control,
    export::{Metrics, http},
    kernel::{self, requirements},
    monitor::{Monitor, Settings},
    recorder::Recorder,
};

/// How many early censuses may come between two regular ones, when a process is about to reach a limit.
const EARLY_LOOKS: u32 = 3;
/// Bounds the cost of early censuses: after a census that took 50 ms, the next begins at least 500 ms after its start.
const EARLY_LOOK_SPACING: u32 = 10;
/// The allocator keeps what a flood has made it take, until it is told to give that back. Doing so after every census
/// would cost page faults in each.
const CENSUSES_PER_RELEASE: u64 = 6;
/// How long the end of a run waits for a last census and its state. Kubernetes waits 30 seconds for us.
const LAST_SAVE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    /// Where to serve /metrics, /healthz and /readyz
    #[arg(long, value_name = "ADDR:PORT", default_value = "127.0.0.1:9747", value_parser = values::listen_address)]
    listen: SocketAddr,
    #[command(flatten)]
    socket: ControlSocket,
    /// Cap on this node's series; the rest are counted together as "other"
    #[arg(long, value_name = "COUNT", default_value = "10000", value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(1..))]
    max_series: usize,
    /// Save history and findings in this file, and resume from it after a restart
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
    /// Post no Kubernetes Events
    #[arg(long)]
    no_events: bool,
    #[arg(long, help = "Write no LeakReports")]
    no_reports: bool,
    /// Tells this agent's reports from those of another agent on the same node
    #[arg(long, value_name = "NAME", value_parser = values::label)]
    release: Option<String>,
    /// Check the flags and variables, and exit; needs no privileges
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    record: Record,
    #[command(flatten)]
    stacks: Stacks,
    #[command(flatten)]
    monitor: MonitorOptions,
}

impl Args {
    fn settings(&self) -> Result<Settings> {
        let mut settings = self.monitor.settings()?;
        settings.cluster.pods = true;
        settings.cluster.events = !self.no_events;
        settings.cluster.reports = !self.no_reports;
        settings.cluster.release = self.release.clone().unwrap_or_default();
        settings.stacks = self.stacks.is_on;
        settings.record.clone_from(&self.record.path);
        self.record
            .keep_apart(&[("--state", self.state.as_deref()), ("--socket", Some(&self.socket.path))])?;
        Ok(settings)
    }
}

/// What has to be finished before the agent exits, whether a signal or a failure ends it.
#[derive(Default)]
struct Ending {
    recorder: Option<Arc<Recorder>>,
    /// Only with `--state` or `--record`. Without them, a last census would be of no use.
    census: Option<CensusThread>,
}

struct CensusThread {
    /// A message makes the thread take its last census.
    stop: mpsc::Sender<()>,
    /// Disconnects when the thread has ended.
    stopped: mpsc::Receiver<()>,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let settings = args.settings()?;
    if args.dry_run {
        return Ok(ExitCode::SUCCESS);
    }
    // Missing privileges would otherwise first show as a refusal to make the control socket.
    requirements::enforce()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut ending = Ending::default();
    let result = runtime.block_on(async {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        tokio::select! {
            _ = terminate.recv() => Ok(ExitCode::SUCCESS),
            _ = interrupt.recv() => Ok(ExitCode::SUCCESS),
            failure = serve(args, settings, &mut ending) => failure,
        }
    });
    if let Some(CensusThread { stop, stopped }) = ending.census
        && stop.send(()).is_ok()
        && stopped.recv_timeout(LAST_SAVE) == Err(mpsc::RecvTimeoutError::Timeout)
    {
        tracing::warn!("the census hangs, so the state and the recording end with an earlier one");
    }
    // The census may be wedged. The kernel unloads the programs when we exit.
    runtime.shutdown_background();
    if let Some(Err(error)) = ending.recorder.map(|recorder| recorder.finish()) {
        tracing::warn!("{error:#}");
    }
    result
}

async fn serve(args: &Args, settings: Settings, ending: &mut Ending) -> Result<ExitCode> {
    let listener = TcpListener::bind(args.listen).await.with_context(|| {
        format!(
            "cannot listen on {}: is another agent running? --listen chooses another address",
            args.listen
        )
    })?;
    let control = control::Server::bind(&args.socket.path)?;

    let (rules, goroutines) = (settings.findings.clone(), settings.goroutines);
    let state = args.state.clone();
    let start = move || {
        let mut monitor = Monitor::start(settings)?;
        monitor.begin_recording()?;
        if let Some(path) = state {
            monitor.keep_state(&path);
        }
        anyhow::Ok(monitor)
    };
    let mut monitor = spawn_blocking(start).await??;
    let metrics = Arc::new(Metrics::new(&rules, args.max_series, goroutines, monitor.probes()));
    let (stop, stops) = mpsc::channel();
    let (alive, stopped) = mpsc::channel();
    ending.recorder = monitor.recorder();
    ending.census = (args.state.is_some() || ending.recorder.is_some())
        .then(|| CensusThread { stop: stop.clone(), stopped });
    monitor.export_to(metrics.clone());
    let detector = monitor.detector();
    tracing::info!("serving http://{}/metrics and {}", listener.local_addr()?, args.socket.path.display());

    let census = move || {
        // `watch` sleeps by waiting on `stops`, which would return at once if no sender were left.
        let _held = (stop, alive);
        watch(&mut monitor, rules.interval, &stops);
    };

    tokio::select! {
        never = http::serve(listener, metrics.clone()) => match never {},
        failure = control.serve(detector, || metrics.unhealthy()) => Err(failure.err().unwrap_or_else(|| anyhow!("the control socket closed"))),
        failure = spawn_blocking(census) => bail!("the census stopped: {failure:?}"),
    }
}

/// Takes a census every `interval` until a message comes on `stops`, and then a last one.
fn watch(monitor: &mut Monitor, interval: Duration, stops: &mpsc::Receiver<()>) {
    // The name only helps whoever looks at a stuck agent.
    let _ = rustix::thread::set_name(c"census");
    let mut due = Instant::now();
    let (mut failing, mut early_looks) = (false, 0);
    for census in 1.. {
        let began = Instant::now();
        let look = monitor.look();
        match &look {
            Ok((_, changes)) => changes.iter().for_each(log),
            // `/healthz` fails if this goes on.
            Err(error) if !failing => tracing::error!("the census failed: {error:#}"),
            Err(_) => {}
        }
        failing = look.is_err();
        if early_looks == 0 {
            // After a slow pass, rest instead of catching up: the node is busy enough.
            due = (due + interval).max(Instant::now() + interval / 2);
        }
        // A process that dies at its descriptor limit is near it only for a moment, which the next census may miss.
        let crisis = monitor
            .next_crisis()
            .and_then(|left| began.checked_add(left.max(began.elapsed() * EARLY_LOOK_SPACING)));
        let early = crisis.filter(|at| early_looks < EARLY_LOOKS && *at + began.elapsed() * 2 < due);
        early_looks = if early.is_some() { early_looks + 1 } else { 0 };
        // Saving the state takes time and could delay an early census, so before one it is done only if findings changed.
        if let Ok((observation, changes)) = look
            && (early.is_none() || !changes.is_empty())
        {
            monitor.save(&observation, !changes.is_empty());
        }
        if census % CENSUSES_PER_RELEASE == 0 {
            kernel::release_free_memory();
        }
        if stops.recv_timeout(early.unwrap_or(due).saturating_duration_since(Instant::now())).is_ok() {
            break;
        }
    }
    // Only the kernel's maps know when the newest sockets were opened, and they go when we exit. A last census saves that.
    if let Ok((observation, changes)) = monitor.look() {
        changes.iter().for_each(log);
        monitor.save_last(&observation);
    }
}

fn log(change: &Change) {
    let (Change::Opened(finding) | Change::Cleared(finding)) = change;
    let Finding { owner, direction, destination, pids, summary, .. } = finding;
    let (kind, class) = (finding.kind.as_str(), finding.class.as_str());
    macro_rules! line {
        ($level:ident, $($rest:tt)*) => {
            tracing::$level!(
                kind, class, namespace = owner.namespace, pod = owner.pod, container = owner.container,
                unit = owner.unit, process = owner.process, direction, destination, ?pids, $($rest)*
            )
        };
    }
    match &finding.cleared {
        _ if finding.muted => line!(debug, "muted finding: {summary}"),
        None => line!(warn, "finding opened: {summary}"),
        Some(cleared) => line!(info, reason = cleared.reason.as_str(), "finding cleared: {summary}"),
    }
}
