//! What one candidate says about another: proxies, relays, one cause with several signs, and muting.

use std::time::Duration;

use crate::{
    findings::{
        Class, Detector, FindingKind as Kind,
        candidate::{About, Candidate, Slot},
    },
    kinds::connections::{evidence::Unread, other_ends, summary::Sockets},
    observation::{
        Endpoint, Group, GroupKey, Observation, Socket,
        SocketState::{self, CloseWait, FinWait},
    },
    simulation::{
        outcome::{Outcome, is_near},
        scene::{Connection, HELD, PINGED, Peer, SERVED, SESSION, Scene, WORKING, owner, settings},
    },
};

/// Sessions that arrive for `span`, each with an inbound connection and, a moment later, an outbound one.
fn proxy(span: f64, rate: f64, inbound: Connection, outbound: Connection) -> Scene {
    Scene::new().roomy().sampled(20).steady(0.0..span, rate, inbound).steady(0.001..span, rate, outbound)
}

#[test]
fn a_proxys_inbound_growth_explains_its_outbound_and_the_other_way_round() {
    for (inbound, outbound) in [(SESSION, PINGED), (SERVED, HELD)] {
        let outcome = proxy(18.0, 40.0, inbound, outbound).run(18.0);
        outcome.is_silent();
        assert_eq!(outcome.reasons().matches("as a proxy's do").count(), 2, "{}", outcome.reasons());
    }
}

#[test]
fn a_proxy_that_forgets_its_outbound_connections_is_judged_by_the_surplus() {
    let scene =
        proxy(9.0, 20.0, SESSION, PINGED).steady(0.01..9.0, 30.0, Connection { stay: 0.1, ..SESSION });
    let finding = scene.steady(0.011..9.0, 30.0, PINGED).run(9.0).reports(Kind::Abandoned, 2.5);
    assert!(is_near(&finding, "unused", 255.0, 0.05), "{finding:?}");
    assert!(is_near(&finding, "growth_per_hour", 180.0, 0.1), "{finding:?}");
}

#[test]
fn a_proxy_that_takes_a_moment_to_follow_its_clients_out_is_healthy() {
    let mut scene = proxy(6.0, 50.0, SESSION, PINGED);
    for connection in &mut scene.connections {
        connection.stay = if connection.peer == SESSION.peer { 6.0 } else { 6.3 } - connection.born;
    }
    scene.run(9.0).is_silent();
}

#[test]
fn a_proxy_is_not_accused_of_its_quiet_sessions_when_a_pool_of_its_own_grows_too() {
    proxy(9.0, 40.0, SESSION, PINGED)
        .steady(0.013..9.0, 40.0, Connection { peer: Peer::Port(5432), ..WORKING })
        .run(9.0)
        .is_silent();
}

#[test]
fn a_relay_that_has_passed_on_a_close_is_not_blamed_for_the_client_that_ignores_it() {
    let waiting = Connection { states: &[(0.1, FinWait)], ..SERVED };
    proxy(9.0, 40.0, waiting, Connection { states: &[(0.1, CloseWait)], ..HELD }).run(9.0).is_silent();
}

#[test]
fn a_relay_of_connections_that_double_is_healthy() {
    let scene = Scene::new().watches(0.0..8.5, (1, 2), 1.0..1.0, SESSION).watches(
        0.001..8.5,
        (1, 2),
        1.0..1.0,
        PINGED,
    );
    scene.run(8.5).is_silent();
}

#[test]
fn connections_that_move_to_another_destination_are_healthy() {
    let mut scene = Scene::new().sampled(20);
    for number in 0..400 {
        let at = f64::from(number + 1).log2();
        scene = scene.burst(-0.05, 1, Connection { stay: at + 0.05, ..PINGED }).burst(
            at,
            1,
            Connection { peer: Peer::Port(81), ..PINGED },
        );
    }
    let outcome = scene.run(8.6);
    outcome.is_silent();
    assert!(outcome.reasons().contains("moved here"), "{}", outcome.reasons());
}

