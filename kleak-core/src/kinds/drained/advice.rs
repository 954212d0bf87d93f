//! What `explain` tells about a drained pool, beyond the evidence.

use crate::kinds::words::Advice;

pub const DRAINED: Advice = Advice {
    meaning: "The pool's connections are borrowed and not returned. Once the last is gone, requests wait for one and \
              fail, while the server behind it sits idle.",
    causes: &[
        "An error path or an early return skips the close of a connection, a result set or a response body.",
        "A transaction is begun and neither committed nor rolled back.",
        "If they all went at once: each request holds one connection and waits for a second, or the process is deadlocked.",
    ],
    next_step: "Restart the process to end the outage; a larger pool only postpones the next. Then \
                match the times at which the connections were lost with the errors in the logs.",
};
