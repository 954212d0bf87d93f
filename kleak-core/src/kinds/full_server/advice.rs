//! What `explain` tells about a full server, beyond the evidence.

use crate::kinds::words::Advice;

pub const FULL_SERVER: Advice = Advice {
    meaning: "The server keeps its open connections and turns new ones away, with an error such as \"too many clients\". \
              This process is a victim, and need not be the cause.",
    causes: &[
        "A client leaks connections. It then has an `abandoned` finding to the same destination.",
        "The pools of all replicas together are larger than the server's limit, as after a scale-out or during a rollout.",
        "The server is shutting down, and waits for its open connections to end.",
    ],
    next_step: "`kubectl kleak clients` or `kleak clients` shows who holds the most unused connections there. Restart \
                that workload. If all are in use, make the pools smaller or put a pooler in front.",
};
