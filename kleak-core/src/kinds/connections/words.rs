//! The summaries and the public evidence of the findings about connections.

use std::collections::BTreeMap;

use super::evidence::{Doubling, Filling, Pile, Released, Unread};
use crate::{
    findings::kind::FindingKind,
    kinds::words::{Wording, Words, rounded},
    ranking::dominates,
    report::evidence::Evidence,
    text::{self, counted},
};

impl Words for Pile {
    fn summary(&self, &Wording { kind, size, place, .. }: &Wording) -> String {
        let connections = counted(size, "connection");
        let what = match kind {
            FindingKind::CloseWait => format!("{connections}{place} closed by the peer and still held"),
            FindingKind::DeadFd => {
                format!("{} held for dead connections{place}", counted(size, "descriptor"))
            }
            FindingKind::HalfClosed => {
                format!("{connections}{place} shut down and still waiting for the peer")
            }
            _ if self.one_look => format!("{connections}{place} that fell silent one by one"),
            _ => format!("{}{place}, never closed", counted(size, "unused connection")),
        };
        let detail = match kind {
            _ if FindingKind::of_pile(self.state) != kind => {
                format!(" (most are now {})", self.state.as_str())
            }
            _ if self.unread_bytes > 0 => format!(", with {} never read", text::bytes(self.unread_bytes)),
            FindingKind::CloseWait if dominates(self.eof_read, size) => ", EOF read".into(),
            FindingKind::CloseWait if dominates(self.eof_unread, size) => ", EOF not read".into(),
            _ => String::new(),
        };
        let doubt =
            if self.one_look { " (from one look, which cannot tell a leak from a quiet pool)" } else { "" };
        format!("{what}{detail}{doubt}")
    }

    fn evidence(&self, unused: u32) -> Evidence {
        Evidence {
            sockets: Some(self.held.total()),
            states: Some(self.held.to_map()),
            unused: Some(unused),
            stale: Some(self.stale),
            oldest_seconds: Some(self.oldest.as_secs()),
            eof_read: Some(self.eof_read),
            eof_unread: Some(self.eof_unread),
            unread_bytes: (self.unread_bytes > 0).then_some(self.unread_bytes),
            one_look: self.one_look.then_some(true),
            ..Evidence::default()
        }
    }
}

impl Words for Released {
    fn summary(&self, &Wording { place, .. }: &Wording) -> String {
        format!("the unused connections{place} have just gone; watching whether they pile up again")
    }

    fn evidence(&self, _: u32) -> Evidence {
        Evidence {
            sockets: Some(0),
            states: Some(BTreeMap::new()),
            unused: Some(0),
            stale: Some(0),
            oldest_seconds: Some(0),
            ..Evidence::default()
        }
    }
}

impl Words for Filling {
    fn summary(&self, &Wording { size, place, .. }: &Wording) -> String {
        format!("{}{place}, with over half of the descriptors in use", counted(size, "connection"))
    }

    fn evidence(&self, _: u32) -> Evidence {
        Evidence {
            unused: Some(self.unused),
            stale: Some(self.stale),
            oldest_seconds: Some(self.oldest.as_secs()),
            ..Evidence::default()
        }
    }
}

impl Words for Doubling {
    fn summary(&self, &Wording { size, place, is_growing, .. }: &Wording) -> String {
        let tense = if is_growing { "doubling" } else { "after doubling" };
        format!("{}{place}, {tense} every {}", counted(size, "connection"), text::duration(self.period))
    }

    fn evidence(&self, _: u32) -> Evidence {
        Evidence { doubling_seconds: Some(rounded(self.period.as_secs_f32())), ..Evidence::default() }
    }
}

impl Words for Unread {
    fn summary(&self, &Wording { size, place, .. }: &Wording) -> String {
        format!(
            "{}{place} hold {} that was never read",
            counted(size, "stale connection"),
            text::bytes(self.bytes)
        )
    }

    fn evidence(&self, _: u32) -> Evidence {
        Evidence { unread_bytes: Some(self.bytes), ..Evidence::default() }
    }
}
