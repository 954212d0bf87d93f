//! What a finding about a full server rests on, and its words.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    kinds::{
        limits::evidence::Resource,
        words::{Wording, Words},
    },
    observation::Owner,
    report::evidence::Evidence,
    text::counted,
};

/// A client that a full server turns away.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TurnedAway {
    /// The connections that it holds there.
    pub held: u32,
    /// How many of its new ones have ended at once, or were refused.
    pub turned_away: u64,
}

/// A client on this node that holds connections to a full server.
#[derive(Clone, Debug)]
pub struct Occupant {
    pub owner: Arc<Owner>,
    pub sockets: u32,
    pub unused: u32,
}

impl Words for TurnedAway {
    fn summary(&self, &Wording { place, .. }: &Wording) -> String {
        let turned_away = counted(self.turned_away, "new connection");
        format!(
            "{turned_away}{place} turned away: that server is full, and this process holds {} of its connections",
            self.held
        )
    }

    fn evidence(&self, _: u32) -> Evidence {
        Evidence {
            resource: Some(Resource::Server),
            used: Some(self.held),
            turned_away: Some(self.turned_away),
            ..Evidence::default()
        }
    }
}

/// The reason in the note on the server itself.
pub fn occupied_by(occupants: &[Occupant]) -> String {
    let each = occupants
        .iter()
        .map(|Occupant { owner, sockets, unused }| format!("{owner} holds {sockets} ({unused} unused)"));
    format!(
        "it is full, and turns new connections away. Of its clients on this node, {}",
        each.collect::<Vec<_>>().join(", ")
    )
}
