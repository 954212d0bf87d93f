//! The metrics that every group of sockets can have, and where each series gets its value.

use std::time::Duration;

use kleak_core::{
    growth::millis,
    observation::{Direction, Event, Events, Group, SocketState},
};
use prometheus::proto::MetricType;

#[derive(Clone, Copy)]
pub enum Source {
    Held(SocketState),
    Stale(SocketState),
    Count(Event),
    AcceptQueue,
    OldestAge,
}

impl Source {
    /// The value of a series that stands for several groups.
    pub fn combine(self, one: u64, other: u64) -> u64 {
        if matches!(self, Self::OldestAge) { one.max(other) } else { one + other }
    }
}

pub struct Metric {
    pub name: &'static str,
    pub help: &'static str,
    /// The label beyond the group's seven, or empty.
    pub label: &'static str,
    /// That label's value for each series.
    pub series: &'static [(&'static str, Source)],
}

impl Metric {
    pub fn kind(&self) -> MetricType {
        if self.name.ends_with("_total") { MetricType::COUNTER } else { MetricType::GAUGE }
    }
}

macro_rules! by_state {
    ($source:path) => {
        &[
            ("established", $source(SocketState::Established)),
            ("syn_sent", $source(SocketState::SynSent)),
            ("close_wait", $source(SocketState::CloseWait)),
            ("fin_wait", $source(SocketState::FinWait)),
            ("dead", $source(SocketState::Dead)),
        ]
    };
}

pub const METRICS: [Metric; 10] = [
    Metric {
        name: "kleak_sockets",
        help: "TCP descriptors held, by state. Dead ones have lost their connection.",
        label: "state",
        series: by_state!(Source::Held),
    },
    Metric {
        name: "kleak_stale_sockets",
        help: "Held descriptors with no payload either way for --stale-after.",
        label: "state",
        series: by_state!(Source::Stale),
    },
    Metric {
        name: "kleak_connections_opened_total",
        help: "Connections established.",
        label: "",
        series: &[("", Source::Count(Event::Opened))],
    },
    Metric {
        name: "kleak_connections_closed_total",
        help: "Connections that counted as opened and have been released.",
        label: "",
        series: &[("", Source::Count(Event::Closed))],
    },
    Metric {
        name: "kleak_closes_total",
        help: "Calls of tcp_close, by the socket's state then. Absent where that probe cannot attach.",
        label: "state",
        series: &[
            ("established", Source::Count(Event::CloseEstablished)),
            ("syn_sent", Source::Count(Event::CloseSynSent)),
            ("close_wait", Source::Count(Event::CloseCloseWait)),
            ("fin_wait", Source::Count(Event::CloseFinWait)),
            ("dead", Source::Count(Event::CloseDead)),
        ],
    },
    Metric {
        name: "kleak_writes_after_fin_total",
        help: "Sockets written to after the peer's FIN, by what came of it.",
        label: "outcome",
        series: &[
            ("broken_pipe", Source::Count(Event::WriteBrokenPipe)),
            ("unnoticed", Source::Count(Event::WriteUnnoticed)),
            ("delivered", Source::Count(Event::WriteDelivered)),
        ],
    },
    Metric {
        name: "kleak_resets_sent_total",
        help: "Sockets that sent a reset, by its cause.",
        label: "cause",
        series: &[
            ("unread_data", Source::Count(Event::SentUnreadData)),
            ("goodbye", Source::Count(Event::SentGoodbye)),
            ("abort", Source::Count(Event::SentAbort)),
            ("other", Source::Count(Event::SentOther)),
        ],
    },
    Metric {
        name: "kleak_resets_received_total",
        help: "Sockets that received a reset, by what came of it.",
        label: "outcome",
        series: &[
            ("refused", Source::Count(Event::ReceivedRefused)),
            ("error", Source::Count(Event::ReceivedError)),
            ("unnoticed", Source::Count(Event::ReceivedUnnoticed)),
        ],
    },
    Metric {
        name: "kleak_accept_queue_length",
        help: "Connections waiting for a listener to accept them.",
        label: "",
        series: &[("", Source::AcceptQueue)],
    },
    Metric {
        name: "kleak_oldest_socket_age_seconds",
        help: "The age of the oldest outbound socket held. A lower bound if it is older than the agent.",
        label: "",
        series: &[("", Source::OldestAge)],
    },
];

/// How many series a group can have.
pub const CELLS: usize = {
    let (mut cells, mut index) = (0, 0);
    while index < METRICS.len() {
        cells += METRICS[index].series.len();
        index += 1;
    }
    cells
};

/// Every series of a group, in the order of [`METRICS`].
pub fn sources() -> impl Iterator<Item = Source> {
    METRICS.iter().flat_map(|metric| metric.series).map(|(_, source)| *source)
}

/// Each series' level or increase in this pass. `None` where there is nothing to say.
pub fn measure(group: &Group, stale_after: Duration) -> [Option<u64>; CELLS] {
    let (mut held, mut idle) = ([0; SocketState::ALL.len()], [0; SocketState::ALL.len()]);
    let (stale_ms, mut oldest_ms) = (millis(stale_after), 0);
    for socket in &group.sockets {
        oldest_ms = oldest_ms.max(socket.age_ms);
        held[socket.state as usize] += u64::from(socket.weight);
        idle[socket.state as usize] += u64::from(socket.idle_ms >= stale_ms) * u64::from(socket.weight);
    }
    let mut events = Events::default();
    for (_, more) in &group.events {
        events += more;
    }

    let some = |value| (value > 0).then_some(value);
    let mut cells = [None; CELLS];
    for (cell, source) in cells.iter_mut().zip(sources()) {
        *cell = match source {
            Source::Held(state) => some(held[state as usize]),
            Source::Stale(state) => some(idle[state as usize]),
            Source::Count(event) => some(events[event]),
            Source::AcceptQueue => group.listener.map(|(_, queue)| queue.length.into()),
            // It tells which client has held on to a server for longest. The server's side would only repeat that.
            Source::OldestAge => {
                some(oldest_ms / 1000).filter(|_| group.key.direction == Direction::Outbound)
            }
        };
    }
    cells
}
