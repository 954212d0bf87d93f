//! A finding's evidence as labelled lines.

use crate::{
    report::{Evidence, evidence::PeerEvidence},
    text,
    view::{descriptors::targets, document::Block, prose},
};

/// One line for each part of the evidence that is set.
pub fn fields(evidence: &Evidence) -> impl Iterator<Item = Block> {
    let threads = evidence.thread_groups().iter().map(|it| format!("{} ({})", it.name, it.count));
    let streams = evidence.streams.iter().flatten().map(|it| format!("{} to {}", it.streams, it.destination));
    let mut fields = vec![
        ("Evidence", counts(evidence)),
        ("Waiting", waiting(evidence)),
        ("Lost", lost(evidence)),
        ("Clients", listed(evidence.top_clients.iter().flatten().map(peer))),
        ("Peers", listed(evidence.top_destinations.iter().flatten().map(peer))),
        ("Targets", evidence.targets.as_deref().and_then(targets)),
        ("Threads", listed(threads)),
        ("Streams", listed(streams)),
    ];
    fields.extend(evidence.along_with.iter().flatten().map(|it| {
        let place = targets(&it.targets).map(|targets| format!(": {targets}")).unwrap_or_default();
        ("With", Some(format!("{} more of type {}{place}", it.gained, it.descriptor_type.0.as_str())))
    }));
    fields.into_iter().filter_map(|(label, text)| Some(Block::Field(label, text?)))
}

fn listed(items: impl Iterator<Item = String>) -> Option<String> {
    Some(items.collect::<Vec<_>>().join(", ")).filter(|text| !text.is_empty())
}

/// Every count that has no line of its own, under the name of its JSON key.
fn counts(evidence: &Evidence) -> Option<String> {
    let mut shares: Vec<_> = match &evidence.states {
        Some(states) => states.iter().map(|(state, count)| (state.as_str(), count)).collect(),
        None => evidence.types.iter().flatten().map(|(name, count)| (name.0.as_str(), count)).collect(),
    };
    shares.sort_unstable();
    let rest = Evidence {
        // The counts by state already add up to the number of sockets.
        sockets: evidence.sockets.filter(|_| evidence.states.is_none()),
        waiting: None,
        longest_wait_seconds: evidence.longest_wait_seconds.filter(|_| evidence.waiting.is_none()),
        ..evidence.clone()
    };
    let mut numbers: Vec<_> = rest.numbers().filter(|(_, number)| *number != 0.0).collect();
    numbers.sort_by_key(|(key, _)| *key);
    let numbers = numbers.into_iter().map(|(key, number)| {
        let (name, value) = match key.strip_suffix("_seconds") {
            Some(name) => (name, prose::seconds(number)),
            None if number >= 10.0 => (key, format!("{number:.0}")),
            None => (key, ((number * 10.0).round() / 10.0).to_string()),
        };
        format!("{}: {value}", name.replace('_', " "))
    });
    let kind = evidence.descriptor_type.map(|name| format!("type: {}", name.0.as_str()));
    listed(
        kind.into_iter().chain(shares.iter().map(|(name, count)| format!("{name}: {count}"))).chain(numbers),
    )
}

/// The requests that wait for a drained pool.
fn waiting(evidence: &Evidence) -> Option<String> {
    let requests = text::counted(evidence.waiting?, "request");
    Some(match evidence.longest_wait_seconds {
        Some(longest) => format!("{requests}, the oldest for {}", prose::seconds(longest as f64)),
        None => requests,
    })
}

/// When each connection of a drained pool fell silent.
fn lost(evidence: &Evidence) -> Option<String> {
    let times = evidence.lost_seconds_ago.as_deref()?;
    let each = listed(times.iter().map(|ago| prose::seconds(*ago as f64)))?;
    Some(format!("{} fell silent {each} ago", text::counted(times.len(), "connection")))
}

fn peer(peer: &PeerEvidence) -> String {
    let name = peer.holder.as_ref().map_or_else(|| peer.address.clone(), ToString::to_string);
    match peer.unused {
        Some(unused) => format!("{name} ({}, {unused} unused)", peer.sockets),
        None => format!("{name} ({})", peer.sockets),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// The lines of evidence that has crossed the control socket as `json`, which must lose nothing on the way.
    fn lines(json: &Value) -> Vec<String> {
        let evidence: Evidence = serde_json::from_value(json.clone()).unwrap();
        assert_eq!(evidence.json(), *json);
        let line = |block| match block {
            Block::Field(label, text) => format!("{label}: {text}"),
            _ => panic!("not a field"),
        };
        fields(&evidence).map(line).collect()
    }

    #[test]
    fn a_drained_pool_shows_who_waits_and_when_each_connection_was_lost() {
        let drained = json!({"sockets": 2, "waiting": 225, "longest_wait_seconds": 90, "silent_seconds": 200,
            "lost_seconds_ago": [500, 200]});
        assert_eq!(
            lines(&drained),
            [
                "Evidence: silent: 3m20s, sockets: 2",
                "Waiting: 225 requests, the oldest for 1m30s",
                "Lost: 2 connections fell silent 8m20s, 3m20s ago"
            ]
        );
    }

    #[test]
    fn a_full_server_shows_how_many_connections_each_client_leaves_unused() {
        let full = json!({"resource": "server", "used": 100, "turned_away": 7, "top_clients": [
            {"address": "10.0.0.1", "sockets": 60, "unused": 58, "namespace": "shop", "pod": "web-0",
                "container": "web", "unit": "", "process": "java"},
            {"address": "10.0.0.2", "sockets": 40}]});
        assert_eq!(
            lines(&full),
            [
                "Evidence: turned away: 7, used: 100",
                "Clients: java in shop/web-0 (60, 58 unused), 10.0.0.2 (40)"
            ]
        );
    }

    #[test]
    fn threads_and_streams_are_named() {
        let threads = json!({"threads": 300, "groups": [{"name": "nioEventLoop", "count": 280}]});
        assert_eq!(lines(&threads), ["Evidence: threads: 300", "Threads: nioEventLoop (280)"]);
        let streams = json!({"streams": [{"destination": "apiserver", "streams": 90}]});
        assert_eq!(lines(&streams), ["Streams: 90 to apiserver"]);
    }
}
