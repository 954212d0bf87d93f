//! Reads each process in scope, and keeps what is worth keeping between passes.

use std::{
    fs::{self, File, Metadata},
    io,
    os::unix::fs::MetadataExt,
    sync::Arc,
    time::Duration,
};

use rustc_hash::FxHashMap;

use super::{
    Census, Pass, Reading,
    binary::{Binary, Image},
    memory::Live,
    symbols::{Cache, Symbols},
    turnover::{Marks, Turnover, fair_share},
    unsupported::{Reason, Result},
    walk::Walk,
};
use crate::{naming::Owner, snapshot::ProcessId};

/// Goroutines followed from pass to pass on the whole node, at 16 bytes each. The rest are only counted.
const MAX_MARKS: usize = 250_000;
/// Executables remembered although no process runs them, for the sake of cron jobs and probes.
const MAX_IDLE_EXECUTABLES: usize = 64;
/// All caches of names together. Past it, an executable's names are looked up again in each pass.
const MAX_CACHED_BYTES: usize = 4 << 20;

/// One version of one file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct FileId {
    device: u64,
    inode: u64,
    size: u64,
    changed: (i64, i64),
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Run {
    process: ProcessId,
    /// Device and inode. The file's times can change under a running program, as when it is unlinked.
    file: (u64, u64),
    code_start: u64,
    stack_start: u64,
}

impl Run {
    /// `None` if the process has ended, is in the middle of an `exec`, or its pid has gone to another.
    fn of(process: ProcessId) -> Option<Self> {
        let stat = procfs::process::Process::new(process.pid.cast_signed()).ok()?.stat().ok()?;
        let file = fs::metadata(executable(process)).ok()?;
        (process.matches(&stat) && stat.startcode > 1).then_some(Self {
            process,
            file: (file.dev(), file.ino()),
            code_start: stat.startcode,
            stack_start: stat.startstack,
        })
    }
}

fn executable(process: ProcessId) -> String {
    format!("/proc/{}/exe", process.pid)
}

struct Executable {
    /// `None` if it is not Go.
    binary: Result<Option<Box<Binary>>>,
    names: Cache,
    last_used: Duration,
}

/// Holds no file open between passes, which would keep a deleted image on the disk.
pub struct Reader {
    patience: Duration,
    executables: FxHashMap<FileId, Executable>,
    marks: FxHashMap<ProcessId, (Run, Marks)>,
}

impl Reader {
    /// `patience` is the time behind [`super::Group::resumed`].
    pub fn new(patience: Duration) -> Self {
        Self { patience, executables: FxHashMap::default(), marks: FxHashMap::default() }
    }

    pub fn pass(&mut self, at: Duration, mut processes: Vec<(ProcessId, Arc<Owner>)>) -> Pass {
        processes.sort_unstable_by_key(|(process, _)| *process);
        self.marks.retain(|process, _| processes.binary_search_by_key(process, |(id, _)| *id).is_ok());
        let readings = processes
            .into_iter()
            .filter_map(|(process, owner)| {
                Some(Reading { process, owner, census: self.read(at, process).transpose()? })
            })
            .collect();
        if self.executables.values().filter(|known| known.last_used != at).count() > MAX_IDLE_EXECUTABLES {
            self.executables.retain(|_, known| known.last_used == at);
        }
        Pass { at, readings, is_only_look: false }
    }

    /// `None` for a process that is not Go, or not there any more.
    fn read(&mut self, at: Duration, process: ProcessId) -> Result<Option<Census>> {
        let Some(file) = unless_gone(fs::metadata(executable(process)))? else { return Ok(None) };
        // Most processes cost this one system call.
        if let Some(known) = self.executables.get_mut(&file.into()) {
            known.last_used = at;
            if known.binary.as_ref().map_err(Clone::clone)?.is_none() {
                return Ok(None);
            }
        }
        let Some(run) = Run::of(process) else { return Ok(None) };
        let census = self.read_run(at, run);
        // Memory is read by pid, so after an exit or an `exec` the result may describe anything.
        if Run::of(process) == Some(run) { census } else { Ok(None) }
    }

    fn read_run(&mut self, at: Duration, run: Run) -> Result<Option<Census>> {
        let Some(file) = unless_gone(File::open(executable(run.process)))? else { return Ok(None) };
        let id = unless_gone(file.metadata())?.map(FileId::from);
        let Some(id) = id.filter(|id| (id.device, id.inode) == run.file) else { return Ok(None) };
        let cached: usize = self.executables.values().map(|known| known.names.bytes()).sum();
        let known = self.executables.entry(id).or_insert_with(|| Executable {
            binary: Binary::parse(&file).map(|binary| binary.map(Box::new)),
            names: Cache::default(),
            last_used: at,
        });
        let Some(binary) = known.binary.as_ref().map_err(Clone::clone)? else { return Ok(None) };
        let cached_by_others = cached - known.names.bytes();

        let others = self.marks.iter().filter(|(process, _)| **process != run.process);
        let allowance = fair_share(MAX_MARKS, others.map(|(_, (_, marks))| marks.wanted()).collect());
        let (marked_run, marks) = self.marks.entry(run.process).or_insert_with(|| (run, Marks::default()));
        if *marked_run != run {
            (*marked_run, *marks) = (run, Marks::default());
        }
        let walk = Walk {
            memory: &Live(run.process.pid.cast_signed()),
            binary,
            bias: run.code_start.wrapping_sub(binary.elf.code_start),
            symbols: Symbols {
                image: Image::new(&file, &binary.elf),
                functions: &binary.functions,
                cache: &mut known.names,
            },
        };
        let census = walk.census(&mut Turnover::new(marks, allowance, at, self.patience));
        known.names.trim(MAX_CACHED_BYTES.saturating_sub(cached_by_others));
        census
    }
}

fn unless_gone<T>(result: io::Result<T>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ESRCH)) => Ok(None),
        Err(error) => Err(Reason::Binary.io("open its executable", &error)),
    }
}
