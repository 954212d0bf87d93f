//! What `explain` tells about each symptom, beyond the evidence.

use crate::kinds::words::Advice;

pub const WRITE_AFTER_FIN: Advice = Advice {
    meaning: "One process keeps writing to connections that the peer has closed, and gets a broken pipe.",
    causes: &[
        "A protocol's closing messages race with the peer's close. In spdystream 0.2.0 (exec and port-forward \
         in client-go 0.21), each such failure strands a goroutine for ten minutes.",
        "A pool keeps idle connections for longer than the server or a proxy does.",
        "Inbound: clients give up before the response is written.",
    ],
    next_step: "Search the logs for \"broken pipe\", and check whether memory or goroutines grow with it \
                (`--goroutines` counts those).",
};

pub const RESET_STORM: Advice = Advice {
    meaning: "Connections to one destination keep being reset. Resets that harm nobody, \
              such as the one after a TLS goodbye, are not counted.",
    causes: &[
        "Refused: nothing listens there, and the client retries without a back-off.",
        "Received: the peer or a proxy crashes, sheds load, or has closed the connection before.",
        "Sent: the client closes without reading the whole response.",
    ],
    next_step: "See which of the three the summary names. Then check the destination's health, \
                the client's back-off, or that it drains response bodies.",
};

pub const STALLED: Advice = Advice {
    meaning: "A connection looks open and its peer has gone: data is not acknowledged, \
              or a watch has been silent for longer than any watch lives.",
    causes: &[
        "The peer's node died, or a load balancer, NAT or network policy dropped the flow without a reset.",
        "The client has no keepalive, HTTP/2 ping or read deadline, so it never notices.",
    ],
    next_step: "Restart the client if it works from a stale cache. Then turn on keepalives, \
                HTTP/2 health checks or `TCP_USER_TIMEOUT`.",
};

pub const ACCEPT_QUEUE: Advice = Advice {
    meaning: "The server does not accept connections as fast as they come. They wait, and once the queue is full \
              the kernel turns new ones away.",
    causes: &[
        "The process is at its descriptor limit, so accept fails.",
        "Every worker is busy or blocked. A `close_wait` finding beside this one counts the handlers that never return.",
        "The process is throttled or stopped.",
    ],
    next_step: "Check the descriptor headroom, then take a thread dump. A longer backlog helps only with bursts.",
};

pub const UNANSWERED: Advice = Advice {
    meaning: "Many connects to one destination wait for an answer that does not come.",
    causes: &[
        "A network policy or firewall drops the packets, or the address belongs to a pod or node that is gone.",
        "The server's accept queue is full.",
        "The client has no connect timeout or no limit on attempts: the kernel keeps trying for two minutes.",
    ],
    next_step: "Try the destination from inside the pod, and look for an `accept_queue` finding at the other end.",
};

pub const CHURN: Advice = Advice {
    meaning: "Connections to one destination are opened and closed at a very high rate. The side that closes \
              first keeps each port for a minute, so by default a client runs out near 470 a second.",
    causes: &[
        "Keep-alive is off, or a new client is made for each request.",
        "The pool keeps fewer idle connections than there are concurrent requests: Go's default is two per host.",
        "Response bodies are not read to the end, so connections cannot be reused.",
    ],
    next_step: "Share one client, and raise its limit on idle connections to the number of concurrent requests.",
};
