//! The summary and the public evidence of a finding about goroutines.

use super::evidence::{GoroutineSign, LeakingGroup, LeakingGroups};
use crate::{
    kinds::words::{Wording, Words, rounded},
    observation::{Destination, goroutines::SECOND_LOOK},
    report::evidence::{Evidence, GroupEvidence, Groups, StreamEvidence},
    text::{self, counted, rate},
};

/// One leak often strands two or three goroutines, and any of them may be the one that names the cause.
const GROUPS_IN_SUMMARY: usize = 3;
const GROUPS_IN_EVIDENCE: usize = 10;

impl Words for LeakingGroups {
    fn summary(&self, _: &Wording) -> String {
        let more = self.groups.len().checked_sub(GROUPS_IN_SUMMARY).filter(|more| *more > 0);
        let clauses = self.groups.iter().take(GROUPS_IN_SUMMARY).map(clause);
        let streams = self.streams.first().and_then(|(destination, count)| {
            let place = if matches!(destination, Destination::Port(_)) { "on" } else { "to" };
            let is_known = *destination != Destination::Unknown;
            is_known.then(|| format!("{} {place} {destination}", counted(*count, "open stream")))
        });
        clauses
            .chain(more.map(|more| counted(more, "more group")))
            .chain(streams)
            .collect::<Vec<_>>()
            .join("; ")
    }

    fn evidence(&self, _: u32) -> Evidence {
        let stream = |(to, streams): &(Destination, u32)| StreamEvidence {
            destination: to.to_string(),
            streams: *streams,
        };
        let streams: Vec<_> = self.streams.iter().take(GROUPS_IN_EVIDENCE).map(stream).collect();
        Evidence {
            streams: (!streams.is_empty()).then_some(streams),
            goroutines: Some(self.total),
            groups: Some(Groups::Goroutines(
                self.groups.iter().take(GROUPS_IN_EVIDENCE).map(group).collect(),
            )),
            ..Evidence::default()
        }
    }
}

fn clause(LeakingGroup { group, sign, per_second, .. }: &LeakingGroup) -> String {
    let caller = group.caller().map(|frame| format!(" under {}", frame.short_function())).unwrap_or_default();
    let course = match (sign, per_second) {
        (_, Some(per_second)) => format!("growing by {}", rate(*per_second)),
        (GoroutineSign::Growth(_), _) => "not growing at present".to_owned(),
        (GoroutineSign::Crowd, _) => "with nobody receiving".to_owned(),
        (GoroutineSign::StillCrowd, _) => {
            format!("unmoved for {} (one look cannot rule out a slow receiver)", text::duration(SECOND_LOOK))
        }
    };
    let (site, goroutines) = (&group.site, counted(group.count, "goroutine"));
    let creator = site.created_by.short_function();
    format!(
        "{goroutines} in {} at {}{caller}, started by {creator}, {course}",
        site.wait_reason, site.blocked_in
    )
}

fn group(LeakingGroup { process, group, per_second, .. }: &LeakingGroup) -> GroupEvidence {
    let site = &group.site;
    GroupEvidence {
        pid: process.pid,
        count: group.count,
        wait_reason: site.wait_reason.to_string(),
        blocked_in: site.blocked_in.function.to_string(),
        blocked_at: site.blocked_in.position(),
        created_by: site.created_by.function.to_string(),
        created_at: site.created_by.position(),
        stack: group.stack.clone(),
        growth_per_minute: per_second.map(|per_second| rounded(per_second * 60.0)),
    }
}
