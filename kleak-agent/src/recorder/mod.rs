//! Writes a recording on a thread of its own, so that no slow or full disk can delay a census.

mod file;

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering},
        mpsc,
    },
    thread,
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use file::PreparedFile;
pub use file::kept_as;
use kleak_core::{findings::Settings, observation::Observation, recording::Encoder};

/// A recording stops at this size. A node with 10,000 busy sockets takes a few hours to fill it.
const MAX_BYTES: usize = 256 << 20;
/// Observations that may wait for the disk. Each holds the sockets of the node.
const QUEUE: usize = 2;
/// How long the end of a run waits for the disk.
const DISK_TIMEOUT: Duration = Duration::from_secs(3);

/// An observation, and how many before it were left out.
type Item = (Arc<Observation>, u64);

#[derive(Default)]
pub struct Recorder {
    path: PathBuf,
    /// Whether a full disk is only a warning, as it is for the agent. For `kleak check` it is an error.
    may_go_without: bool,
    /// What [`Self::prepare`] leaves for [`Self::begin`].
    prepared: Mutex<Option<(PreparedFile, Encoder, mpsc::Receiver<Item>)>>,
    /// The queue to the writing thread. Dropping it ends the thread.
    items: Mutex<Option<mpsc::SyncSender<Item>>>,
    /// Receives the thread's result when it ends.
    result: Mutex<Option<mpsc::Receiver<Result<()>>>>,
    lost: AtomicU64,
}

impl Recorder {
    /// Checks that a recording can be made at `path`. No file changes until [`Self::begin`], and observations queue.
    pub fn prepare(path: &Path, settings: &Settings, may_go_without: bool) -> Result<Self> {
        let recorder = Self { path: path.into(), may_go_without, ..Self::default() };
        let prepare = || {
            let (encoder, start) = Encoder::new(settings, MAX_BYTES)?;
            *lock(&recorder.prepared) =
                Some((PreparedFile::prepare(path, start)?, encoder, recorder.queue()));
            Ok(())
        };
        recorder.tolerate_full_disk(prepare())?;
        Ok(recorder)
    }

    /// To be called once nothing else can keep kleak from starting.
    pub fn begin(&self) -> Result<()> {
        let Some((file, encoder, inbox)) = lock(&self.prepared).take() else { return Ok(()) };
        self.tolerate_full_disk(file.begin().and_then(|file| self.write_on_a_thread(file, encoder, inbox)))
    }

    /// The agent matters most on a node in trouble, so a full disk must not keep it down.
    fn tolerate_full_disk(&self, result: Result<()>) -> Result<()> {
        let is_full = |error: &io::Error| {
            matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
        };
        match result.with_context(|| format!("cannot record to {}", self.path.display())) {
            Err(error) if self.may_go_without && error.downcast_ref().is_some_and(is_full) => {
                tracing::warn!("{error:#}; monitoring goes on without a recording");
                Ok(())
            }
            result => result,
        }
    }

    fn queue(&self) -> mpsc::Receiver<Item> {
        let (items, inbox) = mpsc::sync_channel(QUEUE);
        *lock(&self.items) = Some(items);
        inbox
    }

    fn write_on_a_thread(
        &self,
        mut output: impl Write + Send + 'static,
        mut encoder: Encoder,
        inbox: mpsc::Receiver<Item>,
    ) -> Result<()> {
        let (outbox, result) = mpsc::channel();
        thread::Builder::new().name("recorder".into()).spawn(move || {
            let written = inbox.into_iter().try_for_each(|(observation, lost)| {
                anyhow::Ok(output.write_all(&encoder.census(observation, lost)?)?)
            });
            if let Err(error) = &written {
                tracing::warn!("the recording has ended, and replays up to here: {error:#}");
            }
            // Closing the file releases its lock, which must happen before `finish` returns.
            drop(output);
            // Nobody may be waiting for the result.
            let _ = outbox.send(written);
        })?;
        *lock(&self.result) = Some(result);
        Ok(())
    }

    /// Never waits. An observation that finds the queue full, or the recording ended, is counted as lost.
    pub fn record(&self, observation: &Arc<Observation>) {
        let item = (observation.clone(), self.lost());
        if lock(&self.items).as_ref().is_none_or(|items| items.try_send(item).is_err()) {
            self.lost.fetch_add(1, Ordering::Relaxed);
        }
    }

    pub fn lost(&self) -> u64 {
        self.lost.load(Ordering::Relaxed)
    }

    /// Waits a moment for what is queued to be written. Fails if the recording lacks its end.
    pub fn finish(&self) -> Result<()> {
        *lock(&self.items) = None;
        let Some(result) = lock(&self.result).take() else { return Ok(()) };
        let written =
            result.recv_timeout(DISK_TIMEOUT).unwrap_or_else(|_| Err(anyhow!("the disk does not answer")));
        written.context("the recording lacks its last censuses")
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use kleak_core::recording::Reader;

    use super::*;

    /// A disk that takes nothing until its gate is dropped.
    struct Disk(Arc<Mutex<Vec<u8>>>, mpsc::Receiver<()>);

    impl Write for Disk {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.1.recv().unwrap_or_default();
            self.0.lock().unwrap().write(bytes)
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    #[test]
    fn a_disk_that_hangs_holds_up_no_census_and_the_recording_says_what_it_lacks() {
        let (window, interval) = (Duration::from_mins(10), Duration::from_secs(10));
        let settings =
            Settings { window, interval, stale_after: window, watch_timeout: window, ..Settings::default() };
        let (encoder, start) = Encoder::new(&settings, usize::MAX).unwrap();
        let (bytes, (gate, wait)) = (Arc::new(Mutex::new(start)), mpsc::channel());
        let recorder = Recorder::default();
        recorder.write_on_a_thread(Disk(bytes.clone(), wait), encoder, recorder.queue()).unwrap();
        (0..100).for_each(|census| {
            recorder
                .record(&Arc::new(Observation { at: Duration::from_secs(census), ..Observation::default() }));
        });
        assert!(recorder.lost() >= 97);
        drop(gate);
        let mut lost = u64::MAX;
        while std::mem::replace(&mut lost, recorder.lost()) != lost {
            recorder
                .record(&Arc::new(Observation { at: Duration::from_secs(100), ..Observation::default() }));
        }
        recorder.finish().unwrap();

        let bytes = bytes.lock().unwrap();
        let (mut reader, _) = Reader::open(&bytes[..]).unwrap();
        while reader.next_observation().unwrap().is_some() {}
        assert!(
            reader.skipped == lost && (3..=4).contains(&reader.censuses),
            "{} {}",
            reader.skipped,
            reader.censuses
        );
    }
}
