//! What the rule of any kind has seen, as one type.

use serde::{Deserialize, Serialize};

use super::{
    connections::evidence::{Doubling, Filling, Pile, PileMembers, Released, Unread},
    descriptors::evidence::DescriptorPile,
    drained::evidence::Drained,
    full_server::evidence::TurnedAway,
    goroutines::evidence::LeakingGroups,
    limits::evidence::{FullProcess, FullRange},
    symptoms::evidence::{AcceptBacklog, Churn, ResetStorm, Stalled, Unanswered, WriteAfterFin},
    threads::evidence::IdleThreads,
    words::Words,
};
use crate::growth::Episode;

macro_rules! seen {
    ($($name:ident),* $(,)?) => {
        #[derive(Clone, Debug, Serialize, Deserialize)]
        pub enum Seen {
            $($name($name),)*
        }

        impl Seen {
            pub fn words(&self) -> &dyn Words {
                match self {
                    $(Self::$name(seen) => seen,)*
                }
            }
        }

        $(impl From<$name> for Seen {
            fn from(evidence: $name) -> Self {
                Self::$name(evidence)
            }
        })*
    };
}

seen! {
    Pile, Released, Filling, Doubling, Unread,
    DescriptorPile,
    LeakingGroups,
    IdleThreads,
    WriteAfterFin, ResetStorm, Churn, Stalled, AcceptBacklog, Unanswered,
    FullProcess, FullRange,
    Drained,
    TurnedAway,
}

impl Seen {
    /// The episode of a pile of sockets, whether they are held or have just been released.
    pub fn pile(&self) -> Option<&Episode<PileMembers>> {
        match self {
            Self::Pile(pile) => pile.episode.as_ref(),
            Self::Released(Released(episode)) => Some(episode),
            _ => None,
        }
    }
}
