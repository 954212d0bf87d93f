//! The walk over threads. It visits every task, and writes an entry for those of the processes that the agent watches.

use aya_ebpf::{bindings::BPF_F_NO_PREALLOC, macros::map, maps::HashMap};
use kleak_common::{
    field::Field,
    thread::{FEWEST_WATCHED_THREADS, MAX_WATCHED, ThreadEntry},
};

use crate::kernel::{Object, Output, Task, Typed, Untyped, has_member};

/// `PID_MAX_LIMIT`. The kernel stores a `pids.max` of `max` as one more than this.
const HIGHEST_LIMIT: u64 = 1 << 22;
/// Kubernetes inside a container inside a user session nests about 12 deep.
const MAX_DEPTH: usize = 32;

/// `struct bpf_iter__task`. After the last task it comes once more, with none.
#[repr(C)]
struct Context {
    /// `struct bpf_iter_meta`, which starts with the output.
    meta: *const Output,
    task: usize,
}

/// The pids of the watched processes. The value means nothing.
#[map]
static WATCHED: HashMap<u32, u8> = HashMap::with_max_entries(MAX_WATCHED, BPF_F_NO_PREALLOC);

#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
extern "C" fn kleak_threads(context: &Context) -> i32 {
    let _ = visit(context);
    0
}

#[inline(always)]
fn visit(context: &Context) -> Option<()> {
    let task = Typed(context.task);
    if task.0 == 0 || task.follow(Field::Signal).read::<u32>(Field::Threads) < FEWEST_WATCHED_THREADS {
        return None;
    }
    let pid = Task(task).pid()?;
    WATCHED.get_ptr(&pid)?;
    let tid = task.read(Field::Tid);
    let (pids_current, pids_max) = if tid == task.read(Field::Tgid) { tightest_limit(task) } else { (0, 0) };
    let mut bytes = 0;
    if has_member(Field::BytesRead) {
        bytes = task.read::<u64>(Field::BytesRead).wrapping_add(task.read(Field::BytesWritten));
    }
    let (cpu_ns, sleeps) = (task.read(Field::CpuTime), task.read(Field::Sleeps));
    let entry =
        ThreadEntry { pid, tid, comm: Task(task).name(), cpu_ns, sleeps, bytes, pids_current, pids_max };
    // SAFETY: the verifier checks the context's pointers.
    unsafe { *context.meta }.write(&entry);
    Some(())
}

/// The `pids.current` and `pids.max` of the cgroup with the least room left, or zeros.
///
/// A task points to its state in the `pids` controller whether that is mounted in cgroup v1 or v2.
#[inline(always)]
fn tightest_limit(task: Typed) -> (u32, u32) {
    if !has_member(Field::PidsMax) {
        return (0, 0);
    }
    let mut level = Untyped::behind(Untyped::behind(task, Field::Cgroups), Field::PidsState);
    let (mut tightest, mut least_room) = ((0, 0), u64::MAX);
    for _ in 0..MAX_DEPTH {
        if level.0 == 0 {
            break;
        }
        let (current, max): (u64, u64) = (level.read(Field::PidsCurrent), level.read(Field::PidsMax));
        let room = max.saturating_sub(current);
        if max <= HIGHEST_LIMIT && room < least_room {
            (tightest, least_room) = ((current as u32, max as u32), room);
        }
        level = Untyped::behind(level, Field::StateParent);
    }
    tightest
}
