//! Held sockets and the processes that hold them.

use std::{
    fmt,
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use kleak_common::maps::Holder;
use serde::{Deserialize, Serialize};

/// One run of a process. Pids are reused; the pair is not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ProcessId {
    /// As the agent's `/proc` shows it. 0 stands for many short-lived processes counted together.
    pub pid: u32,
    /// The start time, in wrapping ticks of 10 ms since boot.
    pub start: u32,
}

impl ProcessId {
    pub const TICK: Duration = Duration::from_millis(10);

    /// Its age at `now`, a time since boot. Zero if it started since, as it may during a census.
    pub fn age(self, now: Duration) -> Duration {
        #[expect(clippy::cast_possible_truncation, reason = "start times wrap in the same way")]
        let ticks = ((now.as_millis() / Self::TICK.as_millis()) as u32).wrapping_sub(self.start);
        let started_since = Self::TICK * ticks.wrapping_neg() < Duration::from_mins(1);
        if started_since { Duration::ZERO } else { Self::TICK * ticks }
    }
}

impl From<&Holder> for ProcessId {
    fn from(holder: &Holder) -> Self {
        Self { pid: holder.pid, start: holder.start }
    }
}

/// A live process and its headroom.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub id: ProcessId,
    /// Open descriptors of every kind.
    pub descriptors: u32,
    /// The soft `RLIMIT_NOFILE`.
    pub descriptor_limit: u64,
    pub types: super::descriptors::TypeCounts,
    pub threads: u32,
    /// The inode number of its network namespace.
    pub network: u32,
    /// The first and the last local port that a connect can get in that namespace.
    pub ports: [u16; 2],
    /// It seems to be shutting down. The kernel watches for this only under `kleak check`, and no recording keeps it.
    pub is_ending: bool,
    /// The program that started it is gone.
    #[serde(skip)]
    pub is_orphan: bool,
}

impl Process {
    /// A limit below this is ignored. A sandbox, such as OpenSSH's, sets one to forbid opening anything more.
    const LEAST_LIMIT: u64 = 16;

    /// The share of its limit that it uses.
    pub fn usage_ratio(&self) -> Option<f64> {
        (self.descriptor_limit >= Self::LEAST_LIMIT)
            .then(|| f64::from(self.descriptors) / self.descriptor_limit as f64)
    }

    /// Whether it could not double its descriptors.
    pub fn is_past_half(&self) -> bool {
        self.usage_ratio() > Some(0.5)
    }

    /// How many ports there are for one destination, or 0 if that is unknown.
    pub fn port_count(&self) -> u32 {
        if self.ports[0] == 0 {
            0
        } else {
            (u32::from(self.ports[1]) + 1).saturating_sub(self.ports[0].into())
        }
    }
}

/// Which side opened the connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    Outbound,
    Inbound,
}

impl Direction {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Outbound => "outbound",
            Self::Inbound => "inbound",
        }
    }
}

/// The state of a held descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SocketState {
    Established,
    SynSent,
    CloseWait,
    /// We sent FIN and still hold the descriptor.
    FinWait,
    /// The connection is gone and the descriptor is held.
    Dead,
}

impl SocketState {
    /// Every state; `state as usize` indexes it.
    pub const ALL: [Self; 5] = [Self::Established, Self::SynSent, Self::CloseWait, Self::FinWait, Self::Dead];

    /// One side has ended the connection, or both.
    pub fn has_ended(self) -> bool {
        matches!(self, Self::CloseWait | Self::FinWait | Self::Dead)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Established => "established",
            Self::SynSent => "syn_sent",
            Self::CloseWait => "close_wait",
            Self::FinWait => "fin_wait",
            Self::Dead => "dead",
        }
    }
}

/// An address and port, in under two thirds of the size of a `SocketAddr`. IPv4-mapped addresses are IPv4.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "SocketAddr", into = "SocketAddr")]
pub struct Endpoint {
    pub ip: IpAddr,
    pub port: u16,
}

impl From<SocketAddr> for Endpoint {
    fn from(address: SocketAddr) -> Self {
        Self { ip: address.ip().to_canonical(), port: address.port() }
    }
}

impl From<Endpoint> for SocketAddr {
    fn from(endpoint: Endpoint) -> Self {
        Self::new(endpoint.ip, endpoint.port)
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        SocketAddr::from(*self).fmt(formatter)
    }
}

/// One held TCP descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Socket {
    /// Identifies the socket from census to census, as in `socket:[inode]` under `/proc/PID/fd`.
    pub inode: u32,
    pub pid: u32,
    pub fd: u32,
    pub state: SocketState,
    pub local: Endpoint,
    /// Port 0 where the kernel has forgotten it.
    pub peer: Endpoint,
    /// Since the connect or the handshake; see `age_is_exact`.
    pub age_ms: u64,
    /// False for a socket older than the agent, whose age is a lower bound: since first sighting or last payload.
    pub age_is_exact: bool,
    /// Since the last payload either way; the age, for a socket that never connected.
    pub idle_ms: u64,
    /// Bytes received and never read, not counting the FIN.
    pub unread: u32,
    /// Bytes written and not yet acknowledged.
    pub unacknowledged: u32,
    /// How long the peer has left written data unanswered. 0 behind a closed window whose probes it answers.
    pub unanswered_ms: u32,
    /// A read has stepped over the peer's FIN. It need not have returned 0: the read that returns the last data
    /// does so too, if the FIN is already queued.
    pub fin_consumed: bool,
    /// Since the last payload that this side sent.
    pub silent_ms: u64,
    /// Who sent the latest payload. `None` if nobody has sent any, or if the kernel's state does not tell.
    pub last_word: Option<Speaker>,
    pub sent: Payload,
    pub received: Payload,
    /// The inode number of its network namespace, without which a loopback address means nothing.
    pub network: u32,
    /// How many sockets it stands for, itself included. More than 1 only where a node has too many to keep each.
    pub weight: u32,
}

/// One end of a connection, as the sender of a payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Speaker {
    Us,
    Peer,
}

/// The kernel's counts for one direction of a socket. They wrap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Payload {
    pub bytes: u32,
    /// Only those that carry data.
    pub segments: u32,
}

impl Socket {
    /// More than a goodbye or a session ticket, which healthy idle connections often leave unread.
    pub const RESPONSE_BYTES: u32 = 1_000;

    /// How many sockets these stand for.
    pub fn count<'a>(sockets: impl IntoIterator<Item = &'a Self>) -> u32 {
        sockets.into_iter().map(|socket| socket.weight).sum()
    }

    pub fn age(&self) -> Duration {
        Duration::from_millis(self.age_ms)
    }

    pub fn idle(&self) -> Duration {
        Duration::from_millis(self.idle_ms)
    }
}

/// Connections waiting for a listener to accept them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AcceptQueue {
    pub length: u32,
    pub backlog: u32,
    /// The kernel turns new connections away. For several listeners on one port: at any of them.
    pub full: bool,
    /// How long the first in the queue has waited.
    pub waiting_ms: u64,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_ages_across_the_wrap_of_its_start_time() {
        let day = Duration::from_hours(24);
        let started_on =
            |days: u64| ProcessId { pid: 1, start: (days * 8_640_000 % (1 << 32)).try_into().unwrap() };
        assert_eq!(started_on(10).age(day * 310), day * 300);
        assert_eq!(started_on(490).age(day * 510), day * 20);
        assert_eq!(started_on(10).age((day * 10).saturating_sub(Duration::from_secs(2))), Duration::ZERO);
    }
}
