//! What we remember of each socket, from its birth or first sighting until it is destroyed.

use kleak_common::{
    Event,
    field::Field,
    maps::{CounterKey, Holder},
};

use super::{cgroups, counters::count, endings, listeners, traces};
use crate::kernel::{Object, Socket, Task, Untyped, is_agent};

/// Where a reset from the peer stands.
#[derive(Clone, Copy, PartialEq, Eq, Default)]
#[repr(u8)]
pub enum Reset {
    #[default]
    None,
    /// It reached a socket that the application holds, which may yet run into it.
    Pending,
    /// It reached an orphan.
    Orphaned,
    /// Its outcome has been counted.
    Counted,
}

/// Each fact has a byte of its own, so that the census and a probe never overwrite each other.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Record {
    pub key: CounterKey,
    /// The peer's port, or the listening port. Behind a balancer the key has another. Wide, to leave no padding.
    pub port: u64,
    /// In nanoseconds since boot; 0 for a socket older than the agent.
    pub born: u64,
    /// `write_seq` on entering `CLOSE_WAIT`, and on leaving it.
    pub seq_at_fin: u32,
    pub seq_after_fin: u32,
    /// The low byte of the epoch in which the census or the destruction last touched it.
    pub epoch: u8,
    pub reset: Reset,
    /// It has been counted as opened.
    pub opened: bool,
    pub peer_closed_first: bool,
    pub we_closed_first: bool,
    /// It reached CLOSE with a descriptor, so it will be destroyed by that descriptor's `close`.
    pub outlived_connection: bool,
    pub sent_reset: bool,
    pub broke_pipe: bool,
}

impl Record {
    #[inline(always)]
    pub fn outbound(socket: Socket<impl Object>, holder: Holder) -> Self {
        let key = CounterKey {
            holder,
            address: socket.peer(),
            port: socket.peer_port().into(),
            inbound: 0,
            folded: 0,
        };
        Self { key, port: key.port.into(), ..Self::default() }
    }

    #[inline(always)]
    pub fn inbound(socket: Socket<impl Object>, holder: Holder) -> Self {
        let key =
            CounterKey { holder, address: [0; 4], port: socket.local_port().into(), inbound: 1, folded: 0 };
        Self { key, port: key.port.into(), ..Self::default() }
    }

    #[inline(always)]
    pub fn pass_to(&mut self, socket: Socket<impl Object>, holder: &Holder) {
        if self.key.inbound != 0 && self.key.holder.pid != holder.pid {
            // In `tcp_close` the verifier knows only a `struct sock`. The port lies beyond that, so the read is untyped.
            listeners::note_server(Socket(Untyped(socket.0.address())), holder.pid);
        }
        self.key.holder = *holder;
    }

    /// The peer has sent its FIN.
    #[inline(always)]
    pub fn receive_fin(&mut self, socket: Socket<impl Object>) {
        self.peer_closed_first = true;
        self.seq_at_fin = socket.word(Field::WriteSeq);
        self.seq_after_fin = self.seq_at_fin;
    }

    /// Notes how far the socket had written, if the FIN's arrival was seen. The kernel can skip that probe, and then all
    /// that was ever written would seem to have followed the FIN.
    #[inline(always)]
    pub fn leave_close_wait(&mut self, socket: Socket<impl Object>) {
        if self.peer_closed_first {
            self.seq_after_fin = socket.word(Field::WriteSeq);
        }
    }

    /// Hands the socket to the running process, and says whether it could. Only for `close` and `shutdown`, which run in the holder.
    ///
    /// The census holds a reference to the file that it visits, so the last `close` can fall to the agent.
    #[inline(always)]
    pub fn pass_to_current(&mut self, socket: Socket<impl Object>) -> bool {
        let task = Task::current();
        if let Some(holder) = task.holder()
            && !is_agent(holder.pid)
            && (holder.cgroup == self.key.holder.cgroup || cgroups::in_scope(task, holder.cgroup))
        {
            self.pass_to(socket, &holder);
            return true;
        }
        false
    }

    /// Handles a `close`, from a tracepoint that every kernel has. Hands the socket to the running process, and counts it
    /// as left open if that process is ending.
    #[inline(always)]
    pub fn close(&mut self, socket: Socket<impl Object>) {
        let is_left_open = if self.pass_to_current(socket) {
            endings::note_close(Task::current(), &self.key.holder)
        } else {
            endings::has_left_any(&self.key.holder)
        };
        if is_left_open {
            count(&self.key, Event::LeftOpen);
            // Without this, its trace would be counted among the connections that the program closes properly.
            traces::remove(socket);
        }
    }
}
