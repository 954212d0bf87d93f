//! The words and the JSON for where leaked sockets come from.

use serde_json::{Map, Value, json};

use crate::{
    findings::origins::{Profile, Provenance, Role, Unknown},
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

/// The keys that it adds to the evidence.
pub fn evidence(provenance: &Provenance) -> Map<String, Value> {
    let mut evidence = Map::new();
    evidence.insert("leaked".into(), profile(&provenance.leaked));
    evidence.extend(provenance.closed.as_ref().map(|closed| ("closed".into(), profile(closed))));
    evidence.insert("traced".into(), provenance.traced.into());
    match &provenance.origins {
        Ok(origins) => evidence.insert("origins".into(), json!(origins)),
        Err(unknown) => evidence.insert("origin_unknown".into(), why(unknown).into()),
    };
    evidence
}

fn profile(Profile { sockets, sent, received, threads }: &Profile) -> Value {
    let threads: Vec<_> =
        threads.iter().map(|(thread, sockets)| json!({"thread": thread, "sockets": sockets})).collect();
    json!({"sockets": sockets, "sent_bytes": sent, "received_bytes": received, "threads": threads})
}

fn why(unknown: &Unknown) -> String {
    match unknown {
        Unknown::NotAsked => "kleak runs without --stacks, which names the line in Go and Python".into(),
        Unknown::Unsupported(obstacle) => format!("kleak cannot read the stacks of this process: {}", obstacle.detail),
        Unknown::TooFew => "too few of these sockets were opened or used since kleak began to follow the process, within its bounds".into(),
        Unknown::NoCaller => {
            "for most of them, none of the program's own code was found to have used them last, or to be alone in opening them".into()
        }
        Unknown::Spread => "they were last used in many places, and none stands out".into(),
    }
}
