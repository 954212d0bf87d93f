//! The log on standard error.

use std::{
    io::{self, Write},
    sync::{OnceLock, mpsc},
    thread,
    time::Duration,
};

use tracing::level_filters::LevelFilter;
use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::{
    Layer, filter::Targets, fmt::writer::BoxMakeWriter, layer::SubscriberExt, util::SubscriberInitExt,
};

/// Lines that may wait for a reader that has stopped. Later ones are lost.
const QUEUE: usize = 2048;

/// How long the program waits at its end for the queued lines to be written.
const LAST_WAIT: Duration = Duration::from_secs(1);

static LOST: OnceLock<ErrorCounter> = OnceLock::new();

/// Dropping it gives the lines that wait a moment to be written.
pub struct Log(Option<WorkerGuard>);

impl Drop for Log {
    fn drop(&mut self) {
        let Some(guard) = self.0.take() else { return };
        // The guard reports a full queue on standard output. That is often the same full pipe, so it could wait for ever.
        let (done, flushed) = mpsc::channel::<()>();
        thread::spawn(move || drop((guard, done)));
        let _ = flushed.recv_timeout(LAST_WAIT);
    }
}

pub fn lost_lines() -> u64 {
    LOST.get().map_or(0, |lost| lost.dropped_lines() as u64)
}

/// If it `must_not_wait`, a thread does the writing, so that a full pipe stops nothing else.
pub fn start(level: LevelFilter, is_json: bool, must_not_wait: bool) -> Log {
    let (writer, guard) = if must_not_wait {
        let queue = NonBlockingBuilder::default().lossy(true).buffered_lines_limit(QUEUE).thread_name("log");
        let (writer, guard) = queue.finish(io::stderr());
        LOST.get_or_init(|| writer.error_counter());
        (BoxMakeWriter::new(writer), Some(guard))
    } else {
        (BoxMakeWriter::new(io::stderr), None)
    };
    // The libraries' own chatter would drown ours, so they only get to warn.
    let filter = Targets::new()
        .with_default(level.min(LevelFilter::WARN))
        .with_targets([("kleak", level), ("aya_log", level)]);
    let format =
        tracing_subscriber::fmt::layer().with_writer(writer).with_target(false).log_internal_errors(false);
    let format = if is_json { format.json().flatten_event(true).boxed() } else { format.boxed() };
    tracing_subscriber::registry().with(format).with(filter).init();
    Log(guard)
}

/// Writes the error that ends a command.
pub fn complain(error: &anyhow::Error) {
    // Standard error may be closed too, and then there is nobody left to tell.
    let _ = writeln!(io::stderr(), "error: {error:#}");
}
