//! What a finding about threads rests on.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct IdleThreads {
    /// All the threads of the processes that have a leaking group.
    pub total: u32,
    /// The most idle first. It is empty just after their release.
    pub groups: Vec<IdleGroup>,
}

/// The threads of one process that have one name.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct IdleGroup {
    pub name: Arc<str>,
    pub count: u32,
    pub idle: u32,
}

/// Why threads that grow are no leak.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Excuse {
    Clients,
    OnePool,
    Working,
}
