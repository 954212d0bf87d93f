//! The interpreter's frames of the running thread.

use aya_ebpf::{macros::map, maps::Array};
use kleak_common::{
    field::Field,
    trace::{PythonLayout, STACK_WORDS},
};

use super::stack::Walk;
use crate::{
    kernel::{Object, Task, User},
    maps::{scatter, value},
};

/// How far the list of threads is searched. The newest come first.
const MAX_THREADS: usize = 512;
/// A `pthread_t` is the thread pointer on x86-64, and lies this close below it on arm64.
const DESCRIPTOR_BYTES: u64 = 4096;
const CACHE_BITS: u32 = 10;
/// From 3.14 a frame keeps flags in the pointer to its code.
const POINTER_TAGS: u64 = 3;

/// A thread, and the state that was last found for it. The thread pointer would not do: the next thread gets the same.
#[map]
static THREAD_STATES: Array<[u64; 2]> = Array::with_max_entries(1 << CACHE_BITS, 0);

#[inline(always)]
pub fn walk(task: Task, layout: &PythonLayout, walk: &mut Walk) -> Option<()> {
    let mut frame = thread_state(task, layout)?.follow(layout.thread_frame);
    if layout.cframe_frame != u16::MAX {
        frame = frame.follow(layout.cframe_frame);
    }
    for index in 0..STACK_WORDS / 2 {
        if frame.0 == 0 {
            break;
        }
        walk.set(2 * index, frame.word(layout.frame_code) & !POINTER_TAGS);
        walk.set(2 * index + 1, frame.word(layout.frame_instruction) & layout.instruction_mask);
        frame = frame.follow(layout.frame_previous);
    }
    Some(())
}

/// Not the interpreter's current one: a thread gives up the GIL around a system call.
#[inline(always)]
fn thread_state(task: Task, layout: &PythonLayout) -> Option<User> {
    let pointer = task.thread_pointer();
    let is_ours = |state: User| pointer.wrapping_sub(state.word(layout.thread_id)) < DESCRIPTOR_BYTES;
    let tid = task.0.read::<u32>(Field::Tid).into();
    let cached = value(THREAD_STATES.get_ptr_mut(scatter(tid, CACHE_BITS)))?;
    let [owner, known] = *cached;
    if owner == tid && is_ours(User(known)) {
        return Some(User(known));
    }
    let mut state = User(layout.interpreters).follow(0).follow(layout.interpreter_threads);
    for _ in 0..MAX_THREADS {
        if state.0 == 0 {
            break;
        }
        if is_ours(state) {
            *cached = [tid, state.0];
            return Some(state);
        }
        state = state.follow(layout.thread_next);
    }
    None
}