#[test]
fn a_server_that_takes_a_moment_to_close_after_a_leaking_client_has_exited_is_no_leak() {
    let mut scene = Scene::new().steady(0.0..4.0, 75.0, SERVED);
    for connection in &mut scene.connections {
        (connection.states, connection.stay) =
            (vec![(4.0 - connection.born, CloseWait)].leak(), 4.3 - connection.born);
    }
    scene.run(6.0).is_silent();
}

#[test]
fn a_server_whose_busy_clients_use_up_its_descriptors_has_a_symptom() {
    let outcome = Scene::new().sampled(20).steady(0.0..10.2, 100.0, SESSION).run(14.0);
    assert_eq!((outcome.kinds(), outcome.changes.len()), (vec![Kind::Abandoned, Kind::Exhausted], 2));
    let (at, finding) = outcome.opened().next().unwrap();
    assert!(finding.class == Class::Symptom && (5.0..5.3).contains(&at), "{}", outcome.story());
}

#[test]
fn unread_responses_on_sockets_that_pile_up_are_evidence_and_no_second_finding() {
    let unread = Connection { unread: 2048, ..HELD };
    let finding = Scene::new().steady(0.0..6.0, 30.0, unread).run(6.0).reports(Kind::Abandoned, 2.5);
    assert_eq!(
        finding.evidence.json()["unread_bytes"],
        2048 * finding.evidence.json()["unused"].as_u64().unwrap()
    );
    // A slow leak reaches twenty before it is a trend, and keeps the name that it was reported by.
    let finding =
        Scene::new().sampled(20).steady(0.0..30.0, 3.0, unread).run(30.0).reports(Kind::Unread, 8.0);
    assert!(finding.exhaustion_seconds.is_some(), "{finding:?}");
}

#[test]
fn leaks_to_two_destinations_are_one_finding_that_lists_both() {
    let scene = Scene::new().steady(0.0..9.0, 40.0, HELD).steady(
        4.0..9.0,
        60.0,
        Connection { peer: Peer::Port(81), ..HELD },
    );
    let finding = scene.sampled(20).run(9.0).reports(Kind::Abandoned, 2.5);
    assert_eq!(
        (&*finding.destination, &finding.evidence.json()["destinations"]),
        ("10.0.0.1:443", &2.into())
    );
    assert!(finding.summary.contains("to several destinations"), "{finding:?}");
}

/// The kinds and destinations of the findings that are open in the end and not muted.
fn unmuted(selector: &str, mut scene: Scene, end: f64) -> Vec<(Kind, String)> {
    scene.settings.ignore = vec![selector.parse().unwrap()];
    let outcome = scene.sampled(20).run(end);
    assert!(outcome.detector.all().iter().any(|finding| finding.muted), "{}", outcome.story());
    outcome.detector.findings().into_iter().map(|finding| (finding.kind, finding.destination)).collect()
}

#[test]
fn muting_a_kind_or_a_destination_hides_no_other_leak() {
    let beside = |like| Scene::new().steady(0.0..6.0, 100.0, HELD).steady(2.0..6.0, 30.0, like);
    let closed = Connection { states: &[(0.1, CloseWait)], ..HELD };
    assert_eq!(unmuted("kind=abandoned", beside(closed), 4.5), [(Kind::CloseWait, "10.0.0.1:443".into())]);
    let other = Connection { peer: Peer::Address(1), ..HELD };
    assert_eq!(
        unmuted("destination=10.0.0.1:*", beside(other), 4.5),
        [(Kind::Abandoned, "10.0.0.2:443".into())]
    );
    let unread = Scene::new().steady(0.0..6.0, 30.0, Connection { unread: 2048, ..HELD });
    assert_eq!(unmuted("kind=abandoned", unread, 6.0), [(Kind::Unread, "10.0.0.1:443".into())]);
}

#[test]
fn a_muted_doubling_replaces_nothing() {
    let mut scene = Scene::new();
    scene
        .connections
        .extend((1..500).map(|number| Connection { born: f64::from(number).log2() * 2.0, ..HELD }));
    assert_eq!(unmuted("kind=doubling", scene, 17.0), [(Kind::Abandoned, "10.0.0.1:443".into())]);
}

