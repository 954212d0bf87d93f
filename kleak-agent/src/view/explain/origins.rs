//! Where leaked sockets come from, as the evidence has it.

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{
    findings::origins::Role,
    report,
    symbols::Frame,
    text,
    view::document::{Block, Section, StackLine, captioned},
};

const MAX_STACKS: usize = 3;

/// Each origin with its stack, the blamed frame marked.
pub fn stacks(evidence: &Map<String, Value>) -> Vec<Section> {
    let stack = |origin: &Value| {
        let (blamed, frames) =
            (Frame::deserialize(origin).ok()?, Vec::<Frame>::deserialize(&origin["stack"]).ok()?);
        let (sockets, traced) = (origin["sockets"].as_u64()?, evidence.get("traced")?.as_u64()?);
        let caption =
            report::origins::sentence(sockets, traced, Role::deserialize(&origin["role"]).ok()?, &blamed);
        let line = |frame: Frame| {
            StackLine::frame(format!("{}  {}", frame.function, frame.position()), frame == blamed)
        };
        Some(captioned(caption, Some(Block::Stack(frames.into_iter().map(line).collect()))))
    };
    evidence
        .get("origins")
        .and_then(Value::as_array)
        .into_iter()
        .flatten()
        .take(MAX_STACKS)
        .filter_map(stack)
        .collect()
}

/// What the leaked sockets were like, beside those that were closed, and what to do without an origin.
pub fn clues(evidence: &Map<String, Value>, process: &str) -> Section {
    let mut blocks = Vec::new();
    for (label, key) in [("Leaked", "leaked"), ("Closed", "closed")] {
        blocks.extend(evidence.get(key).map(|it| Block::Field(label, profile(it))));
    }
    if let Some(why) = evidence.get("origin_unknown").and_then(Value::as_str) {
        blocks.push(Block::Field(
            "Origin",
            format!("unknown: {}", advice_without_stacks(process).unwrap_or(why)),
        ));
    }
    blocks
}

fn profile(profile: &Value) -> String {
    let number = |key: &str| profile[key].as_u64().unwrap_or(0);
    let threads = profile["threads"].as_array().into_iter().flatten();
    let threads: Vec<_> = threads
        .map(|it| format!("{} ({})", it["thread"].as_str().unwrap_or_default(), it["sockets"]))
        .collect();
    let opened =
        if threads.is_empty() { String::new() } else { format!("; opened by thread {}", threads.join(", ")) };
    let (sent, received) = (text::counted(number("sent_bytes"), "byte"), number("received_bytes"));
    format!(
        "{}, each of which typically sent {sent} and received {received}{opened}",
        text::counted(number("sockets"), "connection")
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
