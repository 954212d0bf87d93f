//! For `kleak check`: whether a process closes a socket only because it is ending.
//!
//! The kernel closes what an exiting process holds. Python gets there first, since it frees every object while it shuts
//! down. It takes down its handler of SIGINT just before, and after the program's own code and `atexit` have run.

use aya_ebpf::{macros::map, maps::LruHashMap};
use kleak_common::maps::Holder;

use super::{SIZED_BY_AGENT, value};
use crate::kernel::{Task, watches_endings};

/// `SIG_DFL` and `SIG_IGN`. The second says nothing about an ending, since `system` sets it while it waits.
const DEFAULT: u64 = 0;
const IGNORED: u64 = 1;

/// The start time of each process that handled SIGINT when it last dialled, by pid.
#[map]
static HANDLERS: LruHashMap<u32, u32> = LruHashMap::with_max_entries(SIZED_BY_AGENT, 0);

/// The start time of each process whose latest close was part of its ending, by pid.
#[map]
static LEAVING: LruHashMap<u32, u32> = LruHashMap::with_max_entries(SIZED_BY_AGENT, 0);

#[inline(always)]
pub fn note_dial(holder: &Holder) {
    if watches_endings() {
        // An LRU map always has room, and mostly there is nothing to remove.
        let _ = match Task::current().interrupt_handler() {
            DEFAULT => HANDLERS.remove(holder.pid),
            IGNORED => Ok(()),
            _ => HANDLERS.insert(holder.pid, holder.start, 0),
        };
    }
}

/// Whether `holder` is ending. `task` is one of its threads.
#[inline(always)]
pub fn is_ending(task: Task, holder: &Holder) -> bool {
    let had_handler = || value(HANDLERS.get_ptr_mut(holder.pid)).is_some_and(|start| *start == holder.start);
    watches_endings() && (task.is_exiting() || task.interrupt_handler() == DEFAULT && had_handler())
}

/// Whether a close by this thread of `holder` is part of its end.
#[inline(always)]
pub fn note_close(task: Task, holder: &Holder) -> bool {
    let is_ending = is_ending(task, holder);
    if watches_endings() {
        // An LRU map always has room, and mostly there is nothing to remove.
        let _ =
            if is_ending { LEAVING.insert(holder.pid, holder.start, 0) } else { LEAVING.remove(holder.pid) };
    }
    is_ending
}

/// Whether the latest close by `holder` was part of its ending. This judges a close that runs in the agent, which
/// happens when the census holds the file just as its owner closes it.
#[inline(always)]
pub fn has_left_any(holder: &Holder) -> bool {
    watches_endings() && value(LEAVING.get_ptr_mut(holder.pid)).is_some_and(|start| *start == holder.start)
}
