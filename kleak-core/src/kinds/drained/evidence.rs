//! What a finding about a drained pool rests on, and its words.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    kinds::words::{Wording, Words},
    report::evidence::Evidence,
    text::{self, counted},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Drained {
    pub pid: u32,
    /// All the connections of the pool.
    pub size: u32,
    /// The inode of each one that is lost, and for how long it has been silent. The first was lost first.
    pub lost: Vec<(u32, Duration)>,
    /// Whether they were lost one by one, as a leak loses them.
    pub is_leak: bool,
    /// How many requests wait, and the longest wait. Both are zero while the pool has connections left.
    pub waiting: u32,
    pub longest_wait: Duration,
    /// Since the pool was last used.
    pub silence: Duration,
}

impl Words for Drained {
    fn summary(&self, &Wording { size: lost, place, .. }: &Wording) -> String {
        let pool = format!("the pool of {}{place}", counted(self.size, "connection"));
        if lost < self.size {
            return format!("{pool} is draining: {lost} were borrowed one by one and never returned");
        }
        let cause = if self.is_leak {
            "all were borrowed one by one and never returned"
        } else {
            "none is in use or returned"
        };
        let waiting = if self.waiting == 0 {
            String::new()
        } else {
            format!(", with {} waiting", counted(self.waiting, "request"))
        };
        format!("{pool} has been empty for {}{waiting}: {cause}", text::duration(self.silence))
    }

    fn evidence(&self, lost: u32) -> Evidence {
        Evidence {
            sockets: Some(self.size),
            unused: Some(lost),
            waiting: Some(self.waiting),
            longest_wait_seconds: Some(self.longest_wait.as_secs()),
            silent_seconds: Some(self.silence.as_secs()),
            lost_seconds_ago: Some(self.lost.iter().map(|(_, silent)| silent.as_secs()).collect()),
            ..Evidence::default()
        }
    }
}
