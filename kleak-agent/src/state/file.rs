//! Reads the state file at the start, and replaces it on a thread of its own, so that no disk can delay a census.

use std::{
    fs::{self, File},
    io::BufReader,
    path::Path,
    sync::mpsc,
    thread,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, ensure};
use kleak_core::{
    findings::Detector,
    state::{self, Header, History, Saved},
    text,
};

use super::sources::Sources;
use crate::files::{self, Draft};

/// The handle on the thread that writes the state. Dropping it lets the thread end after its last write.
pub struct StateFile {
    header: Header,
    writes: mpsc::Sender<Vec<u8>>,
    /// Whether each write succeeded.
    results: mpsc::Receiver<bool>,
    is_writing: bool,
    /// How many saves have failed, or were left out because the disk was still busy.
    pub lost: u64,
}

impl StateFile {
    /// Also gives what an earlier run has saved, if that is of use. It fails if saving would destroy something.
    pub fn open(path: &Path, window: Duration) -> Result<(Self, Option<Saved<Sources>>)> {
        let boot_id = procfs::sys::kernel::random::boot_id().context("cannot tell this boot from another")?;
        let header = Header { boot_id, window };
        let path = files::resolve(path)?;
        let saved = load(&path, &header)?;
        Ok((Self::writing_with(header, move |bytes| replace(&path, bytes))?, saved))
    }

    pub(super) fn writing_with(
        header: Header,
        mut write: impl FnMut(&[u8]) -> Result<()> + Send + 'static,
    ) -> Result<Self> {
        let ((writes, inbox), (outbox, results)) = (mpsc::channel::<Vec<u8>>(), mpsc::channel());
        thread::Builder::new().name("state".into()).spawn(move || {
            let mut was_failing = false;
            for bytes in inbox {
                let result = write(&bytes);
                match &result {
                    Err(error) if !was_failing => tracing::warn!("{error:#}; monitoring goes on"),
                    Ok(()) if was_failing => tracing::info!("the state can be saved again"),
                    _ => {}
                }
                was_failing = result.is_err();
                // Nobody may be waiting for the result.
                let _ = outbox.send(result.is_ok());
            }
        })?;
        Ok(Self { header, writes, results, is_writing: false, lost: 0 })
    }

    /// Packs the state, and leaves the writing to the thread. Gives false if that is still busy with the last.
    pub fn save(&mut self, history: &History<&Detector, Sources>) -> Result<bool> {
        if !self.wait(Duration::ZERO) {
            self.lost += 1;
            return Ok(false);
        }
        self.writes.send(state::pack(&self.header, history)?)?;
        self.is_writing = true;
        Ok(true)
    }

    /// Whether the last write has ended, or does within `patience`.
    pub fn wait(&mut self, patience: Duration) -> bool {
        if self.is_writing
            && let Ok(has_succeeded) = self.results.recv_timeout(patience)
        {
            self.is_writing = false;
            self.lost += u64::from(!has_succeeded);
        }
        !self.is_writing
    }
}

/// False if there is no file, or an empty one. Fails if the file is not kleak's, and so must stay as it is.
fn holds_state(path: &Path) -> Result<bool> {
    let Some(found) = files::metadata(path)? else { return Ok(false) };
    ensure!(found.is_file(), "it is no regular file");
    // Some tools make an empty file so that it can be mounted, or given its owner.
    if found.len() == 0 {
        return Ok(false);
    }
    let is_ours = files::begins_with(&File::open(path)?, state::SIGNATURE)?;
    ensure!(is_ours, "it is no state file of kleak, and is left as it is; move it, or choose another name");
    Ok(true)
}

/// The saved state, if there is one that this run can use. An unreadable state file is moved aside.
pub(super) fn load(path: &Path, header: &Header) -> Result<Option<Saved<Sources>>> {
    if !holds_state(path)? {
        return Ok(None);
    }
    let (mut input, name) = (BufReader::new(File::open(path)?), path.display());
    let read = state::unpack_header(&mut input).and_then(|(version, found)| {
        if let Some(reason) = void_because(&found, header) {
            tracing::warn!("starting afresh: the state in {name} is void, since {reason}");
            return Ok(None);
        }
        let saved: Saved<Sources> = state::unpack_rest(version, &mut input)?;
        if saved.history.is_none() {
            tracing::warn!("the state in {name} is cut short: its findings go on, without their history");
        }
        Ok(Some(saved))
    });
    read.or_else(|error| {
        let seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let copy = path.with_added_extension(format!("refused-{seconds}-{}", std::process::id()));
        fs::rename(path, &copy).with_context(|| format!("{error:#}, and it cannot be moved aside"))?;
        tracing::warn!(
            "starting afresh: cannot resume from {name}: {error:#}. It is kept as {}",
            copy.display()
        );
        Ok(None)
    })
}

fn void_because(found: &Header, now: &Header) -> Option<String> {
    if found.boot_id != now.boot_id {
        return Some("the machine has rebooted".into());
    }
    (found.window != now.window)
        .then(|| format!("it was made with --window {}", text::duration(found.window)))
}

/// Replaces the file atomically: after a kill at any moment, it holds the whole old state or the whole new one.
fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let draft = Draft::path(path, "draft");
    let attempt = || {
        let folder = path.parent().unwrap_or(path);
        fs::create_dir_all(folder)?;
        // During an upgrade two agents can run at once, and they would share the draft.
        let lock = File::open(folder)?;
        lock.lock()?;
        // A draft that a kill has left is removed, not opened, so that nothing is written through a link.
        let _ = fs::remove_file(&draft);
        // Fails if somebody has put another file there since the last save.
        holds_state(path)?;
        // No sync: what a kill leaves is in the page cache, and after a crash of the machine the state is void anyway.
        anyhow::Ok(Draft::create(draft.clone(), bytes)?.rename_to(path)?)
    };
    attempt().with_context(|| format!("cannot save the state to {}", path.display()))
}
