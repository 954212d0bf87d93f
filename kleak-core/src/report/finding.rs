//! Findings and notes, as the outputs write them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::evidence::Evidence;
use crate::{
    findings::{Class, ClearReason, FindingKind},
    kinds::limits::evidence::Resource,
    observation::Owner,
};

/// What a rule found, and its evidence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub kind: FindingKind,
    pub class: Class,
    pub node: String,
    #[serde(flatten)]
    pub owner: Owner,
    /// What controls its pod, such as a Deployment, and the image of its container, where they are known.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub workload: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub workload_kind: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub image: String,
    /// Empty for a finding about a whole process, as is `destination`.
    pub direction: String,
    pub destination: String,
    pub pids: Vec<u32>,
    /// How many more processes there are than `pids` lists.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub more_pids: usize,
    /// When it opened, in RFC 3339.
    pub since: String,
    pub summary: String,
    pub evidence: Evidence,
    /// The time until the nearest limit is reached, at the fitted growth.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exhaustion_seconds: Option<f64>,
    /// The seconds until each limit is reached.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub exhaustion: BTreeMap<Resource, f64>,
    /// A selector of `--ignore` or of the pod's annotation matches it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub muted: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cleared: Option<Cleared>,
}

impl Finding {
    /// The kind and the name of what controls its pod, if the pod has been read.
    pub fn controller(&self) -> Option<(&str, &str)> {
        (!self.workload_kind.is_empty()).then_some((&self.workload_kind, &self.workload))
    }
}

/// Growth or a level that is explained, or cannot be judged yet. It is not a leak, and raises no alert.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    /// The finding that it might be taken for.
    pub kind: FindingKind,
    #[serde(flatten)]
    pub owner: Owner,
    pub direction: String,
    pub destination: String,
    pub pids: Vec<u32>,
    /// How many more processes there are than `pids` lists.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub more_pids: usize,
    pub summary: String,
    pub reason: String,
}

/// A finding opened or cleared.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    Opened(Finding),
    Cleared(Finding),
}

/// When and why a finding ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cleared {
    /// In RFC 3339.
    pub at: String,
    pub reason: ClearReason,
}

impl ClearReason {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Recovered => "recovered",
            Self::ProcessExited => "process_exited",
            Self::Replaced => "replaced",
            Self::Unobserved => "unobserved",
            Self::LevelledOff => "levelled_off",
        }
    }
}

pub fn is_zero(count: &usize) -> bool {
    *count == 0
}
