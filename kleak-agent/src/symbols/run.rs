//! Which program a process runs. Memory is read by pid, so each reading ends with a check that it is still that program.

use std::{
    fs::{self, File, Metadata},
    io,
    os::unix::fs::MetadataExt,
};

use kleak_core::{
    code::{Reason, Result},
    observation::ProcessId,
};
use serde::{Deserialize, Serialize};

use super::{memory::Live, root::Root};

const OPEN_EXECUTABLE: &str = "open its executable";

/// One version of one file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileId {
    device: u64,
    inode: u64,
    size: u64,
    changed: (i64, i64),
}

impl FileId {
    /// Identifies a process's executable, unless the process has ended.
    pub fn of_executable(process: ProcessId) -> Result<Option<Self>> {
        Ok(unless_gone(fs::metadata(executable(process)), process, OPEN_EXECUTABLE)?.map(Self::from))
    }
}

impl From<Metadata> for FileId {
    fn from(file: Metadata) -> Self {
        Self {
            device: file.dev(),
            inode: file.ino(),
            size: file.size(),
            changed: (file.ctime(), file.ctime_nsec()),
        }
    }
}

/// One program in one process: `exec` changes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Run {
    pub process: ProcessId,
    /// Device and inode. The file's times can change under a running program, as when it is unlinked.
    file: (u64, u64),
    pub code_start: u64,
    pub stack_start: u64,
}

impl Run {
    /// `None` if the process has ended, is in the middle of an `exec`, or its pid has gone to another.
    pub fn of(process: ProcessId) -> Option<Self> {
        let stat = stat(process)?;
        let file = fs::metadata(executable(process)).ok()?;
        // The kernel shows 0 until an `exec` has loaded the program, and 1 to a reader that may not see the address.
        (stat.startcode > 1).then_some(Self {
            process,
            file: (file.dev(), file.ino()),
            code_start: stat.startcode,
            stack_start: stat.startstack,
        })
    }

    /// Calls `read` with the process's memory. `None` if the process ended or began an `exec` meanwhile, since what was
    /// read may then belong to another program.
    pub fn read<T>(self, read: impl FnOnce(&Live) -> T) -> Option<T> {
        let memory = Live::new(self.process.pid);
        let result = read(&memory);
        // When another thread calls `exec`, the main one ends first. The caller then takes over the pid while it still
        // has the old program, so `/proc` shows no change, and only a read in between can tell.
        (!memory.was_absent() && Self::of(self.process) == Some(self)).then_some(result)
    }

    /// Opens the executable. `None` if the process has ended, or runs another executable by now.
    pub fn open(&self) -> Result<Option<(File, FileId)>> {
        let Some(file) = unless_gone(File::open(executable(self.process)), self.process, OPEN_EXECUTABLE)?
        else {
            return Ok(None);
        };
        let id = unless_gone(file.metadata(), self.process, OPEN_EXECUTABLE)?.map(FileId::from);
        Ok(id.filter(|id| (id.device, id.inode) == self.file).map(|id| (file, id)))
    }

    /// The process's own file system. Any path that comes from the process must be opened through this.
    pub fn root(&self) -> Root {
        Root(format!("/proc/{}/root", self.process.pid).into())
    }
}

fn stat(process: ProcessId) -> Option<procfs::process::Stat> {
    let stat = procfs::process::Process::new(process.pid.cast_signed()).ok()?.stat().ok()?;
    (crate::snapshot::process_id(&stat) == process).then_some(stat)
}

fn executable(process: ProcessId) -> String {
    format!("/proc/{}/exe", process.pid)
}

/// Turns the error of a call on `/proc/PID` into `None` if its cause is that the process has ended.
/// Any other error is told as "cannot `action`".
pub fn unless_gone<T>(result: io::Result<T>, process: ProcessId, action: &str) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ESRCH)) => Ok(None),
        // The kernel says "permission denied" of a process that is reaped while its link is followed.
        Err(_) if stat(process).is_none() => Ok(None),
        Err(error) => Err(Reason::Binary.io(action, &error)),
    }
}
