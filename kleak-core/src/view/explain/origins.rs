//! Where the members of a leak come from, as the evidence has it.

use crate::{
    code::Frame,
    origins,
    origins::provenance::Origin,
    report::{Evidence, evidence::ProfileEvidence},
    text,
    view::document::{Block, Section, StackLine, captioned},
};

const MAX_STACKS: usize = 3;

/// Each origin with its stack, the blamed frame marked.
pub fn stacks(evidence: &Evidence) -> Vec<Section> {
    let traced = evidence.traced.unwrap_or_default();
    let stack = |origin: &Origin| {
        let caption = origins::words::sentence(traced, origin);
        let line = |frame: &Frame| {
            StackLine::frame(format!("{}  {}", frame.function, frame.position()), *frame == origin.frame)
        };
        captioned(caption, Some(Block::Stack(origin.stack.iter().map(line).collect())))
    };
    evidence.origins.iter().flatten().take(MAX_STACKS).map(stack).collect()
}

/// What the leaked sockets were like, beside those that were closed, and what to do without an origin.
pub fn clues(evidence: &Evidence) -> Section {
    let mut blocks = Vec::new();
    for (label, sockets) in [("Leaked", &evidence.leaked), ("Closed", &evidence.closed)] {
        blocks.extend(sockets.as_ref().map(|it| Block::Field(label, profile(it))));
    }
    if let Some(why) = &evidence.origin_unknown {
        blocks.push(Block::Field("Origin", format!("unknown: {why}")));
    }
    blocks
}

fn profile(ProfileEvidence { sockets, sent_bytes, received_bytes, threads }: &ProfileEvidence) -> String {
    let threads: Vec<_> = threads.iter().map(|it| format!("{} ({})", it.thread, it.sockets)).collect();
    let opened =
        if threads.is_empty() { String::new() } else { format!("; opened by thread {}", threads.join(", ")) };
    format!(
        "{}, each of which typically sent {} and received {received_bytes}{opened}",
        text::counted(*sockets, "connection"),
        text::counted(*sent_bytes, "byte")
    )
}
