//! A pair of pods, and all that kleak must say about them.

use std::{
    net::{IpAddr, Ipv4Addr},
    ops::Range,
};

use serde_json::Value;
use xtask::lab::Pair;

/// The window, in seconds.
pub const W: f64 = 8.0;
pub const SERVER: &str = "127.0.0.1:8080";
pub const SERVER_V6: &str = "[::1]:8080";

/// The loopback address `number` places after 127.0.1.0, for a row that needs many hosts.
pub fn loopback(number: u32) -> IpAddr {
    Ipv4Addr::from_bits(0x7f00_0100 + number).into()
}

/// One test: what a client pod and a server pod do, and the findings about them. Any other finding fails it.
pub struct Row {
    pub pair: Pair,
    pub expected: Vec<Expected>,
    /// Metrics that show the pattern took place, so that silence means something.
    pub shown: Vec<Shown>,
    /// When the client's pod is deleted, in seconds.
    pub deleted: Option<f64>,
}

/// One finding. Times are in windows.
pub struct Expected {
    pub pod: &'static str,
    pub kind: &'static str,
    pub class: &'static str,
    pub destination: &'static str,
    pub opens: Range<f64>,
    /// When the finding clears, and for what reason. With `None` it must stay open to the end.
    pub clears: Option<(Range<f64>, &'static str)>,
    /// A check of the finding's JSON, as it was last seen open.
    pub holds: fn(&Value) -> bool,
}

/// A metric of the client that reaches a value at some time.
pub struct Shown {
    pub metric: &'static str,
    pub label: Option<(&'static str, &'static str)>,
    pub at_least: u64,
}

impl Row {
    pub fn new(pair: Pair) -> Self {
        Self { pair, expected: Vec::new(), shown: Vec::new(), deleted: None }
    }

    /// A row whose metrics must show that nearly every call was made, since it has no finding to prove that.
    pub fn healthy(pair: Pair) -> Self {
        let at_least = pair.calls.len() as u64 * 98 / 100;
        let opened = Shown { metric: "kleak_connections_opened_total", label: None, at_least };
        Self { shown: vec![opened], ..Self::new(pair) }
    }

    pub fn expect(mut self, finding: Expected) -> Self {
        self.expected.push(finding);
        self
    }

    pub fn showing(
        mut self,
        metric: &'static str,
        label: (&'static str, &'static str),
        at_least: u64,
    ) -> Self {
        self.shown.push(Shown { metric, label: Some(label), at_least });
        self
    }
}

/// A leak of the client, which opens within two and a half windows.
pub fn leak(kind: &'static str, destination: &'static str) -> Expected {
    Expected {
        pod: "client",
        kind,
        class: "leak",
        destination,
        opens: 0.0..2.5,
        clears: None,
        holds: |_| true,
    }
}

/// A symptom of the client, which opens after half a window and within two.
pub fn symptom(kind: &'static str, destination: &'static str) -> Expected {
    Expected { class: "symptom", opens: 0.45..2.0, ..leak(kind, destination) }
}

impl Expected {
    pub fn of_server(self) -> Self {
        Self { pod: "server", ..self }
    }

    pub fn opening(self, opens: Range<f64>) -> Self {
        Self { opens, ..self }
    }

    /// It must stay open until `end` and clear within a window of that.
    pub fn until(self, end: f64) -> Self {
        Self { clears: Some((end..end + 1.0, "recovered")), ..self }
    }

    pub fn with(self, holds: fn(&Value) -> bool) -> Self {
        Self { holds, ..self }
    }
}

/// Whether a JSON number is within a quarter of `expected`.
pub fn is_near(value: &Value, expected: f64) -> bool {
    value.as_f64().is_some_and(|value| (value / expected - 1.0).abs() <= 0.25)
}
