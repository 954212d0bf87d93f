//! A finding's evidence, as the outputs get it. The names of the fields are the public JSON keys.
//!
//! A kind fills in its own fields and leaves the rest to `..Evidence::default()`. A field that is `None` is absent
//! from the JSON, whereas a zero or an empty list is written.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use crate::{
    code::Frame,
    kinds::limits::evidence::Resource,
    observation::{DescriptorType, Owner, SocketState},
    origins::provenance::Origin,
};

/// Declares [`Evidence`] with each field as an `Option`, and lists its numbers for the views.
macro_rules! evidence {
    (
        numbers { $($(#[$number_meta:meta])* $number:ident: $number_type:ty,)* }
        details { $($(#[$detail_meta:meta])* $detail:ident: $detail_type:ty,)* }
    ) => {
        /// What a finding rests on. Which fields are set depends on its kind.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        pub struct Evidence {
            $($(#[$number_meta])* #[serde(skip_serializing_if = "Option::is_none")] pub $number: Option<$number_type>,)*
            $($(#[$detail_meta])* #[serde(skip_serializing_if = "Option::is_none")] pub $detail: Option<$detail_type>,)*
        }

        impl Evidence {
            /// Each number that is set, with its JSON key.
            #[allow(clippy::cast_lossless, reason = "the fields have different types, and not all convert without loss")]
            pub fn numbers(&self) -> impl Iterator<Item = (&'static str, f64)> {
                let all = [$((stringify!($number), self.$number.map(|number| number as f64)),)*];
                all.into_iter().filter_map(|(key, number)| Some((key, number?)))
            }

            /// Takes from `other` each field that is not set here.
            #[must_use]
            pub fn or(self, other: Self) -> Self {
                Self { $($number: self.$number.or(other.$number),)* $($detail: self.$detail.or(other.$detail),)* }
            }
        }
    };
}

evidence! {
    numbers {
        // Any kind that is about sockets.
        sockets: u32,
        /// How many addresses inbound sockets come from.
        clients: usize,
        /// How many addresses outbound sockets lead to.
        destinations: usize,
        growth_per_hour: f64,
        /// How many of the sockets were followed to find their origin.
        traced: u32,

        // Piles of unused sockets, and `doubling`.
        unused: u32,
        stale: u32,
        oldest_seconds: u64,
        eof_read: u32,
        eof_unread: u32,
        unread_bytes: u64,
        doubling_seconds: f64,

        // `drained`.
        /// How many requests wait for the pool.
        waiting: u32,
        silent_seconds: u64,
        /// Also on `accept_queue`.
        longest_wait_seconds: u64,

        // Symptoms.
        per_second: f64,
        broken_pipes: u64,
        refused: u32,
        received: u32,
        sent_with_unread_data: u32,
        stalled_seconds: u64,
        unacknowledged_bytes: u64,
        queued: u32,
        backlog: u32,

        // `descriptors`.
        count: u32,
        gained: u32,

        // `exhausted`.
        /// For a full server, what this process holds there.
        used: u32,
        limit: u64,
        exits: u32,
        failed_connects: u64,
        /// How many connections a full server has turned away.
        turned_away: u64,

        goroutines: u32,
        threads: u32,
    }
    details {
        states: BTreeMap<SocketState, u32>,
        top_clients: Vec<PeerEvidence>,
        top_destinations: Vec<PeerEvidence>,
        /// Set only when true.
        one_look: bool,
        closes_first: bool,
        /// When each connection of a drained pool fell silent, oldest first.
        lost_seconds_ago: Vec<u64>,

        #[serde(rename = "type")]
        descriptor_type: TypeName,
        types: BTreeMap<TypeName, u32>,
        targets: Vec<TargetEvidence>,
        along_with: Vec<CompanionEvidence>,
        resource: Resource,

        groups: Groups,
        streams: Vec<StreamEvidence>,

        leaked: ProfileEvidence,
        closed: ProfileEvidence,
        origins: Vec<Origin>,
        origin_unknown: String,
    }
}

impl Evidence {
    /// The groups of a `goroutines` finding, largest first. Empty for any other kind.
    pub fn goroutine_groups(&self) -> &[GroupEvidence] {
        if let Some(Groups::Goroutines(groups)) = &self.groups { groups } else { &[] }
    }

    /// The groups of a `threads` finding, largest first. Empty for any other kind.
    pub fn thread_groups(&self) -> &[ThreadGroupEvidence] {
        if let Some(Groups::Threads(groups)) = &self.groups { groups } else { &[] }
    }

    /// For tests that check the public keys.
    #[cfg(any(test, feature = "simulation"))]
    pub fn json(&self) -> serde_json::Value {
        serde_json::json!(self)
    }
}

/// A type of descriptor, written under its public name, such as `udp`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TypeName(pub DescriptorType);

impl Serialize for TypeName {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.0.as_str())
    }
}

impl<'de> Deserialize<'de> for TypeName {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        let known = DescriptorType::ALL.into_iter().find(|kind| kind.as_str() == name);
        known.map(Self).ok_or_else(|| D::Error::custom(format!("unknown type of descriptor {name:?}")))
    }
}

/// An item of `top_clients` or `top_destinations`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PeerEvidence {
    /// A client's has no port.
    pub address: String,
    pub sockets: u32,
    /// How many of them the client leaves unused. Known only for the clients of a full server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unused: Option<u32>,
    /// Who holds the other ends, if that is a process on this node.
    #[serde(flatten)]
    pub holder: Option<Owner>,
}

/// An item of `targets`: what several descriptors lead to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TargetEvidence {
    pub target: String,
    pub count: u32,
    #[serde(rename = "type")]
    pub descriptor_type: TypeName,
    /// Who is at the other end, if that is a process on this node.
    #[serde(flatten)]
    pub peer: Option<Owner>,
}

/// An item of `along_with`: descriptors of another type that grow with the finding's own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CompanionEvidence {
    #[serde(rename = "type")]
    pub descriptor_type: TypeName,
    pub count: u32,
    pub gained: u32,
    pub targets: Vec<TargetEvidence>,
}

/// The key `groups`, whose items depend on the kind.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Groups {
    Goroutines(Vec<GroupEvidence>),
    Threads(Vec<ThreadGroupEvidence>),
}

/// Goroutines that wait in one place and were started in one place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GroupEvidence {
    pub pid: u32,
    pub count: u32,
    pub wait_reason: String,
    pub blocked_in: String,
    pub blocked_at: String,
    pub created_by: String,
    pub created_at: String,
    pub stack: Vec<Frame>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub growth_per_minute: Option<f64>,
}

/// Threads of one name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ThreadGroupEvidence {
    pub name: String,
    pub count: u32,
}

/// An item of `streams`: the HTTP/2 or gRPC streams to one destination on which leaked goroutines wait.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StreamEvidence {
    pub destination: String,
    pub streams: u32,
}

/// What is typical of the leaked connections, or of the closed ones. The bytes are medians.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProfileEvidence {
    pub sockets: u32,
    pub sent_bytes: u32,
    pub received_bytes: u32,
    pub threads: Vec<OpenerEvidence>,
}

/// A thread, and how many of a profile's sockets it opened.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenerEvidence {
    pub thread: String,
    pub sockets: u32,
}
