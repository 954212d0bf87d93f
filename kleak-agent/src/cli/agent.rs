//! `kleak agent`: a census every interval on one thread, and the servers on another.

use std::{
    process::ExitCode,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    task::spawn_blocking,
};

use super::options::AgentArgs;
use crate::{
    control,
    export::{Metrics, http},
    kernel::requirements,
    monitor::{Monitor, Settings},
    recording::Recorder,
    report::{Change, Finding},
};

/// How many censuses may come between two regular ones, each no sooner than this many times as long as the last took.
const EARLY_LOOKS: u32 = 3;
const REST: u32 = 10;

pub fn run(args: &AgentArgs) -> Result<ExitCode> {
    let settings = args.settings()?;
    // Missing privileges would otherwise first show as a refusal to make the control socket.
    requirements::enforce()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut recorder = None;
    let result = runtime.block_on(async {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        tokio::select! {
            _ = terminate.recv() => Ok(ExitCode::SUCCESS),
            _ = interrupt.recv() => Ok(ExitCode::SUCCESS),
            failure = serve(args, settings, &mut recorder) => failure,
        }
    });
    // The census never ends by itself, and may be wedged. The kernel unloads the programs when we exit.
    runtime.shutdown_background();
    if let Some(Err(error)) = recorder.map(|recorder| recorder.finish()) {
        tracing::warn!("{error:#}");
    }
    result
}

/// Leaves its recorder, if it has one, in `recorder`, to be finished however serving ends.
async fn serve(
    args: &AgentArgs,
    settings: Settings,
    recorder: &mut Option<Arc<Recorder>>,
) -> Result<ExitCode> {
    let listener = TcpListener::bind(args.listen).await.with_context(|| {
        format!(
            "cannot listen on {}: is another agent running? --listen chooses another address",
            args.listen
        )
    })?;
    let control = control::Server::bind(&args.socket.path)?;

    let (judging, goroutines) = (settings.findings.clone(), settings.goroutines);
    let mut monitor = spawn_blocking(|| Monitor::start(settings)).await??;
    let metrics = Arc::new(Metrics::new(&judging, args.max_series, goroutines, monitor.probes()));
    *recorder = monitor.recorder();
    monitor.export_to(metrics.clone());
    let detector = monitor.detector();
    tracing::info!("serving http://{}/metrics and {}", listener.local_addr()?, args.socket.path.display());

    tokio::select! {
        never = http::serve(listener, metrics) => match never {},
        failure = control.serve(detector) => Err(failure.err().unwrap_or_else(|| anyhow!("the control socket closed"))),
        failure = spawn_blocking(move || watch(monitor, judging.interval)) => bail!("the census stopped: {failure:?}"),
    }
}

fn watch(mut monitor: Monitor, interval: Duration) {
    // The name only helps whoever looks at a stuck agent.
    let _ = rustix::thread::set_name(c"census");
    let mut due = Instant::now();
    let (mut failing, mut early_looks) = (false, 0);
    loop {
        let began = Instant::now();
        match monitor.pass() {
            Ok(changes) => {
                failing = false;
                changes.iter().for_each(log);
            }
            // `/healthz` fails if this goes on.
            Err(error) if !std::mem::replace(&mut failing, true) => {
                tracing::error!("the census failed: {error:#}");
            }
            Err(_) => {}
        }
        if early_looks == 0 {
            // After a slow pass, rest instead of catching up: the node is busy enough.
            due = (due + interval).max(Instant::now() + interval / 2);
        }
        // A process that dies at its descriptor limit is near it only for a moment, which the next census may miss.
        let crisis =
            monitor.next_crisis().and_then(|left| began.checked_add(left.max(began.elapsed() * REST)));
        let early = crisis.filter(|at| early_looks < EARLY_LOOKS && *at + began.elapsed() * 2 < due);
        early_looks = if early.is_some() { early_looks + 1 } else { 0 };
        std::thread::sleep(early.unwrap_or(due).saturating_duration_since(Instant::now()));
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
