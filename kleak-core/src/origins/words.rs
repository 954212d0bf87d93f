//! The words and the evidence for where the members of a leak come from.

use super::provenance::{Profile, Provenance, Role, Unknown};
use crate::{
    code::Frame,
    report::evidence::{Evidence, OpenerEvidence, ProfileEvidence},
};

/// As in `214 of 218 were last used at shop/audit.go:41 auditStock`, if the origin is known.
pub fn headline(provenance: &Provenance) -> Option<String> {
    let origin = provenance.origins.as_ref().ok()?.first()?;
    Some(sentence(origin.sockets.into(), provenance.traced.into(), origin.role, &origin.frame))
}

/// Says that `frame` is the origin of `sockets` among the `traced` ones.
pub fn sentence(sockets: u64, traced: u64, role: Role, frame: &Frame) -> String {
    let verb = match role {
        Role::LastUsed => "last used",
        Role::Opened => "opened",
        Role::Started => "started",
    };
    format!("{sockets} of {traced} were {verb} at {}", frame.brief())
}

/// The fields that it adds to the evidence.
pub fn evidence(provenance: &Provenance) -> Evidence {
    Evidence {
        leaked: Some(profile(&provenance.leaked)).filter(|it| it.sockets > 0),
        closed: provenance.closed.as_ref().map(profile),
        traced: Some(provenance.traced),
        origins: provenance.origins.as_ref().ok().cloned(),
        origin_unknown: provenance.origins.as_ref().err().map(why),
        ..Evidence::default()
    }
}

fn profile(Profile { sockets, sent, received, threads }: &Profile) -> ProfileEvidence {
    let threads = threads
        .iter()
        .map(|(thread, sockets)| OpenerEvidence { thread: thread.to_string(), sockets: *sockets });
    ProfileEvidence {
        sockets: *sockets,
        sent_bytes: *sent,
        received_bytes: *received,
        threads: threads.collect(),
    }
}

fn why(unknown: &Unknown) -> String {
    match unknown {
        Unknown::NotAsked => "kleak runs without --stacks, which names the line in Go, Python and Java".into(),
        Unknown::Unsupported(obstacle) => format!("kleak cannot read the stacks of this process: {}", obstacle.detail),
        Unknown::TooFew => "too few of them were made or used since kleak began to follow the process, within its bounds".into(),
        Unknown::NoCaller => {
            "for most of them, none of the program's own code was found to have used them last, or to be alone in making them".into()
        }
        Unknown::Library(name) => format!("most lead to {name}, with none of the program's own code on the stack"),
        Unknown::Spread => "they lead to many places in the code, and none stands out".into(),
    }
}
