//! Loads the kernel programs and reads their maps. Nothing is pinned, so they end with the process.

mod births;
mod btf;
mod interrupter;
mod maps;
mod object;
mod probe;
pub mod requirements;
mod sys;
mod threads;
mod trace;

use std::{
    fs::File,
    io::{self, BufRead, BufReader, ErrorKind, Read},
    path::Path,
};

use anyhow::{Context, Result, bail};
use aya::{Btf, Ebpf, EbpfLoader, programs::Iter};
use aya_log::EbpfLogger;
pub use births::{BirthHooks, try_breakpoint};
use interrupter::Interrupter;
use kleak_common::{
    census::{ProcessEntry, SocketEntry},
    config::Config,
    descriptor::{DescriptorEntry, NameEntry},
    trace::TraceEntry,
};
pub use maps::{CgroupPaths, Maps};
pub use probe::{Probe, ProbeStatus};
use sys::Plain;
pub use sys::{release_free_memory, take_short_turns, tune_allocator};
pub use trace::TraceMaps;
use trace::TracePrograms;

/// The kernel's buffer for an iterator is 32 KiB. If one visit's output overflows it, the kernel repeats that visit.
/// Reading only this much at a time leaves more room than one visit writes.
const READ_BYTES: usize = 28 << 10;

const RECORD_MAPS: [&str; 3] = ["SLOTS", "SPILLED", "TOMBSTONES"];
/// The maps that forget their oldest entries, and how many each must hold.
const LRU_MAPS: [(&str, u32); 3] = [("LISTENERS", 1 << 14), ("HANDLERS", 1 << 12), ("LEAVING", 1 << 8)];
/// Before Linux 6.12 each processor takes this many entries of such a map at once, and evicts live ones to get them.
const LRU_BATCH: u32 = 128;

