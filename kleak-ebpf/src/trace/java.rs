//! The Java frames of the running thread.

use bytemuck::Pod;
use kleak_common::{
    java::{JavaLayout, Peek},
    trace::STACK_WORDS,
};

use super::walk::{Walk, known_thread};
use crate::kernel::{Task, User};

/// How far the list of threads is searched, from its end, where the newest are.
const MAX_THREADS: u64 = 1024;

struct Running;

impl Peek for Running {
    #[inline(always)]
    fn peek<T: Pod>(&self, address: u64, offset: u16) -> T {
        User(address).read(offset)
    }
}

#[inline(always)]
pub fn walk(task: Task, layout: &JavaLayout, walk: &mut Walk) -> Option<()> {
    let mut frame = layout.last_frame(&Running, thread(task, layout)?.0)?;
    for index in 0..STACK_WORDS {
        let Some(word) = layout.step(&Running, &mut frame) else { break };
        walk.set(index, word);
    }
    Some(())
}

/// The Java thread on whose stack the task runs. For a virtual thread that is its carrier, which then has its frames.
#[inline(always)]
fn thread(task: Task, layout: &JavaLayout) -> Option<User> {
    let stack = task.registers().stack;
    let is_ours = |thread: User| {
        thread.word(layout.thread_stack_base).wrapping_sub(stack) < thread.word(layout.thread_stack_size)
    };
    known_thread(task, is_ours, || {
        let list = User(layout.threads).follow(0);
        let first = list.word(layout.list_threads);
        let mut place = first + u64::from(list.read::<u32>(layout.list_length)) * 8;
        for _ in 0..MAX_THREADS {
            if place == first {
                break;
            }
            place -= 8;
            let thread = User(place).follow(0);
            if is_ours(thread) {
                return Some(thread);
            }
        }
        None
    })
}
