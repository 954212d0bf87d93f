//! What `explain` tells about a pile of each type of descriptor.

use crate::{kinds::words::Advice, observation::DescriptorType};

pub fn of_type(kind: DescriptorType) -> Advice {
    match kind {
        DescriptorType::Listener => Advice {
            meaning: "TCP listeners keep being opened and are never closed.",
            causes: &[
                "A server is started for each job or test, such as for a callback or a port forward, and never stopped.",
                "A free port is found by listening on port 0, and that listener is not closed.",
                "A reload opens new listeners with `SO_REUSEPORT` and keeps the old ones.",
            ],
            next_step: "List them with `ss -ltnp` in the pod, and look for code that listens after start-up.",
        },
        DescriptorType::Udp => Advice {
            meaning: "UDP sockets keep being opened and are never closed.",
            causes: &[
                "A StatsD, syslog or tracing client is made for each request, and each has its own socket.",
                "A DNS resolver is made for each lookup, or a lookup that times out keeps its socket.",
                "A socket is connected only to learn the local address, and then dropped.",
            ],
            next_step: "The peer's port names the library: 53 is DNS, 514 syslog, 8125 StatsD. Share one client.",
        },
        DescriptorType::Unix => Advice {
            meaning: "Unix sockets keep being opened and are never closed.",
            causes: &[
                "A client of a local daemon, such as a container runtime, a CSI driver or a database, is made for each call.",
                "With both ends in this process: an event loop is made for each call, and each has a socket pair to wake it.",
                "With the other end closed: the code that handles the end of the stream does not close.",
            ],
            next_step: "Find where the client for that path is made, or the event loop. Share it, or close it on every path.",
        },
        DescriptorType::Netlink | DescriptorType::Socket => Advice {
            meaning: "Netlink, raw or packet sockets keep being opened and are never closed.",
            causes: &[
                "A handle for links, routes or firewall rules is made for each reconcile, or for each network namespace.",
                "A subscription to kernel events is started again without ending the one before.",
                "A ping or a packet capture is made for each probe, and an error path does not close it.",
            ],
            next_step: "The protocol names the library. Find where its handle is made, and close it on every path.",
        },
        DescriptorType::Pipe => Advice {
            meaning: "Pipes keep being opened and are never closed.",
            causes: &[
                "With the other end closed: a child process has ended, and nobody waited for it or closed its streams.",
                "With both ends in this process: a command was prepared and never started, or its start failed.",
                "An event loop or a library's client is made for each call, and each has a pipe to wake it.",
            ],
            next_step: "Look at the code that runs commands, and at its error paths. Zombie children confirm a missing wait.",
        },
        DescriptorType::Epoll | DescriptorType::Eventfd | DescriptorType::Timerfd => Advice {
            meaning: "The descriptors of event loops keep being opened and are never closed.",
            causes: &[
                "An HTTP, gRPC or Kafka client is made for each request, and each has a selector of its own.",
                "A selector, an event loop or a runtime is made for each call, and only dropped.",
                "A timer or a watch is set up again without ending the one before.",
            ],
            next_step: "Take a heap histogram or a thread dump, and see which client there are as many of. Share one.",
        },
        DescriptorType::Inotify => Advice {
            meaning: "File watchers keep being made and are never closed. The node allows each user only \
                      fs.inotify.max_user_instances, 128 by default, which usually ends before the descriptor limit.",
            causes: &[
                "Configuration or a certificate is loaded with reloading turned on, for each request or reconcile.",
                "A log is followed with a new watcher each time, and the old one is not closed.",
            ],
            next_step: "Find where a watcher is made after start-up. Other pods of the same user may already fail to get one.",
        },
        DescriptorType::File => Advice {
            meaning: "Files keep being opened and are never closed.",
            causes: &[
                "One path: a log handler is added for each job, or a file is read for each request without a close.",
                "A folder: an error path or an early return skips the close, or a listing is not closed.",
                "Near the limit only: nothing leaks, and a database or a cache needs a higher limit.",
            ],
            next_step: "Search the code for that path, and close the file where it is opened.",
        },
        DescriptorType::Deleted => Advice {
            meaning: "Files are deleted and stay open. They keep their space on the disk, or in memory, where du does not see it.",
            causes: &[
                "A temporary file for an upload or a response is removed and not closed.",
                "A log is rotated, and the old file's handler stays open.",
            ],
            next_step: "Compare df with du, and find the code that makes files in that folder.",
        },
        DescriptorType::Tcp | DescriptorType::Other => Advice {
            meaning: "Descriptors keep being opened and are never closed.",
            causes: &[
                "A pidfd: a child process is started or looked up, and neither waited for nor released.",
                "A namespace: a handle is opened to enter it, and not closed after.",
                "An io_uring, a signalfd or a BPF object is made for each call.",
            ],
            next_step: "The target names the kind of object. Find where it is made, and close it on every path.",
        },
    }
}
