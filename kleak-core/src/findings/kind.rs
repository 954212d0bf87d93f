//! The kinds of finding, and whether each accuses its process.

use serde::{Deserialize, Serialize};

use crate::observation::{Direction, SocketState};

/// Whether a finding accuses its process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    Leak,
    Symptom,
}

impl Class {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Leak => "leak",
            Self::Symptom => "symptom",
        }
    }
}

macro_rules! kinds {
    ($($kind:ident = $name:literal: $class:ident,)*) => {
        /// The pattern that a finding is about.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum FindingKind {
            $(#[serde(rename = $name)] $kind,)*
        }

        impl FindingKind {
            pub const ALL: &[Self] = &[$(Self::$kind,)*];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$kind => $name,)*
                }
            }

            /// The usual class of a finding in that direction, or about a whole process.
            pub fn class(self, direction: Option<Direction>) -> Class {
                match self {
                    // While its clients hold their ends, a server may be the victim.
                    Self::Doubling | Self::Abandoned if direction == Some(Direction::Inbound) => Class::Symptom,
                    $(Self::$kind => Class::$class,)*
                }
            }
        }
    };
}

kinds! {
    Doubling = "doubling": Leak,
    Abandoned = "abandoned": Leak,
    CloseWait = "close_wait": Leak,
    DeadFd = "dead_fd": Leak,
    HalfClosed = "half_closed": Leak,
    WriteAfterFin = "write_after_fin": Symptom,
    ResetStorm = "reset_storm": Symptom,
    Stalled = "stalled": Symptom,
    Unread = "unread": Leak,
    AcceptQueue = "accept_queue": Symptom,
    Unanswered = "unanswered": Symptom,
    Churn = "churn": Symptom,
    Goroutines = "goroutines": Leak,
    Descriptors = "descriptors": Leak,
    Exhausted = "exhausted": Symptom,
    Threads = "threads": Leak,
    Drained = "drained": Leak,
}

impl FindingKind {
    /// What a pile of sockets in this state is called.
    pub fn of_pile(state: SocketState) -> Self {
        match state {
            SocketState::Established | SocketState::SynSent => Self::Abandoned,
            SocketState::CloseWait => Self::CloseWait,
            SocketState::FinWait => Self::HalfClosed,
            SocketState::Dead => Self::DeadFd,
        }
    }
}

/// Why a finding has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ClearReason {
    Recovered,
    ProcessExited,
    /// Another finding took its place, such as a `doubling`.
    Replaced,
    /// Its process could no longer be read, so nobody knows what became of it.
    Unobserved,
    /// Descriptors that were reported only for heading to the limit have stopped short of it.
    LevelledOff,
}
