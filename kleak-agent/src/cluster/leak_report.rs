//! What a `LeakReport` holds. docs/reports.md describes the format, which others read and so only grows.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use serde_json::{Value, json};

use crate::{
    control::{Answer, Request},
    findings::{ClearReason, Detector, FindingKind, StoredFinding},
    report::{self, Target, timestamp, urgency},
    view::{self, Screen, document, groups::Scope, schema},
};

pub const FORMAT_VERSION: u64 = 1;

const SCREEN: Screen = Screen { width: 100, colour: false };

/// Of the groups, notes and processes beside the finding, as many as the text has room for.
const MAX_ROWS: usize = 8;

/// The `report` of a pod's finding.
pub fn of(detector: &Detector, stored: &StoredFinding) -> Result<Value> {
    let (finding, owner) = (report::finding(stored, &detector.settings().node), &*stored.about.owner);
    let target = Target::Pod { namespace: owner.namespace.clone(), pod: owner.pod.clone() };
    let Answer::Explained(mut explained) =
        Request::Explain(target).answer(detector).map_err(|it| anyhow!(it))?
    else {
        bail!("no explanation came");
    };
    let known = &mut explained.explanation;
    let is_pod_well = known.findings.iter().all(|it| it.finding.cleared.is_some());
    known.findings.retain(|it| it.finding == finding);
    known.groups.retain(|it| it.summary.owner == *owner);
    known.groups.sort_by_key(|it| it.summary.destination != finding.destination);
    known.groups.truncate(MAX_ROWS);
    known.notes.retain(|it| it.owner == *owner);
    known.notes.truncate(MAX_ROWS);
    // Without any, the text would say that the pod no longer runs.
    known.processes.sort_by_key(|it| (it.owner != *owner, urgency(&it.process)));
    known.processes.truncate(MAX_ROWS);
    known.goroutines.retain(|it| it.owner == *owner && finding.kind == FindingKind::Goroutines);
    known.goroutines.truncate(MAX_ROWS);

    let lines = match &explained.explanation.findings[..] {
        // The whole text would say that all is well, for want of the findings that were left out.
        [detail] if finding.cleared.is_some() && !is_pod_well => {
            document::lines(&view::explain::in_full(detail, explained.now, Scope::Node), SCREEN.width)
        }
        _ => view::explain::explain(&explained, SCREEN.width),
    };
    // Through text, for `to_value` would widen an f32 and give it digits that `explain` does not print.
    let explanation: Value =
        serde_json::from_str(&serde_json::to_string(&schema::Explain::new(&explained))?)?;
    Ok(json!({
        "formatVersion": FORMAT_VERSION,
        "state": if finding.cleared.is_some() { "Cleared" } else { "Open" },
        "updated": timestamp(detector.wall()),
        "finding": finding,
        "text": SCREEN.render(&lines),
        "explanation": explanation,
    }))
}

/// Clears a report whose finding the agent no longer knows, and keeps its evidence.
pub fn close(report: &mut Value, wall: Duration) {
    let cleared = json!({"at": timestamp(wall), "reason": ClearReason::Unobserved});
    for pointer in ["/finding", "/explanation/findings/0"] {
        if let Some(finding) = report.pointer_mut(pointer).and_then(Value::as_object_mut) {
            finding.retain(|key, _| !key.starts_with("exhaustion"));
            finding.insert("cleared".into(), cleared.clone());
        }
    }
    let Some(report) = report.as_object_mut() else { return };
    let [updated, text] =
        ["updated", "text"].map(|key| report.get(key).and_then(Value::as_str).unwrap_or_default());
    let text = format!(
        "Cleared as unobserved: the agent has lost track of this finding, and reports it anew if it goes on.\n\
         This is how it stood at {updated}.\n\n{text}"
    );
    let changes = [("state", "Cleared".to_owned()), ("updated", timestamp(wall)), ("text", text)];
    report.extend(changes.map(|(key, value)| (key.to_owned(), value.into())));
}
