//! The words and the evidence for where leaked sockets come from.

use super::attribution::{Profile, Provenance, Role, Unknown};
use crate::{
    report::evidence::{Evidence, OpenerEvidence, ProfileEvidence},
    symbols::Frame,
};

/// As in `214 of 218 were last used at shop/audit.go:41 auditStock`, if the origin is known.
pub fn headline(provenance: &Provenance) -> Option<String> {
    let origin = provenance.origins.as_ref().ok()?.first()?;
    Some(sentence(origin.sockets.into(), provenance.traced.into(), origin.role, &origin.frame))
}

/// Says that `frame` is the origin of `sockets` among the `traced` ones.
pub fn sentence(sockets: u64, traced: u64, role: Role, frame: &Frame) -> String {
    let verb = if role == Role::LastUsed { "last used" } else { "opened" };
    format!("{sockets} of {traced} were {verb} at {}", frame.brief())
}

/// The fields that it adds to the evidence.
pub fn evidence(provenance: &Provenance) -> Evidence {
    Evidence {
        leaked: Some(profile(&provenance.leaked)),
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
        Unknown::TooFew => "too few of these sockets were opened or used since kleak began to follow the process, within its bounds".into(),
        Unknown::NoCaller => {
            "for most of them, none of the program's own code was found to have used them last, or to be alone in opening them".into()
        }
        Unknown::Library(name) => format!("most were last used by {name}, with none of the program's own code on the stack"),
        Unknown::Spread => "they were last used in many places, and none stands out".into(),
    }
}
