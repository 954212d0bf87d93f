//! What `explain` tells about a leak of goroutines, beyond the evidence.

use crate::kinds::words::Advice;

pub const GOROUTINES: Advice = Advice {
    meaning: "Goroutines with one creator pile up, blocked in one place.",
    causes: &[
        "In a channel send: the receiver has gone, as when a watch is stopped and not drained, \
         or a result is sent unbuffered after its caller timed out.",
        "In a receive or select: an event handler, ticker or context is set up again and again, and never stopped.",
        "On a lock or in I/O: one holder or peer hangs, and nothing has a deadline.",
    ],
    next_step: "Open the line that they are blocked in, and find what should end that wait.",
};