/// A client pod leaks to a server pod. `server_end` makes the server's socket of the client's, and the server
/// also holds `more`.
fn two_pods(
    states: &'static [(f64, SocketState)],
    server_end: impl Fn(Socket) -> Socket,
    more: &[Peer],
) -> Outcome {
    let (window, client, server) =
        (Duration::from_mins(10), owner("web-0", "app"), owner("db-0", "postgres"));
    let mut outcome = Outcome::new(Detector::new(settings(window)));
    for census in 0..80 {
        let now = f64::from(census) / 20.0;
        let socket = |number: u16| {
            let socket = Connection { born: f64::from(number) / 40.0, states, ..HELD }.socket(
                number.into(),
                now,
                0.0,
                600_000.0,
            );
            Socket { local: Endpoint { port: 40_000 + number, ..socket.local }, ..socket }
        };
        let dialled: Vec<_> = (0..census * 2).map(socket).collect();
        let accepted = dialled
            .iter()
            .map(|socket| server_end(Socket { local: socket.peer, peer: socket.local, ..*socket }));
        let mut groups = vec![Group { sockets: accepted.collect(), ..Group::new(SERVED.peer.key(&server)) }];
        groups.push(Group { sockets: dialled, ..Group::new(HELD.peer.key(&client)) });
        groups.extend(more.iter().map(|peer| Group::new(peer.key(&server))));
        outcome
            .evaluate(now, &Observation { at: window.mul_f64(now + 1.0), groups, ..Observation::default() });
    }
    outcome
}

#[test]
fn evidence_names_the_process_at_the_other_end_also_behind_a_cluster_ip() {
    let behind_a_service =
        |socket: Socket| Socket { local: Peer::Address(9).endpoint(), network: 2, ..socket };
    let finding = two_pods(&[], behind_a_service, &[]).reports(Kind::Abandoned, 2.5);
    assert!(finding.summary.contains("to postgres in shop/db-0 on :443"), "{finding:?}");
    let peer = &finding.evidence.json()["top_destinations"][0];
    assert_eq!([&peer["pod"], &peer["process"], &peer["address"]], ["db-0", "postgres", "10.0.0.1:443"]);
}

#[test]
fn a_sample_that_lacks_the_other_end_names_the_one_owner_with_sampled_sockets_between_the_same_addresses() {
    fn dialled(port: u16) -> Socket {
        let socket = HELD.socket(1, 1.0, 0.0, 600_000.0);
        Socket { local: Endpoint { port, ..socket.local }, ..socket }
    }
    fn accepted(port: u16) -> Socket {
        let client = dialled(port);
        Socket { local: client.peer, peer: client.local, ..client }
    }
    let (outbound, inbound) =
        ((HELD.peer, dialled as fn(u16) -> Socket), (SERVED.peer, accepted as fn(u16) -> Socket));
    for ((our_peer, ours), (their_peer, theirs)) in [(outbound, inbound), (inbound, outbound)] {
        let holder = |others: &[(&str, Socket)]| {
            let group = |pod: &str, peer: Peer, socket| Group {
                sockets: vec![socket],
                ..Group::new(peer.key(&owner(pod, "app")))
            };
            let own = group("ours", our_peer, Socket { weight: 9, ..ours(40_000) });
            let GroupKey { owner, direction, destination } = own.key.clone();
            let about =
                About { owner, group: Some((direction, destination)), kind: Kind::Unread, is_symptom: false };
            let candidate = Candidate::new(Slot::Unread { muted: false }, about, Unread { bytes: 0 });
            let mut candidates = [candidate.holding(Sockets::of(direction, own.sockets.iter()), Vec::new())];
            let groups =
                others.iter().map(|(pod, socket)| group(pod, their_peer, *socket)).chain([own]).collect();
            other_ends::trace(&Observation { groups, ..Observation::default() }, &mut candidates);
            candidates[0].sockets.as_ref().unwrap().peers[0].holder.as_ref().map(|it| it.pod.clone())
        };
        // Another connection than ours, since its client has another port.
        let sampled = Socket { weight: 9, ..theirs(40_001) };
        assert_eq!(holder(&[("a", sampled)]).as_deref(), Some("a"));
        assert_eq!(holder(&[("a", Socket { weight: 1, ..sampled })]), None, "no socket of it was left out");
        assert_eq!(holder(&[("a", sampled), ("b", sampled)]), None, "either may hold it");
        assert_eq!(
            holder(&[("a", sampled), ("b", theirs(40_000))]).as_deref(),
            Some("b"),
            "the end itself wins"
        );
        let elsewhere = Socket { local: Peer::Address(9).endpoint(), ..sampled };
        assert_eq!(holder(&[("a", elsewhere)]), None, "it has another address");
    }
}

