//! The summary and evidence of a `goroutines` finding.

use std::{cmp::Reverse, collections::BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Charge, Culprit};
use crate::{
    findings::{
        report::plot_of,
        trend::{LASTING, Slots},
        verdict::{Basis, Verdict, rate, rounded},
    },
    goroutines::{Frame, Group, SECOND_LOOK},
    history::Clock,
    text::{self, counted},
};

/// One leak often strands two or three goroutines, and any of them may be the one that names the cause.
const GROUPS_IN_SUMMARY: usize = 3;
const GROUPS_IN_EVIDENCE: usize = 10;

/// An item of `evidence.groups`.
#[derive(Debug, Serialize, Deserialize)]
pub struct GroupEvidence {
    pub pid: u32,
    pub count: u32,
    pub wait_reason: String,
    pub blocked_in: String,
    pub blocked_at: String,
    pub created_by: String,
    pub created_at: String,
    pub stack: Vec<Frame>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub growth_per_minute: Option<f64>,
}

/// `total` is the number of all goroutines in the culprits' processes.
pub(super) fn verdict(clock: &Clock, total: u32, mut culprits: Vec<Culprit>) -> Verdict {
    culprits.sort_by_key(|culprit| {
        (Reverse(culprit.track.floor.count()), &culprit.track.latest.site, culprit.pid)
    });
    let mut clauses: Vec<_> =
        culprits.iter().take(GROUPS_IN_SUMMARY).map(|culprit| clause(clock, culprit)).collect();
    if let Some(more @ 1..) = culprits.len().checked_sub(GROUPS_IN_SUMMARY) {
        clauses.push(counted(more, "more group"));
    }
    let groups: Vec<_> =
        culprits.iter().take(GROUPS_IN_EVIDENCE).map(|culprit| evidence(clock, culprit)).collect();
    let pids: BTreeSet<_> = culprits.iter().map(|culprit| culprit.pid).collect();
    let history = culprits.first().map(|largest| plot_of(clock, &largest.track.count));
    Verdict {
        basis: Basis::Plotted(history.unwrap_or_default()),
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

fn evidence(clock: &Clock, culprit: &Culprit) -> GroupEvidence {
    let Group { site, stack, .. } = &culprit.track.latest;
    GroupEvidence {
        pid: culprit.pid,
        count: culprit.track.floor.count(),
        wait_reason: site.wait_reason.to_string(),
        blocked_in: site.blocked_in.function.to_string(),
        blocked_at: site.blocked_in.position(),
        created_by: site.created_by.function.to_string(),
        created_at: site.created_by.position(),
        stack: stack.clone(),
        growth_per_minute: per_second(clock, culprit).map(|per_second| rounded(per_second * 60.0)),
    }
}
