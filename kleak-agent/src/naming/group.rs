//! The six fields that sockets are reported by.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::snapshot::{Direction, Endpoint};

/// Who holds a socket. Every field has been through [`crate::text::plain`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Owner {
    /// Empty for a host process, as are `pod` and `container`.
    pub namespace: String,
    pub pod: String,
    pub container: String,
    pub process: String,
}

/// Where a group of connections leads.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Destination {
    ApiServer,
    Kubelet,
    /// `NAMESPACE/SERVICE` and the port.
    Service(Arc<str>, u16),
    Address(Endpoint),
    /// The listening port of inbound connections.
    Port(u16),
    /// Everything past a bound, together.
    Other,
    /// The kernel has forgotten it.
    Unknown,
    /// All of a process's destinations, in a finding.
    All,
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
            Self::All => formatter.write_str("*"),
        }
    }
}

/// Identifies a group of sockets.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct GroupKey {
    pub owner: Arc<Owner>,
    pub direction: Direction,
    pub destination: Destination,
}
