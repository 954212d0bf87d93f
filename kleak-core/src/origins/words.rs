//! The words and the evidence for where the members of a leak come from.

use super::provenance::{Origin, Profile, Provenance, Role, Unknown};
use crate::report::evidence::{Evidence, OpenerEvidence, ProfileEvidence};

/// As in `214 of 218 were last used at shop/audit.go:41 auditStock`, if the origin is known.
pub fn headline(provenance: &Provenance) -> Option<String> {
    let origin = provenance.origins.as_ref().ok()?.first()?;
    Some(sentence(provenance.traced, origin))
}

/// Says how many of the `traced` members come from `origin`.
pub fn sentence(traced: u32, origin: &Origin) -> String {
    format!("{} of {traced} were {}", origin.sockets, place(origin))
}

/// As in `last used at shop/cart.go:31 shop.add`.
pub fn place(Origin { frame, role, streams, .. }: &Origin) -> String {
    let verb = match role {
        Role::LastUsed => "last used",
        Role::Opened => "opened",
        Role::Started => "started",
    };
    let place = match frame.line {
        // Compiled JavaScript has no line, and may have taken in the code of the functions that it calls.
        0 => format!("in {}, or in a function that it calls", frame.brief()),
        _ => format!("at {}", frame.brief()),
    };
    let purpose = streams.as_ref().map(|streams| format!(", for {streams}")).unwrap_or_default();
    format!("{verb} {place}{purpose}")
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
        Unknown::NotAsked => "kleak runs without --stacks, which names the line in Go, Python, Java and Node".into(),
        Unknown::Unsupported(obstacle) => format!("kleak cannot read the stacks of this process: {}", obstacle.detail),
        Unknown::TooFew => "too few of them were made or used since kleak began to follow the process, within its bounds".into(),
        Unknown::NoCaller => {
            "for most of them, none of the program's own code was found to have used them last, or to be alone in making them".into()
        }
        Unknown::Library(name) => format!("most lead to {name}, with none of the program's own code on the stack"),
        Unknown::Spread => "they lead to many places in the code, and none stands out".into(),
    }
}
