//! The summary and evidence of a `goroutines` finding.

use std::{cmp::Reverse, collections::BTreeSet};

use serde_json::{Value, json};

use super::{Charge, Culprit};
use crate::{
    findings::{
        trend::{LASTING, Slots},
        verdict::{Verdict, counted, rate, rounded},
    },
    goroutines::{Frame, SECOND_LOOK},
    history::Clock,
    text,
};

/// One leak often strands two or three goroutines, and any of them may be the one that names the cause.
const GROUPS_IN_SUMMARY: usize = 3;
const GROUPS_IN_EVIDENCE: usize = 10;

/// `total` is the number of all goroutines in the culprits' processes.
pub(super) fn verdict(clock: &Clock, total: u32, mut culprits: Vec<Culprit>) -> Verdict {
    culprits.sort_by_key(|culprit| (Reverse(culprit.track.floor.count()), &culprit.track.latest.site, culprit.pid));
    let mut clauses: Vec<_> = culprits.iter().take(GROUPS_IN_SUMMARY).map(|culprit| clause(clock, culprit)).collect();
    if let Some(more @ 1..) = culprits.len().checked_sub(GROUPS_IN_SUMMARY) {
        clauses.push(counted(more.try_into().unwrap_or(u32::MAX), "more group"));
    }
    let groups: Vec<_> = culprits.iter().take(GROUPS_IN_EVIDENCE).map(|culprit| evidence(clock, culprit)).collect();
    let pids: BTreeSet<_> = culprits.iter().map(|culprit| culprit.pid).collect();
    Verdict {
        size: culprits.iter().map(|culprit| culprit.track.floor.count()).sum(),
        ..Verdict::new(clauses.join("; "), json!({ "goroutines": total, "groups": groups })).held_by(pids)
    }
}

fn per_second(clock: &Clock, culprit: &Culprit) -> Option<f32> {
    let floor = &culprit.track.floor;
    if let Charge::Growth { scale, .. } = culprit.charge {
        return Some(Slots::of(floor, scale).rate(0) / clock.seconds(scale));
    }
    // A crowd that has levelled off still wanders a little.
    let risen = floor.risen_within(LASTING);
    (risen * 10 > floor.count()).then(|| risen as f32 / clock.seconds(LASTING))
}

fn clause(clock: &Clock, culprit: &Culprit) -> String {
    let group = &culprit.track.latest;
    let caller = group.caller().map(|frame| format!(" under {}", frame.short_function())).unwrap_or_default();
    let course = match (culprit.charge, per_second(clock, culprit)) {
        (_, Some(per_second)) if per_second > 0.0 => format!("growing by {}", rate(per_second)),
        (Charge::Growth { .. }, _) => "not growing at present".to_owned(),
        (Charge::Crowd, _) => "with nobody receiving".to_owned(),
        (Charge::StillCrowd, _) => {
            format!("unmoved for {} (one look cannot rule out a slow receiver)", text::duration(SECOND_LOOK))
        }
    };
    format!(
        "{} in {} at {}{caller}, started by {}, {course}",
        counted(culprit.track.floor.count(), "goroutine"),
        group.site.wait_reason,
        group.site.blocked_in,
        group.site.created_by.short_function(),
    )
}

fn evidence(clock: &Clock, culprit: &Culprit) -> Value {
    let group = &culprit.track.latest;
    let line = |frame: &Frame| format!("{}:{}", frame.file, frame.line);
    let mut evidence = json!({
        "pid": culprit.pid,
        "count": culprit.track.floor.count(),
        "wait_reason": group.site.wait_reason,
        "blocked_in": group.site.blocked_in.function,
        "blocked_at": line(&group.site.blocked_in),
        "created_by": group.site.created_by.function,
        "created_at": line(&group.site.created_by),
        "stack": group.stack,
    });
    if let Some(per_second) = per_second(clock, culprit) {
        evidence["growth_per_minute"] = rounded(per_second * 60.0).into();
    }
    evidence
}
