//! What a rule says when it finds its pattern.

use std::{cmp::Reverse, hash::Hash, time::Duration};

use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{pile::Pile, rules::doubling::Doubling, subject::Subject};
use crate::{
    history::{MAX_PIDS, StateCounts, nearest},
    snapshot::{Process, Socket},
};

const MAX_SAMPLES: usize = 5;
/// How many client addresses or destinations the evidence lists.
const MAX_PEERS: usize = 5;

/// One rule's account of one subject at one census.
#[derive(Clone, Debug, Default)]
pub struct Verdict {
    pub summary: String,
    pub evidence: Map<String, Value>,
    /// The processes to blame, each with its number of the sockets concerned, most first.
    pub holders: Vec<(u32, u32)>,
    pub samples: Vec<Socket>,
    /// How many sockets, or events in a minute, are behind it.
    pub size: u32,
    pub pace: Option<Pace>,
    /// Handed back to the rule at the next census.
    pub basis: Basis,
}

/// What an open finding rests on.
#[derive(Clone, Debug, Default)]
pub enum Basis {
    /// Nothing that the rule cannot see again.
    #[default]
    Present,
    Pile(Pile),
    Doubling(Doubling),
    /// The history of something other than a group of sockets.
    Plotted(Vec<super::Point>),
}

/// How fast the sockets behind a verdict grow.
#[derive(Clone, Copy, Debug)]
pub enum Pace {
    PerSecond(f32),
    DoublingEvery(Duration),
}

impl Verdict {
    /// `evidence` is a JSON object.
    pub fn new(summary: String, evidence: Value) -> Self {
        let Value::Object(evidence) = evidence else { unreachable!("evidence is written as an object") };
        Self { summary, evidence, ..Self::default() }
    }

    /// Blames processes, whatever they hold.
    pub fn held_by(mut self, pids: impl IntoIterator<Item = u32>) -> Self {
        self.holders = pids.into_iter().take(MAX_PIDS).map(|pid| (pid, 0)).collect();
        self
    }

    /// Makes it about events at this rate.
    pub fn at_rate(mut self, per_second: f32) -> Self {
        self.note("per_second", rounded(per_second));
        self.size = nearest(per_second * 60.0);
        self
    }

    /// Blames the holders of `sockets`, takes samples of them, and says whom they lead to.
    pub fn about<'a>(mut self, subject: &Subject, sockets: impl Iterator<Item = &'a Socket> + Clone) -> Self {
        let (_, holders) = most_common(sockets.clone().map(|socket| socket.pid), MAX_PIDS);
        let size = sockets.clone().count();
        self.size = u32::try_from(size).unwrap_or(u32::MAX);
        self.holders = holders;
        self.samples = sockets.clone().step_by(size.div_ceil(MAX_SAMPLES).max(1)).copied().collect();
        if subject.is_inbound() {
            self.list_peers("clients", sockets.map(|socket| socket.peer.ip));
        } else if subject.is_spread() {
            self.list_peers("destinations", sockets.map(|socket| socket.peer));
        }
        self
    }

    /// Adds how many sockets there are, by state.
    pub fn with_states(mut self, states: StateCounts) -> Self {
        self.note("sockets", states.total());
        self.note("states", states.to_map());
        self
    }

    pub fn note(&mut self, name: &str, value: impl Serialize) {
        self.evidence.insert(name.to_owned(), json!(value));
    }

    fn list_peers<T: Copy + Hash + Ord + Serialize>(&mut self, name: &str, peers: impl Iterator<Item = T>) {
        let (distinct, top) = most_common(peers, MAX_PEERS);
        let top: Vec<_> =
            top.iter().map(|(peer, count)| json!({"address": peer, "sockets": count})).collect();
        self.note(name, distinct);
        self.note(&format!("top_{name}"), top);
    }

    /// How long until `process`, which holds `held` of the sockets, has no descriptor left.
    pub fn exhaustion(&self, process: &Process, held: u32) -> Option<Duration> {
        let headroom = process.descriptor_limit.saturating_sub(process.descriptors.into()) as f32;
        let seconds = match self.pace? {
            Pace::PerSecond(rate) => headroom / (rate * held as f32 / self.size as f32),
            Pace::DoublingEvery(period) => period.as_secs_f32() * (1.0 + headroom / held as f32).log2(),
        };
        Duration::try_from_secs_f32(seconds).ok()
    }
}

/// How many distinct items there are, and the `limit` most common ones with their counts.
fn most_common<T: Copy + Hash + Ord>(items: impl Iterator<Item = T>, limit: usize) -> (usize, Vec<(T, u32)>) {
    let mut counts: FxHashMap<T, u32> = FxHashMap::default();
    // Equal items mostly come in a row, and then cost one look-up.
    let mut items = items.peekable();
    while let Some(item) = items.next() {
        let count = counts.entry(item).or_default();
        *count += 1;
        while items.next_if_eq(&item).is_some() {
            *count += 1;
        }
    }
    let distinct = counts.len();
    let mut top: Vec<_> = counts.into_iter().collect();
    let order = |(item, count): &(T, u32)| (Reverse(*count), *item);
    if distinct > limit {
        top.select_nth_unstable_by_key(limit, order);
        top.truncate(limit);
        top.shrink_to_fit();
    }
    top.sort_unstable_by_key(order);
    (distinct, top)
}

/// A measured value, to three decimals.
pub fn rounded(value: f32) -> f64 {
    (f64::from(value) * 1000.0).round() / 1000.0
}

/// A rate in the unit that suits it, such as `8/s`, `3.5/min` or `1/h`.
pub fn rate(per_second: f32) -> String {
    let units = [(1.0, "s"), (60.0, "min"), (3_600.0, "h"), (86_400.0, "day")];
    let (seconds, unit) =
        units.into_iter().find(|(seconds, _)| per_second * seconds >= 0.95).unwrap_or(units[3]);
    let value = per_second * seconds;
    let value = if value < 10.0 { (value * 10.0).round() / 10.0 } else { value.round() };
    format!("{value}/{unit}")
}
