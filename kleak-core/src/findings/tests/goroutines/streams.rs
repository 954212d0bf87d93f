//! Goroutines that wait on the streams inside one connection.

use serde_json::json;

use super::{
    SEEDS, leak,
    scene::{FOR_EVER, Lives, Moment, Outcome, play},
};
use crate::{
    observation::goroutines::{StreamConnection, Streams},
    simulation::scene::{HELD, WORKING},
};

fn count(lives: &Lives, now: f32) -> u32 {
    lives.sockets(now, HELD).len().try_into().unwrap()
}

fn server(streams: &Lives, handlers: &Lives) -> Outcome {
    play(8, |now| Moment {
        streams: Streams { served: count(streams, now), ..Streams::default() },
        ..handlers.group(now, "main.watch", "select").into()
    })
}

fn watches(seed: u64, per_window: f32) -> Lives {
    Lives::arriving(seed, per_window, 0.0..8.0, |random| 6.0 + 42.0 * random)
}

#[test]
fn handlers_of_streams_that_clients_still_hold_are_a_note() {
    for (seed, each) in SEEDS.zip([1, 3].into_iter().cycle()) {
        let streams = watches(seed, 40.0);
        let outcome = server(&streams, &Lives(streams.0.repeat(each)));
        assert!(outcome.opened.is_empty(), "seed {seed}: {:?}", outcome.opened);
        assert!(outcome.detector.notes()[0].reason.contains("their streams"));
    }
}

#[test]
fn handlers_that_outlive_their_stream_are_a_leak_even_among_those_that_have_one() {
    for (seed, held) in SEEDS.zip([0.001, 25.0].into_iter().cycle()) {
        let cancelled = Lives::arriving(seed + 99, 40.0, 0.0..8.0, |random| random / 2.0);
        let streams = watches(seed, held).and(cancelled);
        let handlers = Lives(streams.0.iter().map(|(begin, _)| (*begin, FOR_EVER)).collect());
        let outcome = server(&streams, &handlers);
        assert!(outcome.opened_once() <= 3.3, "seed {seed}: {}", outcome.opened_once());
        assert!(outcome.cleared.is_empty());
    }
}

#[test]
fn a_client_that_keeps_its_streams_is_a_leak_that_names_their_destination() {
    let (watches, connection) = (leak(1, 40.0, 4.0), Lives::all_at_once(1, -1.0, FOR_EVER));
    let socket = connection.sockets(0.0, WORKING)[0].1.socket(0, 0.0, 0.0, 1.0);
    let outcome = play(4, |now| {
        let opened = count(&watches, now);
        let connections = vec![StreamConnection { fd: Some(socket.fd), is_served: false, streams: opened }];
        Moment {
            streams: Streams { served: 0, opened, connections },
            connections: vec![connection.sockets(now, WORKING)],
            ..watches.group(now, "main.watch", "select").into()
        }
    });
    let (finding, streams) = (outcome.detector.findings().remove(0), count(&watches, 4.0));
    let destination = WORKING.peer.key(&std::sync::Arc::default()).destination.to_string();
    assert_eq!(finding.evidence.json()["streams"], json!([{"destination": destination, "streams": streams}]));
    assert!(finding.summary.ends_with(&format!("; {streams} open streams to {destination}")), "{finding:?}");
}
