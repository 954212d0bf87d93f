//! Where leaked sockets come from, as the evidence has it.

use ratatui::text::Span;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Section, finding::field};
use crate::{
    symbols::Frame,
    text,
    view::{prose, style},
};

const MAX_STACKS: usize = 3;

/// Each origin with its stack, the blamed frame marked.
pub fn stacks(evidence: &Map<String, Value>, width: usize) -> Vec<Section> {
    let stack = |origin: &Value| {
        let (blamed, frames) =
            (Frame::deserialize(origin).ok()?, Vec::<Frame>::deserialize(&origin["stack"]).ok()?);
        let verb = if origin["role"] == "opened" { "opened" } else { "last used" };
        let caption =
            format!("{} of {} were {verb} at {}", origin["sockets"], evidence.get("traced")?, blamed.brief());
        let mut lines = prose::paragraph(&caption, style::STRONG, width);
        for frame in frames {
            let (label, ink) = if frame == blamed { ("> ", style::STRONG) } else { ("  ", style::PLAIN) };
            lines.extend(prose::labelled(
                Span::raw(label),
                &format!("{}  {}", frame.function, frame.position()),
                ink,
                width,
            ));
        }
        Some(lines)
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
pub fn clues(evidence: &Map<String, Value>, process: &str, width: usize) -> Section {
    let mut lines = Vec::new();
    for (label, key) in [("Leaked", "leaked"), ("Closed", "closed")] {
        lines.extend(evidence.get(key).map(|it| field(label, &profile(it), width)).unwrap_or_default());
    }
    if let Some(why) = evidence.get("origin_unknown").and_then(Value::as_str) {
        let text = way_on(process).map_or_else(|| format!("unknown: {why}"), |way| format!("unknown: {way}"));
        lines.extend(field("Origin", &text, width));
    }
    lines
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
fn way_on(process: &str) -> Option<&'static str> {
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
