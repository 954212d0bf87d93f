//! Sample descriptors.

use ratatui::text::Span;

use crate::{
    observation::Endpoint,
    report::Sample,
    view::{
        document::{Block, Section, captioned},
        prose,
        table::{Column, Table, nonzero},
    },
};

const COLUMNS: [Column; 9] = [
    Column::number("PID").spare(3),
    Column::number("FD"),
    Column::word("STATE"),
    Column::name("LOCAL").spare(2),
    Column::name("PEER"),
    Column::number("AGE"),
    Column::number("IDLE"),
    Column::number("UNREAD").spare(1),
    Column::number("UNACKED").spare(1),
];

pub fn samples(sockets: &[Sample]) -> Section {
    if sockets.is_empty() {
        return Vec::new();
    }
    let row = |socket: &Sample| {
        vec![
            socket.pid.to_string().into(),
            socket.fd.to_string().into(),
            socket.state.as_str().into(),
            address(socket.local),
            address(socket.peer),
            prose::socket_age(socket.age_seconds, socket.age_is_exact).into(),
            prose::seconds(socket.idle_seconds).into(),
            nonzero(socket.unread_bytes),
            nonzero(socket.unacknowledged_bytes),
        ]
    };
    captioned("Sample descriptors", Some(Block::Table(Table::new(&COLUMNS, sockets.iter().map(row)))))
}

fn address(endpoint: Endpoint) -> Span<'static> {
    if endpoint.port == 0 { "unknown".into() } else { endpoint.to_string().into() }
}
