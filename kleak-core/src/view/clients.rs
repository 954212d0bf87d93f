//! The table of a server's clients.

use ratatui::text::{Line, Span};

use super::{
    plot::sparkline,
    prose, style,
    table::{Column, Table, nonzero},
};
use crate::{report::clients::Client, text};

const COLUMNS: [Column; 9] = [
    Column::name("CLIENT"),
    Column::number("PODS").spare(2),
    Column::name("PROCESS").readable_at(10).spare(3),
    Column::number("PID").luxury(1),
    Column::number("HELD"),
    Column::number("UNUSED"),
    Column::number("ENDED").spare(4),
    Column::number("OLDEST"),
    Column::word("TREND").spare(1),
];
const TREND_COLUMNS: usize = 16;

pub fn table(clients: &[Client]) -> Table {
    let row = |client: &Client| {
        let name = match (client.owner.namespace.as_str(), client.addresses.first()) {
            ("", Some(address)) if client.workload.is_empty() => address.to_string(),
            ("", _) => client.workload.clone(),
            (namespace, _) => format!("{namespace}/{}", client.workload),
        };
        vec![
            name.into(),
            nonzero(client.pods),
            client.owner.process.clone().into(),
            if client.pods > 1 {
                Span::default()
            } else {
                prose::pids(&client.pids, client.more_pids).into()
            },
            client.sockets.to_string().into(),
            client.unused.to_string().into(),
            nonzero(client.ended),
            prose::socket_age(client.oldest_seconds as f64, client.age_is_exact).into(),
            Span::styled(sparkline(&client.trend, TREND_COLUMNS), style::NEUTRAL),
        ]
    };
    Table::new(&COLUMNS, clients.iter().map(row))
}

/// What `clients` prints. `server` is its name as it was asked for.
pub fn listed(server: &str, clients: &[Client], width: usize) -> Vec<Line<'static>> {
    if clients.is_empty() {
        return prose::paragraph(&format!("No connections to {server}."), style::PLAIN, width);
    }
    let total = |count: fn(&Client) -> u32| clients.iter().map(count).sum::<u32>();
    let summary = format!(
        "{} to {server} from {}, {} of them unused.",
        text::counted(total(|it| it.sockets), "connection"),
        text::counted(clients.len(), "client"),
        total(|it| it.unused)
    );
    [table(clients).lines(width), vec![Line::default()], prose::paragraph(&summary, style::STRONG, width)]
        .concat()
}
