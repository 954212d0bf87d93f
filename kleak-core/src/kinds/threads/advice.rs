//! What `explain` tells about a pile of threads.

use crate::kinds::words::Advice;

pub const THREADS: Advice = Advice {
    meaning: "Threads keep being started, do no more work, and never end. Each holds a stack, and counts toward the \
              container's `pids.max`.",
    causes: &[
        "An executor, a timer or an event loop group is made for each task or attempt, and never shut down.",
        "A client that has threads of its own is made for each request, or again after each failure.",
        "Each thread waits for ever on a lock, a queue or a call that has no timeout.",
    ],
    next_step: "Take a thread dump, with `jstack` or `py-spy`, and see where the threads of that name wait. Linux keeps only \
                15 bytes of a name. Share one executor or client, or shut each down on every path.",
};
