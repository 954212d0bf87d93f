//! What `scan` and `explain` are told about goroutines.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::Goroutines;
use crate::{
    findings::{Judge, Target, trend::QUIET},
    goroutines::{Frame, Unsupported},
    naming::Owner,
};

/// The groups listed for one process, beyond those in a finding.
const LISTED_GROUPS: usize = 8;

/// One Go process.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GoDetail {
    #[serde(flatten)]
    pub owner: Owner,
    pub pid: u32,
    /// Absent, as are the groups, when `unsupported` is there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub count: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unsupported: Option<Unsupported>,
    /// Those in a finding first, then those that have grown most, then the largest.
    pub groups: Vec<GoGroupDetail>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GoGroupDetail {
    pub count: u32,
    /// How far the count is above its lowest of the last twelve windows.
    pub grown: u32,
    pub leaking: bool,
    pub wait_reason: String,
    pub blocked_in: Frame,
    pub created_by: Frame,
    pub stack: Vec<Frame>,
}

impl Judge {
    pub fn goroutines(&self) -> &Goroutines {
        &self.goroutines
    }

    /// The Go processes of `target`, or all. Those with the most goroutines come first.
    pub fn go_processes(&self, target: Option<&Target>) -> Vec<GoDetail> {
        self.goroutines.details(target)
    }
}

impl Goroutines {
    fn details(&self, target: Option<&Target>) -> Vec<GoDetail> {
        let processes = self.history.iter();
        let chosen = processes
            .filter(|(id, process)| target.is_none_or(|target| target.includes(&process.owner, &[id.pid])));
        let details = chosen.map(|(id, process)| {
            let current = process.groups.iter().filter(|(_, track)| process.total.is_ok() && track.now() > 0);
            let mut ranked: Vec<_> = current
                .map(|(site, track)| (self.accuses(*id, site), track.floor.risen_within(QUIET), site, track))
                .collect();
            ranked.sort_by_key(|(leaking, grown, site, track)| {
                (Reverse((*leaking, *grown, track.now())), *site)
            });
            ranked.truncate(ranked.iter().filter(|(leaking, ..)| *leaking).count() + LISTED_GROUPS);
            let groups = ranked.into_iter().map(|(leaking, grown, site, track)| GoGroupDetail {
                count: track.now(),
                grown: grown.saturating_sub(track.floor.count() - track.now()),
                leaking,
                wait_reason: site.wait_reason.to_string(),
                blocked_in: site.blocked_in.clone(),
                created_by: site.created_by.clone(),
                stack: track.latest.stack.clone(),
            });
            GoDetail {
                owner: Owner::clone(&process.owner),
                pid: id.pid,
                count: process.total.clone().ok(),
                unsupported: process.total.clone().err(),
                groups: groups.collect(),
            }
        });
        let mut details: Vec<_> = details.collect();
        details.sort_by_key(|detail| Reverse(detail.count));
        details
    }
}
