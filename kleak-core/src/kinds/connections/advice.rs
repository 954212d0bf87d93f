//! What `explain` tells about each leak of connections, beyond the evidence.

use crate::kinds::words::Advice;

pub const DOUBLING: Advice = Advice {
    meaning: "The number of connections keeps doubling. Each of them may be young and busy.",
    causes: &[
        "A watch or subscription is restarted twice when it ends, say by both an error and a close handler, \
         as in `@kubernetes/client-node` 0.12.0.",
        "A retry starts a new loop and leaves the old one running.",
        "Inbound: one of the listed clients has such a bug, and this server is its victim.",
    ],
    next_step: "Restart the client to buy time. Then look at what runs when a connection ends: \
                the doubling period is usually the timeout of the watch.",
};

pub const ABANDONED: Advice = Advice {
    meaning: "Connections keep falling out of use and are never closed.",
    causes: &[
        "An error path returns without closing the connection or the response body.",
        "A new client, transport or pool is made for each request, and keeps its idle connection.",
        "A watch or stream is started again without cancelling the one before.",
        "Inbound: one of the listed clients leaks and this server has no idle timeout, \
         or clients simply stay for longer than kleak has watched.",
    ],
    next_step: "Compare what the leaked and the closed connections carried, and \
                match the growth rate with a request or error rate in the logs.",
};

pub const CLOSE_WAIT: Advice = Advice {
    meaning: "The peer has closed these connections, and the application still holds them.",
    causes: &[
        "If the EOF was read: the code that handles the end of the stream does not close the socket.",
        "If it was not: nothing reads the socket any more. It was dropped without a close, \
         or its handler is blocked on something else.",
    ],
    next_step: "If the EOF was read, look at the end-of-stream path. If not, take a thread or goroutine dump \
                and see what holds the sample descriptors.",
};

pub const DEAD_FD: Advice = Advice {
    meaning: "These connections were reset, refused, timed out or never made, and their descriptors are still held. \
              `ss` and `netstat` do not show them.",
    causes: &[
        "A failed connect is retried on a new socket, and the failed one is not closed.",
        "A socket is made, and an error comes before its connect, such as a name that does not resolve.",
        "A read or write error ends the handler without a close.",
        "Connections were leaked while alive, and the peer has since given up on them.",
    ],
    next_step: "Look at the error path of the code that talks to this destination, and at why its connections fail.",
};

pub const HALF_CLOSED: Advice = Advice {
    meaning: "The application has sent its FIN and waits for the peer's, which never comes. \
              The kernel does not time out a socket that is still held.",
    causes: &[
        "The code calls `shutdown`, or `end()` in Node.js, where it means `close`.",
        "A proxy passes on one side's EOF and waits for the other side without a deadline.",
    ],
    next_step: "Put a deadline on the wait after the shutdown, and see why the peer does not close.",
};

pub const UNREAD: Advice = Advice {
    meaning: "Data has arrived on these connections and nothing reads it. It pins kernel memory, \
              and a pool cannot reuse them.",
    causes: &[
        "Responses are neither read nor closed, often on the path for an unexpected status.",
        "The reader is blocked on a lock or a full queue.",
    ],
    next_step: "Close or drain the response on every path. If requests hang, this is what has emptied the pool.",
};