/// What the census program writes.
pub enum Entry<'a> {
    Process(&'a ProcessEntry),
    Socket(&'a SocketEntry),
    Descriptor(&'a DescriptorEntry),
    Name(&'a NameEntry),
    Trace(&'a TraceEntry),
}

/// What the programs do beyond the census and the counts.
#[derive(Clone, Copy)]
pub struct Extras {
    /// Keep a record of each socket. A command that runs once needs none, and may share its memory limit with an agent.
    pub records: bool,
    /// Count the sockets that processes leave open when they end.
    pub endings: bool,
    /// Capture the stacks of armed processes.
    pub stacks: bool,
}

/// The loaded and attached programs.
pub struct Kernel {
    programs: Ebpf,
    probes: Vec<(Probe, ProbeStatus)>,
    tracing: TracePrograms,
    log: Option<EbpfLogger<&'static dyn log::Log>>,
    pub maps: Maps,
}

impl Kernel {
    /// Starts watching `cgroup` and below, or everything in our pid namespace.
    pub fn load(cgroup: Option<&Path>, extras: Extras) -> Result<(Self, CgroupPaths, TraceMaps)> {
        requirements::enforce()?;
        let scope = cgroup.map(requirements::cgroup_id).transpose()?.unwrap_or(0);
        // Three parsers read the kernel's BTF in turn. Each one's memory goes back before the next starts.
        let layout = btf::Layout::of_running_kernel()?;
        release_free_memory();
        match Self::load_for(&layout, scope, extras) {
            // Programs cannot call a kernel function such as `bpf_rdonly_cast` if the kernel's JIT compiler is off.
            Err(error) if layout.cast.is_some() => {
                tracing::debug!("trying again without bpf_rdonly_cast: {error:#}");
                Self::load_for(&btf::Layout { cast: None, ..layout }, scope, extras)
            }
            loaded => loaded,
        }
    }

    fn load_for(layout: &btf::Layout, scope: u64, extras: Extras) -> Result<(Self, CgroupPaths, TraceMaps)> {
        let config = Plain(Config {
            scope,
            pid_namespace: requirements::pid_namespace()?,
            agent: std::process::id().into(),
            watches_endings: extras.endings.into(),
            loads_directly: layout.cast.is_some().into(),
            captures_stacks: extras.stacks.into(),
            offsets: layout.offsets,
            calls: births::system_calls(),
        });
        // With level 0 the verifier removes the log statements as dead code.
        let debug = tracing::enabled!(tracing::Level::DEBUG);
        let level = if debug { u8::MAX } else { 0 };
        let mut loader = EbpfLoader::new();
        let processors = u32::try_from(aya::util::nr_cpus().map_err(|(_, error)| error)?)?;
        for (name, entries) in LRU_MAPS {
            loader.map_max_entries(name, entries + LRU_BATCH * processors);
        }
        for name in RECORD_MAPS.into_iter().filter(|_| !extras.records) {
            loader.map_max_entries(name, 1);
        }
        if !extras.stacks {
            loader.map_max_entries("BIRTHS", 1);
        }
        let mut programs = loader
            .btf(None)
            .override_global("CONFIG", &config, true)
            .override_global(aya_log::LEVEL, &level, true)
            .load(bytemuck::cast_slice(&object::linked(layout.cast)))
            .map_err(|error| requirements::refusal("create kleak's maps", &error.into()))?;

        drop(loader);
        release_free_memory();
        let btf = Btf::from_sys_fs().context("cannot parse the kernel's BTF")?;
        let probes = probe::attach_all(&mut programs, &btf, layout)?;
        let tracing = TracePrograms::load(&mut programs, &btf, layout, extras.stacks).or_else(|error| {
            let refusal = requirements::refusal("load the programs that follow a suspect", &error);
            if extras.stacks {
                return Err(refusal);
            }
            tracing::warn!(
                "{refusal:#}. Findings will name no threads, and say nothing of closed connections"
            );
            Ok(TracePrograms::default())
        })?;
        let births = extras.stacks.then(|| BirthHooks::load(&mut programs, &btf)).transpose();
        let births = births
            .map_err(|error| requirements::refusal("load the program that sees descriptors open", &error))?;
        drop(btf);
        release_free_memory();

        let log = debug.then(|| EbpfLogger::init(&mut programs)).transpose()?;
        let (maps, paths) = maps::take(&mut programs)?;
        let traces = TraceMaps::take(&mut programs, births)?;
        Ok((Self { programs, probes, tracing, log, maps }, paths, traces))
    }

    /// Attaches the programs that follow armed processes, or detaches them.
    pub fn set_tracing(&mut self, is_on: bool) -> Result<()> {
        self.tracing.set_attached(&mut self.programs, is_on)
    }

    pub fn probes(&self) -> &[(Probe, ProbeStatus)] {
        &self.probes
    }

    /// How often a probe was skipped because it was already running on that CPU.
    pub fn skipped_runs(&self) -> u64 {
        self.programs.programs().filter_map(|(_, program)| probe::skipped_runs(program)).sum()
    }

    /// Runs the census program over every open descriptor.
    pub fn census(&mut self, mut visit: impl FnMut(Entry)) -> Result<()> {
        if let Some(log) = &mut self.log {
            log.flush();
        }
        let _interrupter = Interrupter::start().inspect_err(|error| {
            // Other processes of our user can use up the kernel's allowance of timers.
            static ONCE: std::sync::Once = std::sync::Once::new();
            ONCE.call_once(|| tracing::warn!("no timer, so a lingering close can delay a census: {error:#}"));
        });
        let mut input = self.start_iterator(probe::CENSUS)?;
        while let Some(kind) = peek(&mut input).context("cannot read the census")? {
            match kind {
                ProcessEntry::KIND => visit(Entry::Process(&read(&mut input)?)),
                SocketEntry::KIND => visit(Entry::Socket(&read(&mut input)?)),
                DescriptorEntry::KIND => visit(Entry::Descriptor(&read(&mut input)?)),
                NameEntry::KIND => visit(Entry::Name(&read(&mut input)?)),
                TraceEntry::KIND => visit(Entry::Trace(&read(&mut input)?)),
                _ => bail!("the census has an entry of the unknown kind {kind}"),
            }
        }
        Ok(())
    }

    /// Gives the output of the iterator program `name`. The kernel runs the program as that output is read.
    fn start_iterator(&mut self, name: &str) -> Result<BufReader<File>> {
        let program: &mut Iter = probe::program(&mut self.programs, name)?;
        let link = program.attach()?;
        Ok(BufReader::with_capacity(READ_BYTES, program.take_link(link)?.into_file()?))
    }
}

/// The first word of the next entry, which stays unread. `None` at the end of the output.
fn peek(input: &mut impl BufRead) -> io::Result<Option<u32>> {
    loop {
        match input.fill_buf() {
            // Every entry is a whole number of words long, and so is every read.
            Ok(bytes) => return Ok(bytes.first_chunk().copied().map(u32::from_ne_bytes)),
            // The kernel returns EAGAIN after a million descriptors or tasks without output.
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            Err(error) => return Err(error),
        }
    }
}

fn read<T: bytemuck::Pod>(input: &mut impl Read) -> Result<T> {
    let mut entry = T::zeroed();
    input.read_exact(bytemuck::bytes_of_mut(&mut entry)).context("cannot read the census")?;
    Ok(entry)
}
