//! The summaries and the public evidence of the symptoms.

use super::evidence::{AcceptBacklog, Churn, ResetStorm, Stalled, Unanswered, WriteAfterFin};
use crate::{
    kinds::words::{Wording, Words, rounded},
    report::evidence::Evidence,
    text::{self, counted, rate},
};

impl Words for WriteAfterFin {
    fn summary(&self, &Wording { place, .. }: &Wording) -> String {
        format!(
            "broken pipes{place} at {}: it keeps writing after the peer has closed",
            rate(self.per_second)
        )
    }

    fn evidence(&self, _: u32) -> Evidence {
        Evidence {
            per_second: Some(rounded(self.per_second)),
            broken_pipes: Some(self.broken_pipes),
            ..Evidence::default()
        }
    }
}

impl Words for ResetStorm {
    fn summary(&self, &Wording { place, .. }: &Wording) -> String {
        let causes =
            ["connects are refused", "the peer resets connections in use", "it closes with data unread"];
        let cause = self.by_cause.iter().zip(causes).max().map_or("", |(_, cause)| cause);
        format!("resets{place} at {}: mostly, {cause}", rate(self.per_second))
    }

    fn evidence(&self, _: u32) -> Evidence {
        let [refused, received, sent_with_unread_data] = self.by_cause.map(Some);
        Evidence {
            per_second: Some(rounded(self.per_second)),
            refused,
            received,
            sent_with_unread_data,
            ..Evidence::default()
        }
    }
}

impl Words for Churn {
    fn summary(&self, &Wording { place, .. }: &Wording) -> String {
        let risk = "; this side closes first, so ports run out near 470/s to one address";
        format!(
            "new connections{place} at {}{}",
            rate(self.per_second),
            if self.closes_first { risk } else { "" }
        )
    }

    fn evidence(&self, _: u32) -> Evidence {
        Evidence {
            per_second: Some(rounded(self.per_second)),
            closes_first: Some(self.closes_first),
            ..Evidence::default()
        }
    }
}

impl Words for Stalled {
    fn summary(&self, &Wording { size, place, .. }: &Wording) -> String {
        let connections = counted(size, "connection");
        let what = if self.unacknowledged_bytes.is_some() { "with data unacknowledged" } else { "silent" };
        format!("{connections}{place} {what} for {}: the peer seems gone", text::duration(self.wait))
    }

    fn evidence(&self, _: u32) -> Evidence {
        Evidence {
            stalled_seconds: Some(self.wait.as_secs()),
            unacknowledged_bytes: Some(self.unacknowledged_bytes.unwrap_or(0)),
            ..Evidence::default()
        }
    }
}

impl Words for AcceptBacklog {
    fn summary(&self, &Wording { size, place, .. }: &Wording) -> String {
        let connections = counted(size, "connection");
        match self.stuck_for {
            Some(wait) => format!(
                "{connections}{place} not yet accepted, the first for {}: it has stopped accepting",
                text::duration(wait)
            ),
            None => format!("the accept queue{place} stays full: {connections} not yet accepted"),
        }
    }

    fn evidence(&self, _: u32) -> Evidence {
        Evidence {
            queued: Some(self.queued),
            backlog: Some(self.backlog),
            longest_wait_seconds: self.stuck_for.map(|wait| wait.as_secs()),
            ..Evidence::default()
        }
    }
}

impl Words for Unanswered {
    fn summary(&self, &Wording { size, place, .. }: &Wording) -> String {
        format!("{}{place} waiting for an answer", counted(size, "connect"))
    }

    fn evidence(&self, _: u32) -> Evidence {
        Evidence::default()
    }
}
