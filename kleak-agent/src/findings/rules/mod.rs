//! One rule per file. To add a kind, write its `RULE` in a new file and add one line to the list below.

use serde::{Deserialize, Serialize};

use super::{
    Class,
    subject::Subject,
    verdict::{Basis, Verdict},
};
use crate::snapshot::Direction;

/// One kind of finding: how it is found, and what to tell whoever reads it.
pub struct Rule {
    pub test: Test,
    pub family: Family,
    pub class: Class,
    /// The class where the process is the server, and may be the victim.
    pub inbound_class: Class,
    pub meaning: &'static str,
    pub causes: &'static [&'static str],
    pub next_step: &'static str,
}

/// How a rule is applied.
pub enum Test {
    /// To every group at every census, with the basis of its finding there if one is open.
    Group(fn(&Subject, Option<&Basis>) -> Option<Verdict>),
    /// To a whole process, by a stage of its own.
    Process,
}

/// Growth gives a group one finding; this says which kinds compete for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// Outranks the kinds named after a state, and replaces them.
    Doubling,
    /// Named after the state of the sockets. The first to open stays.
    State,
    /// Stands beside any other.
    Alone,
}

macro_rules! kinds {
    ($($kind:ident: $module:ident,)*) => {
        /// The pattern that a finding is about.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum FindingKind {
            $($kind,)*
        }

        $(pub mod $module;)*

        impl FindingKind {
            pub const ALL: &[Self] = &[$(Self::$kind,)*];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$kind => stringify!($module),)*
                }
            }

            pub(super) fn rule(self) -> &'static Rule {
                match self {
                    $(Self::$kind => &$module::RULE,)*
                }
            }
        }
    };
}

kinds! {
    Doubling: doubling,
    Abandoned: abandoned,
    CloseWait: close_wait,
    DeadFd: dead_fd,
    HalfClosed: half_closed,
    WriteAfterFin: write_after_fin,
    ResetStorm: reset_storm,
    Stalled: stalled,
    Unread: unread,
    AcceptQueue: accept_queue,
    Unanswered: unanswered,
    Churn: churn,
    Goroutines: goroutines,
}

impl FindingKind {
    /// The class of a finding in that direction, or about a whole process.
    pub fn class(self, direction: Option<Direction>) -> Class {
        if direction == Some(Direction::Inbound) { self.rule().inbound_class } else { self.rule().class }
    }

    /// What is happening, in a sentence.
    pub fn meaning(self) -> &'static str {
        self.rule().meaning
    }

    /// What usually brings it about, the likeliest first.
    pub fn causes(self) -> &'static [&'static str] {
        self.rule().causes
    }

    pub fn next_step(self) -> &'static str {
        self.rule().next_step
    }
}
