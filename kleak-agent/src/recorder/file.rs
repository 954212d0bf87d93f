//! Makes room for a new recording in two steps, so that a start that fails leaves every file as it was.

use std::{
    fs::{self, File, Permissions, TryLockError},
    io::Write,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use kleak_core::recording::SIGNATURE;

use crate::files::{self, Draft};

/// Where a recording will be written. No existing file has been changed yet.
pub enum PreparedFile {
    /// A draft, and the path that it is to have. An earlier recording may be there.
    New(Draft, PathBuf),
    /// An empty file, and the bytes to begin it with. It is not replaced, since it may be mounted or have a chosen owner.
    Empty(File, Vec<u8>),
    /// A pipe or a device.
    Stream(File),
}

/// Where the earlier recording at `path` is kept.
pub fn kept_as(path: &Path) -> PathBuf {
    files::resolve(path).unwrap_or_else(|_| path.into()).with_added_extension("old")
}

impl PreparedFile {
    /// `start` is what the recording begins with.
    pub fn prepare(path: &Path, start: Vec<u8>) -> Result<Self> {
        let open = || File::options().write(true).open(path);
        match files::metadata(path)? {
            Some(found) if !found.is_file() => {
                let mut stream = open()?;
                stream.write_all(&start)?;
                Ok(Self::Stream(stream))
            }
            Some(found) if found.len() == 0 => {
                let file = open()?;
                lock(&file)?;
                Ok(Self::Empty(file, start))
            }
            _ => {
                let path = files::resolve(path)?;
                has_earlier_recording(&path)?;
                let draft = Draft::create(Draft::path(&path, &format!("{:08x}", fastrand::u32(..))), &start)?;
                lock(&draft.file)?;
                Ok(Self::New(draft, path))
            }
        }
    }

    /// Gives the file, with its start written. A restarted agent must not erase the run that led to its restart,
    /// so an earlier recording is kept.
    pub fn begin(self) -> Result<File> {
        match self {
            Self::New(mut draft, path) => {
                if has_earlier_recording(&path)? {
                    fs::rename(&path, kept_as(&path)).context("cannot keep the earlier recording")?;
                }
                draft.rename_to(&path)?;
                Ok(draft.file.try_clone()?)
            }
            Self::Empty(mut file, start) => {
                file.set_permissions(Permissions::from_mode(files::PRIVATE))
                    .context("cannot make the file private to its owner")?;
                file.write_all(&start)?;
                Ok(file)
            }
            Self::Stream(stream) => Ok(stream),
        }
    }
}

/// Fails if there is a file at `path` that must not be moved, or if moving it would replace one that must stay.
fn has_earlier_recording(path: &Path) -> Result<bool> {
    let is_there = is_finished_recording(path)?;
    if is_there {
        let old = kept_as(path);
        is_finished_recording(&old)
            .with_context(|| format!("the earlier recording would be kept as {}", old.display()))?;
    }
    Ok(is_there)
}

/// False if there is no file, and an error if there is another kind of file.
fn is_finished_recording(path: &Path) -> Result<bool> {
    const FOREIGN: &str = "the file exists and is not a recording; move it, or choose another name";
    let Ok(found) = fs::symlink_metadata(path) else { return Ok(false) };
    ensure!(found.is_file(), FOREIGN);
    let file = File::open(path)?;
    ensure!(files::begins_with(&file, SIGNATURE)?, FOREIGN);
    lock(&file)?;
    Ok(true)
}

/// The lock lasts while the file is open. A file system without locks goes without.
fn lock(file: &File) -> Result<()> {
    ensure!(!matches!(file.try_lock(), Err(TryLockError::WouldBlock)), "another kleak is recording to it");
    Ok(())
}
