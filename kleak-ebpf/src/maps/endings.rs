//! For `kleak check`: whether a process closes a socket only because it is ending.
//!
//! The kernel closes what an exiting process holds. Python gets there first, since it frees every object while it shuts
//! down. It takes down its handler of SIGINT just before, and after the program's own code and `atexit` have run.

use aya_ebpf::{macros::map, maps::LruHashMap};
use kleak_common::maps::Holder;

use super::value;
use crate::kernel::{Task, watches_endings};

/// The start time of each process that handled SIGINT when it last dialled, by pid.
#[map]
static HANDLERS: LruHashMap<u32, u32> = LruHashMap::with_max_entries(1 << 12, 0);

#[inline(always)]
pub fn note_dial(holder: &Holder) {
    if watches_endings() {
        // An LRU map always has room, and mostly there is nothing to remove.
        let _ = if Task::current().handles_interrupt() {
            HANDLERS.insert(holder.pid, holder.start, 0)
        } else {
            HANDLERS.remove(holder.pid)
        };
    }
}

/// Of a thread of `holder`.
#[inline(always)]
pub fn is_ending(task: Task, holder: &Holder) -> bool {
    let had_handler = || value(HANDLERS.get_ptr_mut(holder.pid)).is_some_and(|start| *start == holder.start);
    watches_endings() && (task.is_exiting() || !task.handles_interrupt() && had_handler())
}
