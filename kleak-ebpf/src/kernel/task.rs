//! `struct task_struct`.

use aya_ebpf::helpers::generated::{bpf_get_current_task_btf, bpf_task_pt_regs};
use kleak_common::{census::ProcessEntry, config::INITIAL_PID_NAMESPACE, field::Field, maps::Holder};

use super::{
    config::{CONFIG, has_member, offset, setting},
    object::{Object, Typed, Untyped},
    user::User,
};

const PF_EXITING: u32 = 0x4;
const PF_KTHREAD: u32 = 0x0020_0000;
/// `MAX_PID_NS_LEVEL`.
const MAX_PID_LEVEL: usize = 32;
/// `sizeof(struct upid)`: a number and a pointer.
const UPID_BYTES: usize = 16;
const NANOSECONDS_PER_TICK: u64 = 10_000_000;
/// The numbers of the system call `connect`.
const X86_CONNECT: u64 = 42;
const ARM_CONNECT: u64 = 203;
const ENOSYS: i64 = 38;

#[derive(Clone, Copy)]
pub struct Task(pub Typed);

/// Those of a thread's registers that lead to its stack, as they were when it entered the kernel.
pub struct Registers {
    pub pc: u64,
    pub stack: u64,
    pub frame: u64,
    /// Where Go keeps its `g`.
    pub goroutine: u64,
}

impl Task {
    /// Only meaningful in a system call: packets are processed in whatever task they interrupt.
    #[inline(always)]
    pub fn current() -> Self {
        // SAFETY: the helper takes no argument.
        Self(Typed(unsafe { bpf_get_current_task_btf() } as usize))
    }

    #[inline(always)]
    pub fn cgroup(self) -> Typed {
        self.0.follow(Field::Cgroups).follow(Field::UnifiedCgroup)
    }

    /// Its process, unless it is a kernel thread or outside the agent's pid namespace.
    #[inline(always)]
    pub fn holder(self) -> Option<Holder> {
        if self.0.read::<u32>(Field::TaskFlags) & PF_KTHREAD != 0 {
            return None;
        }
        let leader = self.0.follow(Field::Leader);
        let comm = offset(Field::Comm);
        Some(Holder {
            pid: visible_pid(leader)?,
            cgroup: self.cgroup().follow(Field::CgroupNode).read(Field::NodeId),
            start: (leader.read::<u64>(Field::StartTime) / NANOSECONDS_PER_TICK) as u32,
            comm: [leader.read_at(comm), leader.read_at(comm + 8)],
        })
    }

    /// Fills in its threads, its program, and the limits that it can run into.
    #[inline(always)]
    pub fn measure(self, process: &mut ProcessEntry) {
        let signal = self.0.follow(Field::Signal);
        (process.descriptor_limit, process.threads) =
            (signal.read(Field::DescriptorLimit), signal.read(Field::Threads));
        process.program = self.0.read::<u64>(Field::Execs) as u16;
        // A task counts its ancestors' calls of `exec`, and keeps its parent's count from the fork. Whoever adopts it
        // has a lower one. The kernel tells a child that has lost its parent in the same way, in `do_notify_parent`.
        let leader = self.0.follow(Field::Leader);
        let parent_execs = Untyped::behind(leader, Field::RealParent).read::<u64>(Field::Execs);
        process.is_orphan = (leader.read::<u64>(Field::ParentExecs) != parent_execs).into();
        let net = Untyped::behind(Untyped::behind(self.0, Field::Namespaces), Field::NetNamespace);
        process.network = net.read(Field::NetInode);
        let [first, second]: [u32; 2] = net.read(Field::PortRange);
        // Two numbers under a lock until Linux 6.8, and since then the halves of one.
        let last = if has_member(Field::PortRangeLock) { second } else { first >> 16 };
        process.ports = [first as u16, last as u16];
    }

    /// The pid of its process, in the agent's pid namespace.
    #[inline(always)]
    pub fn pid(self) -> Option<u32> {
        visible_pid(self.0.follow(Field::Leader))
    }

