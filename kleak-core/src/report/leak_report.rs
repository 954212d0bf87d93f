//! The format of a `LeakReport`. Other programs read it, so it only grows. docs/reports.md describes it.
//!
//! The chart's schema is generated from [`Report`], whose comments `kubectl explain leakreport` therefore shows.

use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::timestamp;
use crate::findings::ClearReason;

pub const FORMAT_VERSION: i32 = 1;
/// Release 0.1.0 wrote no `expires`. It rewrote an open report every 10 minutes at its default window.
pub const UNSTATED_LIFETIME: Duration = Duration::from_hours(1);

/// Written by the agent of the pod's node, and deleted a day after the finding has cleared.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(bound = ""))]
// A later agent may write more keys than the installed schema knows.
#[cfg_attr(test, schemars(extend("x-kubernetes-preserve-unknown-fields" = true)))]
// Without this, the server would list every key of the evidence a second time, in managedFields.
#[cfg_attr(test, schemars(extend("x-kubernetes-map-type" = "atomic")))]
pub struct Report<F, E> {
    /// Rises only when a key goes or changes its meaning.
    #[cfg_attr(test, schemars(range(min = 1)))]
    pub format_version: i32,
    pub state: State,
    /// When it was last written. Ages in the text and in the explanation count from then.
    #[cfg_attr(test, schemars(extend("format" = "date-time")))]
    pub updated: String,
    /// An open report is written again before this time. Past it, no agent keeps the report up, and its state is unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, schemars(extend("format" = "date-time")))]
    pub expires: Option<String>,
    /// As in `kleak findings --output json`.
    #[cfg_attr(test, schemars(with = "tests::AnyFinding"))]
    pub finding: F,
    /// What `kleak explain` prints about this finding.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub text: String,
    /// What `kleak explain --output json` prints about this finding.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, schemars(with = "Option<tests::AnyObject>"))]
    pub explanation: Option<E>,
    #[serde(flatten)]
    #[cfg_attr(test, schemars(skip))]
    pub other_keys: Map<String, Value>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub enum State {
    Open,
    Cleared,
}

/// A report from the server. Another release may have written it, with kinds and keys that this one does not know, so
/// only the keys that we read or change have a type, and all others pass through untouched.
pub type SavedReport = Report<SavedFinding, SavedExplanation>;

#[derive(Serialize, Deserialize)]
pub struct SavedFinding {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub workload: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub workload_kind: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub image: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub muted: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cleared: Option<SavedClearing>,
    #[serde(flatten)]
    other_keys: Map<String, Value>,
}

#[derive(Serialize, Deserialize)]
pub struct SavedClearing {
    pub at: String,
    reason: String,
}

#[derive(Serialize, Deserialize)]
pub struct SavedExplanation {
    findings: Vec<SavedFinding>,
    #[serde(flatten)]
    other_keys: Map<String, Value>,
}

impl<F: Serialize, E: Serialize> Report<F, E> {
    pub fn to_json(&self) -> Result<Value> {
        // Through text, since `to_value` would widen an f32 and give it digits that `explain` does not print.
        Ok(serde_json::from_str(&serde_json::to_string(self)?)?)
    }
}

impl SavedReport {
    /// `None` for a report of another format, which we must not edit.
    pub fn read(report: &Value) -> Option<Self> {
        Self::deserialize(report).ok().filter(|report| report.format_version == FORMAT_VERSION)
    }

    /// Clears a report whose finding no agent follows any more, and keeps its evidence. `wall` is the time since the Unix epoch.
    pub fn close(&mut self, wall: Duration) {
        let explained = self.explanation.iter_mut().flat_map(|it| &mut it.findings);
        for finding in explained.chain([&mut self.finding]) {
            finding.other_keys.retain(|key, _| !key.starts_with("exhaustion"));
            finding.cleared =
                Some(SavedClearing { at: timestamp(wall), reason: ClearReason::Unobserved.as_str().into() });
        }
        self.text = format!(
            "Cleared as unobserved: the agent has lost track of this finding, and reports it anew if it goes on.\n\
             This is how it stood at {}.\n\n{}",
            self.updated, self.text
        );
        (self.state, self.updated, self.expires) = (State::Cleared, timestamp(wall), None);
    }
}

#[cfg(test)]
mod tests {
    use schemars::{JsonSchema, generate::SchemaSettings};

    use super::*;

    // Each kind of finding has evidence of its own, and the installed schema may be older than the agent.
    #[derive(JsonSchema)]
    #[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
    pub struct AnyObject {}

    // A field selector works only on a key that the schema names.
    #[derive(JsonSchema)]
    #[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
    #[expect(dead_code, reason = "only its schema is used")]
    pub struct AnyFinding {
        /// What controls the pod, such as a Deployment.
        workload: Option<String>,
    }

    #[test]
    fn the_charts_schema_is_that_of_the_struct() {
        let settings =
            SchemaSettings::openapi3().with(|it| (it.inline_subschemas, it.meta_schema) = (true, None));
        let mut schema = settings.into_generator().into_root_schema_for::<SavedReport>();
        schema.remove("title");
        let generated = serde_json::to_string_pretty(&schema).unwrap() + "\n";
        let path = xtask::deploy::chart().join("files/report.schema.json");
        if std::env::var_os("LAB_EXTEND_SURFACE").is_some() {
            std::fs::write(&path, &generated).unwrap();
        }
        assert!(
            std::fs::read_to_string(&path).unwrap() == generated,
            "{} is out of date. LAB_EXTEND_SURFACE=1 writes it; then run `cargo xtask deploy`",
            path.display()
        );
    }
}
