//! The summary and the public evidence of a finding about threads.

use super::evidence::{Excuse, IdleGroup, IdleThreads};
use crate::{
    kinds::words::{Wording, Words},
    report::evidence::{Evidence, Groups, ThreadGroupEvidence},
    text::counted,
};

/// A client often has two or three threads, and any of them may be the one that names it.
const GROUPS_IN_SUMMARY: usize = 3;
const GROUPS_IN_EVIDENCE: usize = 10;

impl Words for IdleThreads {
    fn summary(&self, _: &Wording) -> String {
        if self.groups.is_empty() {
            return "the idle threads have just ended or gone back to work; watching whether they pile up again".into();
        }
        let clause =
            |group: &IdleGroup| format!("{} named {}", counted(group.idle, "idle thread"), group.name);
        self.groups.iter().take(GROUPS_IN_SUMMARY).map(clause).collect::<Vec<_>>().join(" and ")
    }

    fn evidence(&self, _: u32) -> Evidence {
        let group = |it: &IdleGroup| ThreadGroupEvidence { name: it.name.to_string(), count: it.count };
        let groups: Vec<_> = self.groups.iter().take(GROUPS_IN_EVIDENCE).map(group).collect();
        Evidence {
            threads: Some(self.total),
            groups: (!groups.is_empty()).then_some(Groups::Threads(groups)),
            ..Evidence::default()
        }
    }
}

pub fn excuse(excuse: Excuse) -> &'static str {
    match excuse {
        Excuse::Clients => "they grow with the process's connections and live files",
        Excuse::OnePool => "they belong to one pool, which starts a thread for each task until it is full",
        Excuse::Working => "they work, so their number follows the load",
    }
}
