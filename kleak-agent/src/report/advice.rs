//! What `explain` tells about each kind of finding, beyond its evidence.

use super::{
    descriptor_advice,
    finding::{Advice, Finding},
};
use crate::{findings::FindingKind, snapshot::DescriptorType};

impl Finding {
    pub fn advice(&self) -> Advice {
        match self.kind {
            FindingKind::Doubling => DOUBLING,
            FindingKind::Abandoned => ABANDONED,
            FindingKind::CloseWait => CLOSE_WAIT,
            FindingKind::DeadFd => DEAD_FD,
            FindingKind::HalfClosed => HALF_CLOSED,
            FindingKind::WriteAfterFin => WRITE_AFTER_FIN,
            FindingKind::ResetStorm => RESET_STORM,
            FindingKind::Stalled => STALLED,
            FindingKind::Unread => UNREAD,
            FindingKind::AcceptQueue => ACCEPT_QUEUE,
            FindingKind::Unanswered => UNANSWERED,
            FindingKind::Churn => CHURN,
            FindingKind::Goroutines => GOROUTINES,
            FindingKind::Descriptors => descriptor_advice::of_type(
                self.evidence.descriptor_type.map_or(DescriptorType::Other, |name| name.0),
            ),
            FindingKind::Exhausted if self.destination.is_empty() => descriptor_advice::OUT_OF_DESCRIPTORS,
            FindingKind::Exhausted => descriptor_advice::OUT_OF_PORTS,
        }
    }
}

const DOUBLING: Advice = Advice {
    meaning: "The number of connections keeps doubling. Each of them may be young and busy.",
    causes: &[
        "A watch or subscription is restarted twice when it ends, say by both an error and a close handler, \
         as in @kubernetes/client-node 0.12.0.",
        "A retry starts a new loop and leaves the old one running.",
        "Inbound: one of the listed clients has such a bug, and this server is its victim.",
    ],
    next_step: "Restart the client to buy time. Then look at what runs when a connection ends: \
                the doubling period is usually the timeout of the watch.",
};

const ABANDONED: Advice = Advice {
    meaning: "Connections keep falling out of use and are never closed.",
    causes: &[
        "An error path returns without closing the connection or the response body.",
        "A new client, transport or pool is made for each request, and keeps its idle connection.",
        "A watch or stream is started again without cancelling the one before.",
        "Inbound: one of the listed clients leaks and this server has no idle timeout, \
         or clients simply stay for longer than kleak has watched.",
    ],
    next_step: "Follow the origin to where it should close. Without one, compare what the leaked and the closed \
                connections carried, and match the growth rate with a request or error rate in the logs.",
};

const CLOSE_WAIT: Advice = Advice {
    meaning: "The peer has closed these connections, and the application still holds them.",
    causes: &[
        "If the EOF was read: the code that handles the end of the stream does not close the socket.",
        "If it was not: nothing reads the socket any more. It was dropped without a close, \
         or its handler is blocked on something else.",
    ],
    next_step: "If the EOF was read, look at the end-of-stream path. If not, take a thread or goroutine dump \
                and see what holds the sample descriptors.",
};

const DEAD_FD: Advice = Advice {
    meaning: "These connections were reset, refused, timed out or never made, and their descriptors are still held. \
              ss and netstat do not show them.",
    causes: &[
        "A failed connect is retried on a new socket, and the failed one is not closed.",
        "A socket is made, and an error comes before its connect, such as a name that does not resolve.",
        "A read or write error ends the handler without a close.",
        "Connections were leaked while alive, and the peer has since given up on them.",
    ],
    next_step: "Look at the error path of the code that talks to this destination, and at why its connections fail.",
};

const HALF_CLOSED: Advice = Advice {
    meaning: "The application has sent its FIN and waits for the peer's, which never comes. \
              The kernel does not time out a socket that is still held.",
    causes: &[
        "The code calls shutdown, or end() in Node.js, where it means close.",
        "A proxy passes on one side's EOF and waits for the other side without a deadline.",
    ],
    next_step: "Put a deadline on the wait after the shutdown, and see why the peer does not close.",
};

const WRITE_AFTER_FIN: Advice = Advice {
    meaning: "One process keeps writing to connections that the peer has closed, and gets a broken pipe.",
    causes: &[
        "A protocol's closing messages race with the peer's close. In spdystream 0.2.0 (exec and port-forward \
         in client-go 0.21), each such failure strands a goroutine for ten minutes.",
        "A pool keeps idle connections for longer than the server or a proxy does.",
        "Inbound: clients give up before the response is written.",
    ],
    next_step: "Search the logs for \"broken pipe\", and check whether memory or goroutines grow with it \
                (--goroutines counts those).",
};

const RESET_STORM: Advice = Advice {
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

const STALLED: Advice = Advice {
    meaning: "A connection looks open and its peer has gone: data is not acknowledged, \
              or a watch has been silent for longer than any watch lives.",
    causes: &[
        "The peer's node died, or a load balancer, NAT or network policy dropped the flow without a reset.",
        "The client has no keepalive, HTTP/2 ping or read deadline, so it never notices.",
    ],
    next_step: "Restart the client if it works from a stale cache. Then turn on keepalives, \
                HTTP/2 health checks or TCP_USER_TIMEOUT.",
};

const UNREAD: Advice = Advice {
    meaning: "Data has arrived on these connections and nothing reads it. It pins kernel memory, \
              and a pool cannot reuse them.",
    causes: &[
        "Responses are neither read nor closed, often on the path for an unexpected status.",
        "The reader is blocked on a lock or a full queue.",
    ],
    next_step: "Close or drain the response on every path. If requests hang, this is what has emptied the pool.",
};

const ACCEPT_QUEUE: Advice = Advice {
    meaning: "The server does not accept connections as fast as they come, and the kernel turns new ones away.",
    causes: &[
        "The process is at its descriptor limit, so accept fails.",
        "The accept loop is blocked, or every worker is busy.",
        "The process is throttled or stopped.",
    ],
    next_step: "Check the descriptor headroom, then take a thread dump. A longer backlog helps only with bursts.",
};

const UNANSWERED: Advice = Advice {
    meaning: "Many connects to one destination wait for an answer that does not come.",
    causes: &[
        "A network policy or firewall drops the packets, or the address belongs to a pod or node that is gone.",
        "The server's accept queue is full.",
        "The client has no connect timeout or no limit on attempts: the kernel keeps trying for two minutes.",
    ],
    next_step: "Try the destination from inside the pod, and look for an accept_queue finding at the other end.",
};

const CHURN: Advice = Advice {
    meaning: "Connections to one destination are opened and closed at a very high rate. The side that closes \
              first keeps each port for a minute, so by default a client runs out near 470 a second.",
    causes: &[
        "Keep-alive is off, or a new client is made for each request.",
        "The pool keeps fewer idle connections than there are concurrent requests: Go's default is two per host.",
        "Response bodies are not read to the end, so connections cannot be reused.",
    ],
    next_step: "Share one client, and raise its limit on idle connections to the number of concurrent requests.",
};

const GOROUTINES: Advice = Advice {
    meaning: "Goroutines with one creator pile up, blocked in one place.",
    causes: &[
        "In a channel send: the receiver has gone, as when a watch is stopped and not drained, \
         or a result is sent unbuffered after its caller timed out.",
        "In a receive or select: an event handler, ticker or context is set up again and again, and never stopped.",
        "On a lock or in I/O: one holder or peer hangs, and nothing has a deadline.",
    ],
    next_step: "Open the line that they are blocked in, and find what should end that wait.",
};
