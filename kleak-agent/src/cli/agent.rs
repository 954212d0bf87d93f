//! `kleak agent`: a census every interval on one thread, and the servers on another.

use std::{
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

use super::options::AgentArgs;
use crate::{
    control,
    export::{Metrics, http},
    kernel::{self, requirements},
    monitor::{Monitor, Settings},
    recorder::Recorder,
};

/// How many censuses may come between two regular ones.
const EARLY_LOOKS: u32 = 3;
/// An early census begins no sooner after the last than this many times as long as that took, which bounds its cost.
const EARLY_LOOK_SPACING: u32 = 10;
/// The allocator keeps what a flood has made it take, until it is told to give that back. Doing so after every census
/// would cost page faults in each.
const CENSUSES_PER_RELEASE: u64 = 6;
/// How long the end of a run waits for a last census and its state. Kubernetes waits 30 seconds for us.
const LAST_SAVE: Duration = Duration::from_secs(10);

/// What has to be finished however serving ends.
#[derive(Default)]
struct Ending {
    recorder: Option<Arc<Recorder>>,
    /// With `--state` or `--record`: sending on the first stops the census, and the second closes once it has.
    census: Option<(mpsc::Sender<()>, mpsc::Receiver<()>)>,
}

pub fn run(args: &AgentArgs) -> Result<ExitCode> {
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
    if let Some((stop, stopped)) = ending.census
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

async fn serve(args: &AgentArgs, settings: Settings, ending: &mut Ending) -> Result<ExitCode> {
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
    let ((stop, stops), (alive, stopped)) = (mpsc::channel(), mpsc::channel());
    ending.recorder = monitor.recorder();
    ending.census = (args.state.is_some() || ending.recorder.is_some()).then(|| (stop.clone(), stopped));
    monitor.export_to(metrics.clone());
    let detector = monitor.detector();
    tracing::info!("serving http://{}/metrics and {}", listener.local_addr()?, args.socket.path.display());

    let census = move || {
        // Our own sender keeps the channel open, so that only a message ends a wait on it.
        let _held = (stop, alive);
        watch(&mut monitor, rules.interval, &stops);
    };

    tokio::select! {
        never = http::serve(listener, metrics.clone()) => match never {},
        failure = control.serve(detector, || metrics.unhealthy()) => Err(failure.err().unwrap_or_else(|| anyhow!("the control socket closed"))),
        failure = spawn_blocking(census) => bail!("the census stopped: {failure:?}"),
    }
}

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
        // Packing the state takes a part of the pause. An early look may leave none, and then only a change is worth it.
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
    // The births of the newest sockets are known only to the kernel's records, which end with us.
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
