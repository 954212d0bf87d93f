//! Writes a recording on a thread of its own, so that no slow or full disk can delay a census.

use std::{
    fs::{self, File, TryLockError},
    io::{Read, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicU64, Ordering},
        mpsc,
    },
    thread,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};

use super::{
    census,
    container::{Packer, SIGNATURE},
    settings,
};
use crate::{findings::Settings, observation::Observation};

/// A recording ends here. A node with 10,000 busy sockets takes a few hours to fill it.
const MAX_BYTES: usize = 256 << 20;
/// Observations that may wait for the disk. Each holds the sockets of the node.
const QUEUE: usize = 2;
/// How long the end of a run waits for the disk.
const DISK_TIMEOUT: Duration = Duration::from_secs(3);

/// An observation, and how many before it were left out.
type Item = (Arc<Observation>, u64);
/// The way to the thread, and how the thread ends.
type Channels = (mpsc::SyncSender<Item>, mpsc::Receiver<Result<()>>);

pub struct Recorder {
    /// Until it is finished.
    thread: Mutex<Option<Channels>>,
    lost: AtomicU64,
}

impl Recorder {
    /// An earlier recording at `path` is kept beside it, with `.old` added to its name.
    pub fn start(path: &Path, settings: &Settings) -> Result<Self> {
        let start = || Self::writing_to(create(path)?, settings, MAX_BYTES);
        start().with_context(|| format!("cannot record to {}", path.display()))
    }

    pub(super) fn writing_to(
        output: impl Write + Send + 'static,
        settings: &Settings,
        room: usize,
    ) -> Result<Self> {
        let mut writer = Writer::new(output, settings, room)?;
        let ((items, inbox), (outbox, result)) = (mpsc::sync_channel::<Item>(QUEUE), mpsc::channel());
        thread::Builder::new().name("recorder".into()).spawn(move || {
            let written =
                inbox.into_iter().try_for_each(|(observation, lost)| writer.write(observation, lost));
            if let Err(error) = &written {
                tracing::warn!("the recording has ended, and replays up to here: {error:#}");
            }
            // Nobody may be waiting for the result.
            let _ = outbox.send(written);
        })?;
        Ok(Self { thread: Mutex::new(Some((items, result))), lost: AtomicU64::new(0) })
    }

    /// Never waits. An observation that finds the queue full, or the recording ended, is counted as lost.
    pub fn record(&self, observation: &Arc<Observation>) {
        if let Some((items, _)) = &*self.thread.lock().unwrap_or_else(PoisonError::into_inner)
            && items.try_send((observation.clone(), self.lost())).is_err()
        {
            self.lost.fetch_add(1, Ordering::Relaxed);
        }
    }

    pub fn lost(&self) -> u64 {
        self.lost.load(Ordering::Relaxed)
    }

    /// Waits a moment for what is queued to be written. Fails if the recording lacks its end.
    pub fn finish(&self) -> Result<()> {
        let thread = self.thread.lock().unwrap_or_else(PoisonError::into_inner).take();
        let Some((items, result)) = thread else { return Ok(()) };
        drop(items);
        let written =
            result.recv_timeout(DISK_TIMEOUT).unwrap_or_else(|_| Err(anyhow!("the disk does not answer")));
        written.context("the recording lacks its last censuses")
    }
}

/// Opens the file for a new recording. If it makes the file, only its owner may read it: it names every process and peer.
fn create(path: &Path) -> Result<File> {
    if fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() > 0) {
        // A restarted agent must not erase the run that led to its restart, nor a mistyped path somebody's file.
        let (mut earlier, mut start) = (File::open(path)?, Vec::new());
        Read::by_ref(&mut earlier).take(SIGNATURE.len() as u64).read_to_end(&mut start)?;
        ensure!(start == SIGNATURE.as_bytes(), "the file exists and is not a recording; choose another name");
        ensure!(
            !matches!(earlier.try_lock(), Err(TryLockError::WouldBlock)),
            "another kleak is recording to it"
        );
        fs::rename(path, path.with_added_extension("old")).context("cannot keep the earlier recording")?;
    }
    let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(path)?;
    // Only a courtesy to a second kleak, which a file system without locks does not get.
    let _ = file.try_lock();
    Ok(file)
}

/// Writes the records, up to a bound.
pub(super) struct Writer<W> {
    output: W,
    packer: Packer,
    limit: usize,
    written: usize,
    previous: Arc<Observation>,
    lost: u64,
}

impl<W: Write> Writer<W> {
    pub fn new(mut output: W, settings: &Settings, limit: usize) -> Result<Self> {
        let line = Packer::first_line();
        output.write_all(line.as_bytes())?;
        let mut writer = Self {
            output,
            packer: Packer::new()?,
            limit,
            written: line.len(),
            previous: Arc::default(),
            lost: 0,
        };
        writer.append(&settings::write(settings)?)?;
        Ok(writer)
    }

    /// `lost` is the number of observations that have been left out since the start.
    pub fn write(&mut self, observation: Arc<Observation>, lost: u64) -> Result<()> {
        let record = census::write(&observation, &self.previous, lost - self.lost)?;
        (self.previous, self.lost) = (observation, lost);
        self.append(&record)
    }

    fn append(&mut self, record: &[u8]) -> Result<()> {
        let bytes = self.packer.pack(record)?;
        self.written += bytes.len();
        ensure!(self.written <= self.limit, "it has reached its bound of {} MiB", self.limit >> 20);
        Ok(self.output.write_all(&bytes)?)
    }
}
