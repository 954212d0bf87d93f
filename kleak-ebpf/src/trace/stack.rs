//! Captures the stack of the running thread, and keeps each different one once.

use aya_ebpf::{
    bindings::{BPF_F_NO_PREALLOC, BPF_NOEXIST},
    macros::map,
    maps::{HashMap, PerCpuArray},
};
use kleak_common::trace::{Armed, FAILED, MAX_STACKS, NO_STACK, RawStack, SKIPPED, STACKS_PER_PROCESS};

use super::{
    go, java, node, python,
    walk::{Moment, Walk},
};
use crate::{
    kernel::{Task, captures_stacks},
    maps::{add, value},
};

/// At up to 10 µs each, a process then spends no more than 1.5% of a core on captures.
const CAPTURES_PER_PERIOD: u32 = 150;
const PERIOD_MS: u32 = 100;
/// In the JVM and in Node one capture counts as this many, since their stacks are deep. A capture that fails in the
/// JVM counts as more, since it has searched all the threads.
const DEEP_CAPTURE: u32 = 2;
const FAILED_JAVA_CAPTURE: u32 = 12;

/// By id.
#[map]
static STACKS: HashMap<u32, RawStack> = HashMap::with_max_entries(MAX_STACKS, BPF_F_NO_PREALLOC);
/// One for each program, since one can preempt another.
#[map]
static SCRATCH: PerCpuArray<RawStack> = PerCpuArray::with_max_entries(Moment::COUNT, 0);

/// Gives the id of the stack, or `NO_STACK`, `SKIPPED` or `FAILED`. In Node, `lender` is such a value for the stack
/// that made or borrowed the socket.
#[inline(always)]
pub fn capture(task: Task, armed: &mut Armed, moment: Moment, lender: u32, now_ms: u32) -> u32 {
    if !captures_stacks() || armed.runtime == 0 {
        return NO_STACK;
    }
    if armed.period != now_ms / PERIOD_MS {
        (armed.period, armed.captures) = (now_ms / PERIOD_MS, 0);
    }
    if armed.captures >= CAPTURES_PER_PERIOD || lender == SKIPPED {
        return SKIPPED;
    }
    let id = walk(task, armed, moment, lender).unwrap_or(FAILED);
    armed.captures += match (armed.runtime, id) {
        (Armed::JAVA, FAILED) => FAILED_JAVA_CAPTURE,
        (Armed::JAVA | Armed::NODE, _) => DEEP_CAPTURE,
        _ => 1,
    };
    id
}

#[inline(always)]
fn walk(task: Task, armed: &mut Armed, moment: Moment, lender: u32) -> Option<u32> {
    if task.stack_start() != armed.stack_start
        || matches!(moment, Moment::Use { pid } if task.pid() != Some(pid))
    {
        return None;
    }
    let stack = value(SCRATCH.get_ptr_mut(moment.index()))?;
    (stack.salt, stack.length) = (armed.salt, 0);
    let mut walk = Walk { stack, hash: armed.salt.into() };
    // A program that serves one runtime leaves out the walkers of the others.
    let runtime = match moment {
        Moment::Start => Armed::GO,
        Moment::Lend => Armed::NODE,
        _ => armed.runtime,
    };
    match runtime {
        Armed::GO => go::walk(task, &armed.go, moment, &mut walk)?,
        Armed::PYTHON => python::walk(task, &armed.python, &mut walk)?,
        Armed::NODE => node::walk(task, &armed.node, lender, &mut walk)?,
        _ => java::walk(task, &armed.java, &mut walk)?,
    }
    // The top bit keeps it clear of the values that stand in for a stack.
    let id = (walk.hash >> 32) as u32 | 1 << 31;
    if STACKS.get_ptr(id).is_none() {
        if armed.stacks >= STACKS_PER_PROCESS {
            return Some(SKIPPED);
        }
        if STACKS.insert(id, &*walk.stack, BPF_NOEXIST.into()).is_ok() {
            add(&mut armed.stacks, 1);
        } else if STACKS.get_ptr(id).is_none() {
            // The map is full. Otherwise another thread has just stored the same stack.
            return Some(SKIPPED);
        }
    }
    Some(id)
}
