//! Gathers a finding's evidence from what its rule proposed.

use super::evidence::{Evidence, PeerEvidence};
use crate::{
    findings::candidate::{Candidate, Pace},
    kinds::{
        connections::summary::{Peer, Sockets},
        descriptors,
        words::rounded,
    },
    observation::Direction,
    origins,
};

pub fn evidence(candidate: &Candidate) -> Evidence {
    let is_inbound = candidate.about.direction() == Some(Direction::Inbound);
    let companions = &candidate.companions;
    let common = Evidence {
        growth_per_hour: match candidate.pace {
            Some(Pace::PerSecond(per_second)) => Some(rounded(per_second * 3600.0)),
            _ => None,
        },
        along_with: (!companions.is_empty())
            .then(|| companions.iter().map(descriptors::words::companion).collect()),
        ..candidate.sockets.as_ref().map(|sockets| of_sockets(sockets, is_inbound)).unwrap_or_default()
    };
    let origins = candidate.provenance.as_deref().map(origins::words::evidence).unwrap_or_default();
    candidate.evidence.words().evidence(candidate.size).or(common).or(origins)
}

fn of_sockets(sockets: &Sockets, is_inbound: bool) -> Evidence {
    let counts = Evidence {
        sockets: Some(sockets.states.total()),
        states: Some(sockets.states.to_map()),
        ..Evidence::default()
    };
    let (count, top) =
        (Some(sockets.peer_count), Some(sockets.peers.iter().map(|it| peer(it, is_inbound)).collect()));
    if is_inbound {
        Evidence { clients: count, top_clients: top, ..counts }
    } else {
        Evidence { destinations: count, top_destinations: top, ..counts }
    }
}

fn peer(peer: &Peer, is_client: bool) -> PeerEvidence {
    PeerEvidence {
        address: if is_client { peer.address.ip.to_string() } else { peer.address.to_string() },
        sockets: peer.sockets,
        unused: None,
        holder: peer.holder.as_deref().cloned(),
    }
}
