//! What a finding about other descriptors than TCP connections rests on.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    growth::Episode,
    observation::{DescriptorType, Owner},
};

/// How many targets the evidence lists.
pub const MAX_TARGETS: usize = 5;

/// Descriptors of one type that pile up. After a release it has gained none.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DescriptorPile {
    pub grown: Grown,
    pub episode: Episode<DescriptorMembers>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct DescriptorMembers {
    pub kind: DescriptorType,
    /// Something would explain their growth, but the process has no room for it.
    pub is_near_limit: bool,
    /// The finding lasts while the count is at least this.
    pub least: u32,
}

/// An owner's descriptors of one type, which have grown.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grown {
    pub kind: DescriptorType,
    /// All that it holds, and how many of those it has gained.
    pub count: u32,
    pub gained: u32,
    /// Those that have gained the most.
    pub targets: Vec<DescriptorsTo>,
}

/// What several descriptors lead to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DescriptorsTo {
    pub kind: DescriptorType,
    pub name: Arc<str>,
    pub count: u32,
    /// Who is at the other end, if that is a process on this node.
    pub peer: Option<Arc<Owner>>,
}

/// Why descriptors that grow are no leak.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Excuse {
    Connections,
    Threads,
    Distinct,
    MoreProcesses,
    InUse,
    TooEarly,
}