#[test]
fn loopback_in_another_network_namespace_is_not_the_other_end() {
    let elsewhere = |socket: Socket| Socket {
        local: Endpoint { ip: [127, 0, 0, 1].into(), port: 443 },
        network: 2,
        ..socket
    };
    let finding = two_pods(&[], elsewhere, &[]).reports(Kind::Abandoned, 2.5);
    assert!(finding.summary.contains("to 10.0.0.1:443"), "{finding:?}");
}

#[test]
fn a_relay_that_waits_for_a_client_on_this_node_to_close_leaves_the_leak_to_that_client() {
    let waiting = |socket: Socket| Socket { state: FinWait, ..socket };
    let outcome = two_pods(&[(0.0, CloseWait)], waiting, &[Peer::Port(5432)]);
    assert_eq!(outcome.reports(Kind::CloseWait, 2.5).owner.pod, "web-0");
    assert!(outcome.reasons().contains("waits for app in shop/web-0"), "{}", outcome.reasons());
}

#[test]
fn a_server_that_is_past_half_of_its_descriptors_and_hours_from_the_rest_is_healthy() {
    Scene::new().sampled(20).burst(0.0, 500, SESSION).steady(0.0..6.0, 20.0, SESSION).run(6.0).is_silent();
}

#[test]
fn silent_clients_are_no_symptom_among_as_many_busy_ones_or_once_they_have_stopped_coming() {
    let scene = || Scene::new().roomy().sampled(20);
    scene().steady(0.0..9.0, 40.0, SERVED).steady(0.0..9.0, 40.0, SESSION).run(9.0).is_silent();
    scene().steady(0.0..3.0, 40.0, SERVED).run(12.0).is_silent();
}

#[test]
fn muting_the_state_that_a_leak_begins_in_does_not_hide_the_one_that_it_ends_in() {
    let scene = Scene::new().steady(0.0..7.0, 40.0, Connection { states: &[(3.75, CloseWait)], ..HELD });
    assert_eq!(unmuted("kind=abandoned", scene, 6.5), [(Kind::CloseWait, "10.0.0.1:443".into())]);
}

#[test]
fn a_server_that_relays_nothing_is_to_blame_for_waiting_without_a_deadline() {
    let outcome = two_pods(&[(0.0, CloseWait)], |socket| Socket { state: FinWait, ..socket }, &[]);
    assert_eq!(outcome.kinds(), [Kind::CloseWait, Kind::HalfClosed]);
}

#[test]
fn unread_responses_that_mostly_lie_outside_a_pile_are_a_finding_of_their_own() {
    // The responses on an old pool's connections come either before the pile is found, or after.
    for (on_pile, from) in [(0, 4.0), (500, 4.0), (0, 0.0)] {
        let leak = Scene::new().sampled(20).steady(0.0..9.0, 30.0, Connection { unread: on_pile, ..HELD });
        let scene = leak.burst(-5.0, 40, Connection { peer: Peer::Port(81), ..HELD });
        let outcome = scene.run_altered(9.0, |now, group| {
            let pool = group.sockets.iter_mut().filter(|socket| now >= from && socket.peer.port == 81);
            pool.for_each(|socket| socket.unread = 90_000);
        });
        assert_eq!(outcome.kinds(), [Kind::Abandoned, Kind::Unread], "{}", outcome.story());
    }
}

#[test]
fn a_proxys_quiet_sessions_do_not_count_as_stranded_and_those_that_it_forgets_do() {
    let stranded =
        |scene: Scene| scene.run(6.0).detector.stranded.iter().map(|(_, count)| count).sum::<u32>();
    assert_eq!(stranded(proxy(6.0, 40.0, SESSION, PINGED)), 0);
    let forgetful = proxy(6.0, 40.0, SESSION, PINGED).steady(0.011..6.0, 20.0, PINGED);
    assert!(stranded(forgetful).abs_diff(110) <= 5);
}
