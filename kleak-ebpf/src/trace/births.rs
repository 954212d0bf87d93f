//! Notes the stack that opens each descriptor of a watched process, or that starts each of its goroutines.

use aya_ebpf::{
    bindings::{BPF_ANY, BPF_F_NO_PREALLOC},
    helpers::generated::bpf_ktime_get_boot_ns,
    macros::{btf_tracepoint, map, perf_event},
    maps::{HashMap, PerCpuArray},
    programs::{BtfTracePointContext, PerfEventContext},
};
use kleak_common::{
    births::{BIRTHS_PER_WATCH, Birth, BirthKey, Call, MAX_WATCHES, WatchKey, Watched},
    descriptor::DescriptorType,
    field::Field,
    trace::{Armed, NO_STACK},
};

use super::{
    armed::{armed, watched},
    go, stack,
    walk::Moment,
};
use crate::{
    descriptors::{AF_NETLINK, AF_UNIX, SOCK_DGRAM},
    kernel::{AF_INET, AF_INET6, Object, Task, Typed, User, monotonic_ms, offset, system_call},
    maps::{add, value},
};

/// The bits of a socket's type that are no flags.
const SOCK_TYPE_MASK: u16 = 15;

#[map]
static BIRTHS: HashMap<BirthKey, Birth> =
    HashMap::with_max_entries(MAX_WATCHES * BIRTHS_PER_WATCH, BPF_F_NO_PREALLOC);
/// The system calls of the whole node that have run [`kleak_open`], which the agent keeps within a budget.
#[map]
static CALLS_SEEN: PerCpuArray<u32> = PerCpuArray::with_max_entries(1, 0);

/// The running process, if it is watched.
struct Parent {
    task: Task,
    key: WatchKey,
    watched: &'static mut Watched,
    armed: &'static mut Armed,
}

impl Parent {
    #[inline(always)]
    fn current(of: u32) -> Option<Self> {
        let task = Task::current();
        let key = WatchKey { pid: task.pid()?, of };
        Some(Self { task, key, watched: watched(&key)?, armed: armed(&task.holder()?)? })
    }

    #[inline(always)]
    fn birth(&mut self, moment: Moment, identity: u64) -> Birth {
        let stack = stack::capture(self.task, self.armed, moment, NO_STACK, monotonic_ms() as u32);
        // SAFETY: the helper takes no argument.
        Birth { identity, stack, at: (unsafe { bpf_ktime_get_boot_ns() } / 1_000_000) as u32 }
    }

    #[inline(always)]
    fn remember(&mut self, slot: u64, birth: &Birth) {
        let key = BirthKey { watch: self.key, slot };
        let is_new = BIRTHS.get_ptr(&key).is_none();
        if (!is_new || self.watched.births < BIRTHS_PER_WATCH)
            && BIRTHS.insert(&key, birth, BPF_ANY.into()).is_ok()
        {
            add(&mut self.watched.births, is_new.into());
        }
    }

    #[inline(always)]
    fn forget(&mut self, slot: u64) {
        if BIRTHS.remove(&BirthKey { watch: self.key, slot }).is_ok() {
            add(&mut self.watched.births, u32::MAX);
        }
    }
}

#[btf_tracepoint(function = "sys_exit")]
fn kleak_open(context: BtfTracePointContext) -> i32 {
    let _ = on_return(Typed(context.arg(0)), context.arg(1));
    0
}

#[inline(always)]
fn on_return(registers: Typed, result: i64) -> Option<()> {
    // Every system call on the node gets this far, so the cheapest tests come first.
    let seen = value(CALLS_SEEN.get_ptr_mut(0))?;
    *seen = seen.wrapping_add(1);
    // The other architecture's offset is 0.
    let register = |x86, arm| registers.read_at::<u64>(offset(x86) + offset(arm));
    let call =
        system_call(register(Field::X86Call, Field::ArmCall)).filter(|it| it.action != 0 && result >= 0)?;
    let mut parent = Parent::current(WatchKey::OPENS)?;
    let result = result.cast_unsigned();
    let first = register(Field::X86FirstArgument, Field::ArmFirstArgument);
    let second = register(Field::X86SecondArgument, Field::ArmSecondArgument);
    let fourth = register(Field::X86FourthArgument, Field::ArmFourthArgument);
    let (of_type, [one, other]): (u8, [u32; 2]) = match call.action {
        Call::CLOSE => {
            parent.forget((first as u32).into());
            return Some(());
        }
        Call::SOCKET => (socket_type(first as u16, second as u16)? as u8, [result as u32; 2]),
        Call::PIPE => (call.of_type, User(first).read(0)),
        Call::SOCKET_PAIR => (call.of_type, User(fourth).read(0)),
        Call::LISTEN => (call.of_type, [first as u32; 2]),
        _ => (call.of_type, [result as u32; 2]),
    };
    let birth = parent.birth(Moment::Open, of_type.into());
    parent.remember(one.into(), &birth);
    if other != one {
        parent.remember(other.into(), &birth);
    }
    Some(())
}

/// `None` for TCP, whose connections have traces of their own.
#[inline(always)]
fn socket_type(family: u16, kind: u16) -> Option<DescriptorType> {
    match family {
        AF_UNIX => Some(DescriptorType::Unix),
        AF_NETLINK => Some(DescriptorType::Netlink),
        AF_INET | AF_INET6 => (kind & SOCK_TYPE_MASK == SOCK_DGRAM).then_some(DescriptorType::Udp),
        _ => Some(DescriptorType::Socket),
    }
}

/// On a hardware breakpoint at the instruction after a `go` statement, where its caller's stack is still there.
#[perf_event]
fn kleak_start(_: PerfEventContext) -> u32 {
    let _ = on_start();
    0
}

#[inline(always)]
fn on_start() -> Option<()> {
    let mut parent = Parent::current(WatchKey::STARTS)?;
    add(&mut parent.watched.hits, 1);
    let child = go::just_started(parent.task, &parent.armed.go)?;
    let birth = parent.birth(Moment::Start, child.word(parent.armed.go.g_goid));
    parent.remember(child.0, &birth);
    Some(())
}