    /// The name of the thread itself, not of its process.
    #[inline(always)]
    pub fn name(self) -> [u64; 2] {
        [self.0.read_at(offset(Field::Comm)), self.0.read_at(offset(Field::Comm) + 8)]
    }

    #[inline(always)]
    pub fn stack_start(self) -> u64 {
        Untyped::behind(self.0, Field::Memory).read(Field::StackStart)
    }

    #[inline(always)]
    pub fn thread_pointer(self) -> u64 {
        // The other architecture's offset is 0.
        Untyped(self.0.0).read_at(offset(Field::X86ThreadPointer) + offset(Field::ArmThreadPointer))
    }

    #[inline(always)]
    fn saved_registers(self) -> Typed {
        // SAFETY: the verifier checks that the argument is a task.
        Typed(unsafe { bpf_task_pt_regs(self.0.0 as *mut _) }.cast_unsigned() as usize)
    }

    /// The `sockaddr` that it has passed to `connect`, if it is in that call.
    ///
    /// The kernel also connects for `io_uring` while a thread leaves another call, which has its result by then.
    #[inline(always)]
    pub fn connecting_to(self) -> Option<User> {
        let saved = self.saved_registers();
        let is = |field, value: u64| saved.read::<u64>(field) == value;
        let is_connecting = if has_member(Field::X86Call) {
            is(Field::X86Call, X86_CONNECT) && is(Field::X86Result, (-ENOSYS).cast_unsigned())
        } else {
            is(Field::ArmCall, ARM_CONNECT) && is(Field::ArmResult, saved.read(Field::ArmFirstArgument))
        };
        let argument = saved.read_at(offset(Field::X86SecondArgument) + offset(Field::ArmSecondArgument));
        is_connecting.then_some(User(argument))
    }

    #[inline(always)]
    pub fn registers(self) -> Registers {
        let saved = self.saved_registers();
        let either = |x86, arm| saved.read_at(offset(x86) + offset(arm));
        Registers {
            pc: either(Field::X86Pc, Field::ArmPc),
            stack: saved.read(Field::StackPointer),
            frame: either(Field::X86Frame, Field::ArmFrame),
            goroutine: either(Field::X86Goroutine, Field::ArmGoroutine),
        }
    }

    /// The first argument of the system call that the task is in.
    #[inline(always)]
    pub fn first_call_argument(self) -> u64 {
        self.saved_registers().read_at(offset(Field::X86FirstArgument) + offset(Field::ArmFirstArgument))
    }

    /// The first two arguments of the function at whose start a breakpoint has stopped the task.
    #[inline(always)]
    pub fn arguments(self) -> [u64; 2] {
        let either = |x86, arm| self.saved_registers().read_at(offset(x86) + offset(arm));
        [
            either(Field::X86FirstArgument, Field::ArmResult),
            either(Field::X86SecondArgument, Field::ArmSecondArgument),
        ]
    }

    #[inline(always)]
    pub fn is_exiting(self) -> bool {
        self.0.read::<u32>(Field::TaskFlags) & PF_EXITING != 0
    }

    /// What SIGINT does: 0 for the default, 1 to ignore it, or the address of a function.
    #[inline(always)]
    pub fn interrupt_handler(self) -> u64 {
        Untyped::behind(self.0, Field::Handlers).read(Field::InterruptHandler)
    }
}

/// As `pid_nr_ns` does: a task has one number in each namespace from the initial one down to its own.
#[inline(always)]
fn visible_pid(leader: Typed) -> Option<u32> {
    let namespace = setting(&CONFIG.pid_namespace);
    if namespace == INITIAL_PID_NAMESPACE {
        return Some(leader.read(Field::Tgid));
    }
    let pid = Untyped::behind(leader, Field::ThreadPid);
    let deepest = pid.read::<u32>(Field::PidLevel) as usize;
    for level in 1..=MAX_PID_LEVEL {
        if level > deepest {
            break;
        }
        let number = Untyped(pid.0 + offset(Field::PidNumbers) + level * UPID_BYTES);
        if u64::from(Untyped::behind(number, Field::PidNamespace).read::<u32>(Field::NamespaceInode))
            == namespace
        {
            return Some(number.read(Field::PidNumber));
        }
    }
    None
}
