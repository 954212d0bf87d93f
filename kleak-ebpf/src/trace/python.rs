//! The interpreter's frames of the running thread.

use kleak_common::trace::{PythonLayout, STACK_WORDS};

use super::walk::{Walk, known_thread};
use crate::kernel::{Task, User};

/// How far the list of threads is searched. The newest come first.
const MAX_THREADS: usize = 512;
/// A `pthread_t` is the thread pointer on x86-64, and lies this close below it on arm64.
const DESCRIPTOR_BYTES: u64 = 4096;
/// From 3.14 a frame keeps flags in the pointer to its code.
const POINTER_TAGS: u64 = 3;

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

/// The task's `PyThreadState`. The interpreter's current one will not do: a thread gives up the GIL for a system call.
#[inline(always)]
fn thread_state(task: Task, layout: &PythonLayout) -> Option<User> {
    let pointer = task.thread_pointer();
    let is_ours = |state: User| pointer.wrapping_sub(state.word(layout.thread_id)) < DESCRIPTOR_BYTES;
    known_thread(task, is_ours, || {
        let mut state = User(layout.interpreters).follow(0).follow(layout.interpreter_threads);
        for _ in 0..MAX_THREADS {
            if state.0 == 0 {
                break;
            }
            if is_ours(state) {
                return Some(state);
            }
            state = state.follow(layout.thread_next);
        }
        None
    })
}
