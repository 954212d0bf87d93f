//! Where leaked sockets come from, as the evidence has it.

use crate::{
    origins::{self, attribution::Origin},
    report::{Evidence, evidence::ProfileEvidence},
    symbols::Frame,
    text,
    view::document::{Block, Section, StackLine, captioned},
};

const MAX_STACKS: usize = 3;

/// Each origin with its stack, the blamed frame marked.
pub fn stacks(evidence: &Evidence) -> Vec<Section> {
    let traced = evidence.traced.unwrap_or_default();
    let stack = |origin: &Origin| {
        let caption =
            origins::words::sentence(origin.sockets.into(), traced.into(), origin.role, &origin.frame);
        let line = |frame: &Frame| {
            StackLine::frame(format!("{}  {}", frame.function, frame.position()), *frame == origin.frame)
        };
        captioned(caption, Some(Block::Stack(origin.stack.iter().map(line).collect())))
    };
    evidence.origins.iter().flatten().take(MAX_STACKS).map(stack).collect()
}

/// What the leaked sockets were like, beside those that were closed, and what to do without an origin.
pub fn clues(evidence: &Evidence, process: &str) -> Section {
    let mut blocks = Vec::new();
    for (label, sockets) in [("Leaked", &evidence.leaked), ("Closed", &evidence.closed)] {
        blocks.extend(sockets.as_ref().map(|it| Block::Field(label, profile(it))));
    }
    if let Some(why) = &evidence.origin_unknown {
        blocks.push(Block::Field(
            "Origin",
            format!("unknown: {}", advice_without_stacks(process).unwrap_or(why)),
        ));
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

/// For the runtimes whose stacks kleak does not read, by the name of their process.
fn advice_without_stacks(process: &str) -> Option<&'static str> {
    match process {
        "node" | "MainThread" => Some(
            "Node has none of the program's code on the stack when it connects. Start one replica with `node -r` and a file \
             that subscribes to the diagnostics channel net.client.socket and keeps `new Error().stack`: the runbook has it",
        ),
        "java" => Some(
            "kleak does not read the JVM's stacks. Look up the opening thread in `jcmd PID Thread.print`, turn on the pool's \
             own detection (leakDetectionThreshold in HikariCP), or record socket writes with JFR: the runbook has the command",
        ),
        _ => None,
    }
}
