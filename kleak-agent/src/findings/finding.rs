//! A finding, as the commands print it.

use serde::{Deserialize, Serialize};

use super::FindingKind;
use crate::naming::Owner;

/// Whether a finding accuses its process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    Leak,
    Symptom,
}

impl Class {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Leak => "leak",
            Self::Symptom => "symptom",
        }
    }
}

/// A verdict and its evidence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub kind: FindingKind,
    pub class: Class,
    pub node: String,
    #[serde(flatten)]
    pub owner: Owner,
    /// Empty for `goroutines`, as is `destination`.
    pub direction: String,
    pub destination: String,
    pub pids: Vec<u32>,
    /// When it opened, in RFC 3339.
    pub since: String,
    pub summary: String,
    pub evidence: serde_json::Map<String, serde_json::Value>,
    /// Until the process reaches its descriptor limit, by the fitted growth.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exhaustion_seconds: Option<f64>,
    /// An `--ignore` selector matches it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub muted: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cleared: Option<Cleared>,
}

/// When and why a finding ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cleared {
    /// In RFC 3339.
    pub at: String,
    pub reason: ClearReason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ClearReason {
    Recovered,
    ProcessExited,
    /// A `doubling` finding took its place.
    Replaced,
}

impl ClearReason {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Recovered => "recovered",
            Self::ProcessExited => "process_exited",
            Self::Replaced => "replaced",
        }
    }
}
