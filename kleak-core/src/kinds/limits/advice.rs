//! What `explain` tells about each resource that has run out, beyond the evidence.

use crate::kinds::words::Advice;

pub const OUT_OF_DESCRIPTORS: Advice = Advice {
    meaning: "The process is at or near its descriptor limit. There, every open, connect and accept fails with \
              \"too many open files\".",
    causes: &[
        "It leaks whatever fills it, perhaps too fast for a trend to show.",
        "Its load has outgrown a low soft limit, such as 1024.",
        "Something that it calls hangs, and requests pile up with their descriptors.",
    ],
    next_step: "See what fills it. If that should be so many, raise the limit; if not, a restart only buys time.",
};

pub const OUT_OF_PORTS: Advice = Advice {
    meaning: "Nearly every local port is in use toward one address. Then connects to it fail with \
              \"cannot assign requested address\".",
    causes: &[
        "Connections to it leak, or a pool has no upper bound.",
        "Connections are not reused. The side that closes first keeps each port for a minute, in `TIME_WAIT`.",
        "The pod's `net.ipv4.ip_local_port_range` is narrow.",
    ],
    next_step: "If most ports are held, look for the leak. If not, share one client with keep-alive.",
};
