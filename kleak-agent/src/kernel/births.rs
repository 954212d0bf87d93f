//! The programs that see descriptors open, goroutines start and Node lend sockets, and their maps. Only `--stacks` loads them.

use std::{
    io,
    os::fd::{AsFd, OwnedFd},
};

use anyhow::Result;
use aya::{
    Btf, Ebpf,
    maps::{HashMap, MapData, PerCpuArray},
    programs::{BtfTracePoint, PerfEvent},
};
use kleak_common::{
    births::{Birth, BirthKey, CALLS, Call, WatchKey, Watched},
    descriptor::DescriptorType as Type,
};

use super::{
    maps::{entries, map},
    probe::program,
    sys::{self, Plain},
};

/// What each system call does, by its number.
pub fn system_calls() -> [Call; CALLS] {
    let calls = [
        (libc::SYS_close, Call::CLOSE, Type::Other),
        (libc::SYS_epoll_create1, Call::OPEN, Type::Epoll),
        (libc::SYS_eventfd2, Call::OPEN, Type::Eventfd),
        (libc::SYS_inotify_init1, Call::OPEN, Type::Inotify),
        (libc::SYS_listen, Call::LISTEN, Type::Listener),
        (libc::SYS_memfd_create, Call::OPEN, Type::File),
        (libc::SYS_openat, Call::OPEN, Type::File),
        (libc::SYS_openat2, Call::OPEN, Type::File),
        (libc::SYS_pidfd_open, Call::OPEN, Type::Other),
        (libc::SYS_pipe2, Call::PIPE, Type::Pipe),
        (libc::SYS_socket, Call::SOCKET, Type::Socket),
        (libc::SYS_socketpair, Call::SOCKET_PAIR, Type::Unix),
        (libc::SYS_timerfd_create, Call::OPEN, Type::Timerfd),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_creat, Call::OPEN, Type::File),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_epoll_create, Call::OPEN, Type::Epoll),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_inotify_init, Call::OPEN, Type::Inotify),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_open, Call::OPEN, Type::File),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_pipe, Call::PIPE, Type::Pipe),
    ];
    std::array::from_fn(|number| {
        let call = calls.iter().find(|(known, ..)| usize::try_from(*known) == Ok(number));
        call.map_or(Call::default(), |(_, action, of_type)| Call::new(*action, *of_type))
    })
}

/// Fails unless this machine offers hardware breakpoints to this process.
pub fn try_breakpoint() -> io::Result<()> {
    // Any address of our own code will do, since nothing is attached to the event.
    sys::breakpoint(0, (try_breakpoint as fn() -> _) as usize as u64, None).map(drop)
}

pub struct BirthHooks {
    on_call: OwnedFd,
    /// These two run at breakpoints. Before Linux 6.1 such a program may not use these maps, and this is the refusal.
    on_start: Result<OwnedFd, String>,
    on_lend: Result<OwnedFd, String>,
    watched: HashMap<MapData, Plain<WatchKey>, Plain<Watched>>,
    births: HashMap<MapData, Plain<BirthKey>, Plain<Birth>>,
    calls_seen: PerCpuArray<MapData, u32>,
}

impl BirthHooks {
    pub fn load(programs: &mut Ebpf, btf: &Btf) -> Result<Self> {
        let on_call: &mut BtfTracePoint = program(programs, "kleak_open")?;
        on_call.load("sys_exit", btf)?;
        let on_call = on_call.fd()?.as_fd().try_clone_to_owned()?;
        let mut for_breakpoint = |name| {
            let program: &mut PerfEvent = program(programs, name)?;
            anyhow::Ok(match program.load() {
                Ok(()) => Ok(program.fd()?.as_fd().try_clone_to_owned()?),
                Err(error) => Err(anyhow::Error::from(error).root_cause().to_string()),
            })
        };
        let (on_start, on_lend) = (for_breakpoint("kleak_start")?, for_breakpoint("kleak_lend")?);
        let (watched, births) = (map(programs, "WATCHES")?, map(programs, "BIRTHS")?);
        Ok(Self { on_call, on_start, on_lend, watched, births, calls_seen: map(programs, "CALLS_SEEN")? })
    }

    /// Attaches `kleak_open` to the end of every system call on the node, until the result is dropped.
    pub fn hook_calls(&self) -> io::Result<OwnedFd> {
        sys::attach_tracepoint(self.on_call.as_fd())
    }

    /// How many system calls have run `kleak_open`, modulo 2³².
    pub fn calls_seen(&self) -> u32 {
        self.calls_seen.get(&0, 0).map_or(0, |counts| counts.iter().fold(0, |sum, it| it.wrapping_add(sum)))
    }

    /// Sets a breakpoint at `address` that runs the watch's program, until the result is dropped.
    /// Threads that `thread` starts later inherit the breakpoint.
    pub fn hook_instruction(&self, key: WatchKey, thread: i32, address: u64) -> io::Result<OwnedFd> {
        let program = if key.of == WatchKey::LOANS { &self.on_lend } else { &self.on_start };
        let program = program.as_ref().map_err(|cause| io::Error::other(cause.clone()))?;
        sys::breakpoint(thread, address, Some(program.as_fd()))
    }

    /// Starts a watch. The programs ignore a process that has none.
    pub fn watch(&mut self, key: WatchKey) -> Result<()> {
        Ok(self.watched.insert(Plain(key), Plain(Watched::default()), 0)?)
    }

    /// Call this only while the watch has no breakpoints. It rewrites the whole entry, which their program also writes.
    pub fn set_resting(&mut self, key: WatchKey, rests: bool) -> Result<()> {
        let Plain(watched) = self.watched.get(&Plain(key), 0)?;
        Ok(self.watched.insert(Plain(key), Plain(Watched { rests: rests.into(), ..watched }), 0)?)
    }

    pub fn hits(&self, key: WatchKey) -> u32 {
        self.watched.get(&Plain(key), 0).map_or(0, |Plain(watched)| watched.hits)
    }

    /// Ends a watch, and forgets its members. Errors are ignored, since a probe may have removed a member first.
    pub fn forget(&mut self, key: WatchKey) {
        let _ = self.watched.remove(&Plain(key));
        for (member, _) in self.births().into_iter().filter(|(member, _)| member.watch == key) {
            let _ = self.births.remove(&Plain(member));
        }
    }

    pub fn births(&self) -> Vec<(BirthKey, Birth)> {
        let mut births: Vec<_> = entries(&self.births).map(|(Plain(key), birth)| (key, birth)).collect();
        births.sort_unstable_by_key(|(key, _)| (key.watch.pid, key.slot));
        births.dedup_by_key(|(key, _)| (key.watch, key.slot));
        births
    }
}
