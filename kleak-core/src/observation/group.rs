//! Groups of sockets, and the fields that they are reported by.

use std::{
    fmt,
    hash::{Hash, Hasher},
    sync::Arc,
};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{
    events::Events,
    socket::{AcceptQueue, Direction, Endpoint, Process, ProcessId, Socket},
};

/// Who holds a socket. Every field has been through [`crate::text::plain`].
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Owner {
    /// Empty for a host process, as are `pod` and `container`.
    pub namespace: String,
    pub pod: String,
    pub container: String,
    /// A host process's systemd unit, or its Docker or Podman container. Empty in a pod.
    pub unit: String,
    pub process: String,
}

impl Owner {
    /// Its pod, or on the host its unit. It has the same fields as [`PodKey`], and borrows them.
    pub fn tenant(&self) -> [&str; 3] {
        [&self.namespace, &self.pod, &self.unit]
    }
}

/// Only three fields are hashed. Every stage looks owners up at every census, and each field costs a cache miss.
impl Hash for Owner {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.pod, &self.unit, &self.process).hash(state);
    }
}

/// As in `postgres in shop/db-0`, or `java in billing.service`.
impl fmt::Display for Owner {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.pod.as_str() {
            "" if self.unit.is_empty() => write!(formatter, "{} on the host", self.process),
            "" => write!(formatter, "{} in {}", self.process, self.unit),
            pod => write!(formatter, "{} in {}/{pod}", self.process, self.namespace),
        }
    }
}

/// An owner's pod, or its unit on the host. Whatever is limited for the whole node is shared out among these first.
#[derive(Clone, Debug)]
pub struct PodKey(Arc<Owner>);

impl PodKey {
    pub fn of(owner: &Arc<Owner>) -> Self {
        Self(owner.clone())
    }

    /// The namespace, the pod and the unit.
    pub fn names(&self) -> [&str; 3] {
        self.0.tenant()
    }
}

impl PartialEq for PodKey {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.names() == other.names()
    }
}

impl Eq for PodKey {}

impl Hash for PodKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.names().hash(state);
    }
}

/// Where a group of connections leads.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Destination {
    ApiServer,
    Kubelet,
    /// `NAMESPACE/SERVICE` and the port.
    Service(Arc<str>, u16),
    Address(Endpoint),
    /// The listening port of inbound connections.
    Port(u16),
    /// All the destinations beyond the limit on their number, together.
    Other,
    /// The kernel no longer has the socket's peer.
    Unknown,
    /// All of a process's destinations, in a finding.
    All,
    /// All of a process's bare addresses on one port, whose rates are added up.
    AllOn(u16),
}

impl Destination {
    /// Whether it stands for the sum of other groups.
    pub fn is_sum(&self) -> bool {
        matches!(self, Self::All | Self::AllOn(_))
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ApiServer => formatter.write_str("apiserver"),
            Self::Kubelet => formatter.write_str("kubelet"),
            Self::Service(name, port) => write!(formatter, "{name}:{port}"),
            Self::Address(endpoint) => endpoint.fmt(formatter),
            Self::Port(port) => write!(formatter, ":{port}"),
            Self::Other => formatter.write_str("other"),
            Self::Unknown => formatter.write_str("unknown"),
            Self::All | Self::AllOn(_) => formatter.write_str("*"),
        }
    }
}

/// Identifies a group of sockets.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct GroupKey {
    pub owner: Arc<Owner>,
    pub direction: Direction,
    pub destination: Destination,
}

/// The sockets of one group now, and its events since the previous census.
#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    pub key: GroupKey,
    /// All of them, or a sample with weights.
    pub sockets: Vec<Socket>,
    /// By process, which may have exited since.
    pub events: Vec<(ProcessId, Events)>,
    /// The listener's pid and queue, for an inbound group that has one.
    pub listener: Option<(u32, AcceptQueue)>,
}

impl Group {
    pub fn new(key: GroupKey) -> Self {
        Self { key, sockets: Vec::new(), events: Vec::new(), listener: None }
    }

    /// How many sockets it has, in the sample or not.
    pub fn size(&self) -> u32 {
        Socket::count(&self.sockets)
    }
}

/// Every live process in scope that has a descriptor open, TCP or not, by pid.
pub type Processes = FxHashMap<u32, (Arc<Owner>, Process)>;
