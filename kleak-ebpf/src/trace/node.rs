//! The JavaScript frames of the running thread, less those of Node's own modules.

use kleak_common::{
    node::{LENDER_MARK, NUMBER_SHIFT, NodeLayout, v8},
    trace::{FAILED, STACK_WORDS},
};

use super::walk::Walk;
use crate::kernel::{Task, User};

/// Frames of any sort. A send of `fetch` lies under 77.
const MAX_FRAMES: usize = 96;
/// The stack that C++ may take between JavaScript and a system call. No other thread's stack lies so near.
const MAX_NATIVE_BYTES: u64 = 1 << 20;
/// Plain functions, class constructors and the constructors of arrays have so many types in a row.
const FUNCTION_TYPES: u16 = 17;
/// How the names of Node's own modules begin, as the low bytes of a word.
const BUILT_IN: u64 = u64::from_le_bytes(*b"node:\0\0\0");

/// `lender` is the id of the stack that set this one going, or a smaller number.
#[inline(always)]
pub fn walk(task: Task, layout: &NodeLayout, lender: u32, walk: &mut Walk) -> Option<()> {
    // The C library and a distribution's libuv keep no frame pointers, so the walk begins above their frames. A worker
    // thread has another stack, and only its register to go by.
    let (registers, exit) = (task.registers(), User(layout.exit_frame).word(0));
    let is_on_this_stack = exit.wrapping_sub(registers.stack) < MAX_NATIVE_BYTES;
    let mut frame = User(if is_on_this_stack { exit } else { registers.frame });
    for _ in 0..MAX_FRAMES {
        if !frame.is_plausible() || walk.length() >= STACK_WORDS - 2 {
            break;
        }
        let [place, bytecode, _, function, context, caller]: [u64; 6] = User(frame.0 - 40).read(0);
        // Every other sort of frame has a small even number in place of the context.
        if function & context & 1 == 1
            && let Some(shared) = shared_info(function, layout)
        {
            let number = u64::from(shared.read::<u16>(layout.shared_number));
            // Only an interpreted frame keeps its place up to date. Others may have any leftovers in these slots.
            let is_interpreted = place as u32 == 0 && shared.word(v8::SHARED_DATA) == bytecode;
            walk.push(shared.0 | number << NUMBER_SHIFT);
            walk.push(if is_interpreted { place >> 32 } else { 0 });
        }
        if caller <= frame.0 {
            break;
        }
        frame = User(caller);
    }
    if lender > FAILED {
        walk.push(LENDER_MARK);
        walk.push(lender.into());
    }
    (walk.length() > 0).then_some(())
}

#[inline(always)]
fn object(pointer: u64) -> User {
    User(pointer.wrapping_sub(1))
}

/// `None` if it is no function, or one of Node's own.
#[inline(always)]
fn shared_info(function: u64, layout: &NodeLayout) -> Option<User> {
    let member = |of: User, offset| object(of.word(offset));
    let function = object(function);
    let of_type: u16 = member(function, v8::MAP).read(v8::MAP_TYPE);
    if of_type.wrapping_sub(layout.first_function_type) >= FUNCTION_TYPES {
        return None;
    }
    let shared = member(function, layout.function_shared);
    let name = member(member(shared, layout.shared_script), v8::SCRIPT_NAME);
    (name.word(v8::STRING_DATA) << 24 != BUILT_IN << 24).then_some(shared)
}
