//! Captures the stack of the running thread, and keeps each different one once.

use aya_ebpf::{
    bindings::{BPF_F_NO_PREALLOC, BPF_NOEXIST},
    macros::map,
    maps::{HashMap, PerCpuArray},
};
use kleak_common::trace::{Armed, FAILED, MAX_STACKS, NO_STACK, RawStack, SKIPPED, STACKS_PER_PROCESS};

use super::{go, python};
use crate::{
    kernel::{Task, captures_stacks},
    maps::{MIX, add, value},
};

/// At up to 10 µs each, a process then spends no more than 1.5% of a core on captures.
const CAPTURES_PER_PERIOD: u32 = 150;
const PERIOD_MS: u32 = 100;

/// By id.
#[map]
static STACKS: HashMap<u32, RawStack> = HashMap::with_max_entries(MAX_STACKS, BPF_F_NO_PREALLOC);
/// One for each program, since one can preempt the other.
#[map]
static SCRATCH: PerCpuArray<RawStack> = PerCpuArray::with_max_entries(2, 0);

#[derive(Clone, Copy)]
pub enum Moment {
    Dial,
    /// Of a socket of this process, which need not be the one that runs.
    Use {
        pid: u32,
    },
}

/// A stack as it is being walked.
pub struct Walk {
    stack: &'static mut RawStack,
    hash: u64,
}

impl Walk {
    /// The index is that of the caller's loop, so that the verifier knows its bound.
    #[inline(always)]
    pub fn set(&mut self, index: usize, word: u64) {
        if let Some(place) = self.stack.words.get_mut(index) {
            (*place, self.stack.length) = (word, index as u32 + 1);
            self.hash = (self.hash.rotate_left(23) ^ word).wrapping_mul(MIX);
        }
    }
}

/// The id of the stack, or what stands in its place.
#[inline(always)]
pub fn capture(task: Task, armed: &mut Armed, moment: Moment, now_ms: u32) -> u32 {
    if !captures_stacks() || armed.runtime == 0 {
        return NO_STACK;
    }
    if armed.period != now_ms / PERIOD_MS {
        (armed.period, armed.captures) = (now_ms / PERIOD_MS, 0);
    }
    if armed.captures >= CAPTURES_PER_PERIOD {
        return SKIPPED;
    }
    armed.captures += 1;
    walk(task, armed, moment).unwrap_or(FAILED)
}

#[inline(always)]
fn walk(task: Task, armed: &mut Armed, moment: Moment) -> Option<u32> {
    if task.stack_start() != armed.stack_start
        || matches!(moment, Moment::Use { pid } if task.pid() != Some(pid))
    {
        return None;
    }
    let stack = value(SCRATCH.get_ptr_mut(matches!(moment, Moment::Dial).into()))?;
    (stack.salt, stack.length) = (armed.salt, 0);
    let mut walk = Walk { stack, hash: armed.salt.into() };
    if armed.runtime == Armed::GO {
        go::walk(task, &armed.go, moment, &mut walk)?;
    } else {
        python::walk(task, &armed.python, &mut walk)?;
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
