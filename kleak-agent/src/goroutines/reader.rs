//! Reads each process in scope, and keeps what is worth keeping between passes.

use std::{sync::Arc, time::Duration};

use kleak_core::{
    code::Result,
    observation::{
        Owner, ProcessId,
        goroutines::{Census, Pass, Reading},
    },
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    streams::{Connections, Counter},
    turnover::{Marks, Turnover, fair_share},
    walk::{MAX_GOROUTINES, Walk},
};
use crate::symbols::{
    FileId, Image, Live, Run,
    go::{Binary, Cache, Http2},
    guarded,
};

/// Goroutines followed from pass to pass on the whole node, at 16 bytes each. The rest are only counted.
/// The room is shared out among pods first, and then among the processes of each.
const MAX_MARKS: usize = 250_000;
/// A served connection has at least this many goroutines, so a server whose goroutines are all followed
/// also has room for all its connections.
const GOROUTINES_PER_CONNECTION: usize = 2;
/// Executables remembered although no process runs them, for the sake of cron jobs and probes.
const MAX_IDLE_EXECUTABLES: usize = 64;
/// The limit on all caches of names together. Past it, an executable's names are looked up again in each pass.
const MAX_CACHED_BYTES: usize = 4 << 20;

/// The goroutines that are followed. The state file's copy shares them until the next pass changes them.
pub type Followed = FxHashMap<ProcessId, (Run, Arc<Marks>)>;

type Listed = (ProcessId, Arc<Owner>);

/// The pod that is being read, and its shares of the reader's bounds.
struct Pod<'a> {
    members: &'a [Listed],
    marks: usize,
    /// How many more goroutines may be read in this pass.
    goroutines: u64,
}

struct Executable {
    /// `None` if it is not Go.
    binary: Result<Option<Box<Binary>>>,
    names: Cache,
    /// `None` until a process that runs this executable has been read.
    http2: Option<Http2>,
    last_used: Duration,
}

/// Holds no file open between passes, which would keep a deleted image on the disk.
pub struct Reader {
    resumed_for: Duration,
    executables: FxHashMap<FileId, Executable>,
    pub marks: Followed,
    connections: FxHashMap<Run, Connections>,
    /// [`MAX_MARKS`], unless a test has lowered it.
    pub(super) room: usize,
}

impl Reader {
    /// A goroutine counts in `Group::resumed` for `resumed_for` after it has run.
    pub fn new(resumed_for: Duration) -> Self {
        Self {
            resumed_for,
            executables: FxHashMap::default(),
            marks: FxHashMap::default(),
            connections: FxHashMap::default(),
            room: MAX_MARKS,
        }
    }

    pub fn pass(&mut self, at: Duration, mut processes: Vec<Listed>) -> Pass {
        let listed: FxHashSet<_> = processes.iter().map(|(process, _)| *process).collect();
        self.marks.retain(|process, _| listed.contains(process));
        self.connections
            .retain(|run, _| self.marks.get(&run.process).is_some_and(|(marked, _)| marked == run));
        processes.sort_unstable_by(|(a, of_a), (b, of_b)| (of_a.tenant(), a).cmp(&(of_b.tenant(), b)));
        let pods: Vec<_> = processes.chunk_by(|(_, a), (_, b)| a.tenant() == b.tenant()).collect();
        let mut wanted: Vec<usize> = pods.iter().map(|pod| self.wanted(*pod).sum()).collect();
        let mut readings = Vec::new();
        for (index, members) in pods.into_iter().enumerate() {
            wanted[index] = 0;
            let marks = fair_share(self.room, wanted.iter().copied().filter(|wanted| *wanted > 0));
            let mut pod = Pod { members, marks, goroutines: MAX_GOROUTINES };
            for (process, owner) in members.iter().cloned() {
                let census = self.read(at, process, &mut pod).transpose();
                readings.extend(census.map(|census| Reading { process, owner, census }));
            }
            wanted[index] = self.wanted(members).sum();
        }
        readings.sort_unstable_by_key(|reading| reading.process);
        if self.executables.values().filter(|known| known.last_used != at).count() > MAX_IDLE_EXECUTABLES {
            self.executables.retain(|_, known| known.last_used == at);
        }
        Pass { at, readings, is_only_look: false }
    }

    /// The room for marks that each Go process among `processes` wanted when it was last read.
    fn wanted<'a>(&self, processes: impl IntoIterator<Item = &'a Listed>) -> impl Iterator<Item = usize> {
        processes.into_iter().filter_map(|(process, _)| Some(self.marks.get(process)?.1.wanted()))
    }

    /// `None` for a process that is not Go, or not there any more.
    fn read(&mut self, at: Duration, process: ProcessId, pod: &mut Pod) -> Result<Option<Census>> {
        let Some(file) = FileId::of_executable(process)? else { return Ok(None) };
        // Most processes run an executable that is known not to be Go, so they cost only the `stat` above.
        if let Some(known) = self.executables.get_mut(&file) {
            known.last_used = at;
            if known.binary.as_ref().map_err(Clone::clone)?.is_none() {
                return Ok(None);
            }
        }
        let Some(run) = Run::of(process) else { return Ok(None) };
        run.read(|memory| guarded(|| self.read_run(at, run, memory, pod))).unwrap_or(Ok(None))
    }

    fn read_run(&mut self, at: Duration, run: Run, memory: &Live, pod: &mut Pod) -> Result<Option<Census>> {
        let Some((file, id)) = run.open()? else { return Ok(None) };
        let siblings = pod.members.iter().filter(|(process, _)| *process != run.process);
        let allowance = fair_share(pod.marks, self.wanted(siblings));
        let cached: usize = self.executables.values().map(|known| known.names.bytes()).sum();
        let known = self.executables.entry(id).or_insert_with(|| Executable {
            binary: Binary::parse(&file).map(|binary| binary.map(Box::new)),
            names: Cache::default(),
            http2: None,
            last_used: at,
        });
        let Some(binary) = known.binary.as_ref().map_err(Clone::clone)? else { return Ok(None) };
        let cached_by_others = cached - known.names.bytes();

        let (marked_run, marks) = self.marks.entry(run.process).or_insert_with(|| (run, Arc::default()));
        if *marked_run != run {
            (*marked_run, *marks) = (run, Arc::default());
        }
        let http2 = known.http2.get_or_insert_with(|| {
            let found = Http2::find(binary, &Image::new(&file, &binary.elf));
            found.inspect_err(|error| tracing::debug!("no streams are counted: {error}")).unwrap_or_default()
        });
        let connections = self.connections.entry(run).or_default();
        let walk = Walk {
            streams: Counter::new(http2, connections, allowance.div_ceil(GOROUTINES_PER_CONNECTION)),
            memory,
            room: &mut pod.goroutines,
            binary,
            bias: binary.elf.bias(run.code_start),
            symbols: binary.symbols(&file, &mut known.names),
        };
        let census = walk.census(&mut Turnover::new(Arc::make_mut(marks), allowance, at, self.resumed_for));
        known.names.trim(MAX_CACHED_BYTES.saturating_sub(cached_by_others));
        census
    }
}
