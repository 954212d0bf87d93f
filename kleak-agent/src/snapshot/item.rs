//! The pieces in which a snapshot is handed on.

use kleak_common::maps::Holder;
use kleak_core::observation::{AcceptQueue, Endpoint, Events, Holding, Process, Socket};

/// Where connections lead, before naming.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    /// Port 0 where the kernel has forgotten it.
    Outbound(Endpoint),
    /// The listening port.
    Inbound(u16),
    /// Several, counted together in the kernel.
    Folded(kleak_core::observation::Direction),
}

/// One piece of a snapshot. A snapshot is streamed, so that its sockets are held in memory only once.
#[derive(Debug)]
pub enum Item<'a> {
    /// The holder of the sockets and listeners that follow. It comes again after them, with its descriptors counted.
    Process(Holder, Process),
    Socket(Target, &'a Socket),
    Listener {
        port: u16,
        inode: u32,
        queue: AcceptQueue,
    },
    /// The holdings of the process whose visit has just ended. The visitor may cut their targets down.
    Holdings(&'a mut [Holding]),
    Events(Holder, Target, Events),
}
