//! Sockets that pile up or multiply.

use xtask::{
    demo::incidents,
    lab::Pair,
    workload::play::{
        Act::{
            Abort, Attend, AwaitData, AwaitEnd, Bequeath, Close, Ping, Read, Shutdown, StartLoop, Wait, Write,
        },
        Manner,
    },
};

use crate::{
    row::{Expected, Row, SERVER, SERVER_V6, W, is_near, leak, loopback, symptom},
    scene::END,
};

/// Most leaks run this long, and have stopped by the time that the server is judged.
const SPAN: std::ops::Range<f64> = 0.0..3.0 * W;

crate::rows! {
    fn an_idle_event_loop_for_each_attempt_is_a_leak_of_threads() -> Row {
        let pair = Pair::serving(SERVER, &[Attend]).calls(SPAN, 120, &[StartLoop { works: false }, Close]);
        Row::new(pair).showing("kleak_threads", ("process", "client"), 121).expect(leak("threads", "").with(|finding| {
            let evidence = &finding["evidence"];
            evidence["groups"] == serde_json::json!([{"name": "loop-#", "count": 120}])
                && evidence["along_with"][0]["type"] == "epoll"
        }))
    }

    fn an_informer_that_opens_two_watches_for_each_one_is_doubling() -> Row {
        let period = |finding: &serde_json::Value| is_near(&finding["evidence"]["doubling_seconds"], W / 2.0);
        // 128, at 3.5 windows, is the first count past 64.
        Row::new(incidents::informer(W / 2.0, 9, 2))
            .expect(leak("doubling", "apiserver").opening(2.0..3.5).until(4.5).with(period))
            .expect(symptom("doubling", ":6443").of_server().opening(2.0..3.5).until(4.5).with(period))
    }

    fn a_count_that_doubles_smoothly_every_eighth_of_a_window_is_doubling() -> Row {
        let pair = Pair::serving(SERVER_V6, &[Attend]).calls(0.0..0.0, 500, &[]);
        let period = |finding: &serde_json::Value| is_near(&finding["evidence"]["doubling_seconds"], W / 8.0);
        Row::new(pair.changing(|number, call| call.at = f64::from(number + 1).log2() * W / 8.0))
            .expect(leak("doubling", SERVER_V6).opening(0.5..1.0).with(period))
            .expect(symptom("doubling", ":8080").of_server().opening(0.5..1.0).with(period))
    }

    fn kubelet_connections_that_are_kept_are_abandoned_and_a_symptom_on_the_server() -> Row {
        Row::new(incidents::kubelet_connections_kept(0.0..(END + 1.0) * W, 270))
            .expect(leak("abandoned", "kubelet").with(|finding| {
                is_near(&finding["evidence"]["growth_per_hour"], 30.0 / W * 3600.0)
                    && finding["exhaustion_seconds"].is_number()
                    && finding["evidence"]["top_destinations"][0]["pod"] == "server"
            }))
            .expect(symptom("abandoned", ":10250").of_server().opening(6.0..8.0).with(|finding| {
                let client = &finding["evidence"]["top_clients"][0];
                client["address"] == "127.0.0.1" && client["namespace"] == finding["namespace"] && client["pod"] == "client"
            }))
    }

    fn connections_that_still_exchange_pings_are_abandoned() -> Row {
        let pair = Pair::serving(SERVER_V6, &[Attend]).calls(SPAN, 90, &[Ping(W / 8.0)]);
        Row::new(pair).expect(leak("abandoned", SERVER_V6).with(|finding| finding["evidence"]["stale"] == 0))
    }

    fn one_connection_in_ten_that_leaks_is_found() -> Row {
        let acts = |number, _| if number % 10 == 0 { vec![] } else { vec![Wait(fastrand::f64() * W / 4.0), Close] };
        Row::new(Pair::serving(SERVER, &[Attend]).each(SPAN, 900, acts)).expect(leak("abandoned", SERVER))
    }

    fn a_leak_spread_thinly_over_many_destinations_is_one_finding() -> Row {
        let pair = Pair::serving(SERVER, &[Attend]).calls(SPAN, 90, &[]);
        let spread = pair.changing(|number, call| call.to.set_ip(loopback(number % 20)));
        Row::new(spread).expect(leak("abandoned", "*"))
    }

    fn the_children_that_hold_the_sockets_are_blamed() -> Row {
        let pair = Pair::serving(SERVER, &[Attend]).calls(0.0..2.2 * W, 66, &[Bequeath]);
        Row::new(pair).expect(leak("abandoned", SERVER).with(|finding| finding["process"] == "sleep"))
    }

    fn a_slower_leak_is_found_later() -> Row {
        // Eight sockets a window. A leak of one in six windows would take half an hour here, so a unit test simulates that.
        let pair = Pair::serving(SERVER, &[Attend]).calls(0.0..5.0 * W, 40, &[]);
        Row::new(pair).expect(leak("abandoned", SERVER).opening(2.0..5.5))
    }

    fn a_leak_clears_when_its_sockets_are_released_and_a_pool_stays() -> Row {
        let pair = Pair::serving(SERVER, &[Attend]).each(SPAN, 120, |_, at| vec![Wait(SPAN.end - at), Close]);
        Row::new(pair.calls(1.0..2.0, 200, &[])).expect(leak("abandoned", SERVER).until(3.0))
    }

    fn the_evidence_outlives_the_pod() -> Row {
        let row = Row::new(Pair::serving(SERVER, &[Attend]).calls(SPAN, 120, &[]));
        let finding = Expected { clears: Some((3.0..4.0, "process_exited")), ..leak("abandoned", SERVER) };
        Row { deleted: Some(SPAN.end), ..row.expect(finding) }
    }

    fn connections_held_after_their_eof_was_read_are_close_wait() -> Row {
        let pair = Pair::serving(SERVER, &[Shutdown, Attend]).calls(SPAN, 90, &[AwaitEnd]);
        // The server waits for the client's FIN, and so holds its own ends.
        Row::new(pair)
            .expect(leak("close_wait", SERVER).with(|finding| finding["evidence"]["eof_read"] == 90))
            .expect(leak("half_closed", ":8080").of_server())
    }

    fn a_shutdown_that_the_server_ignores_is_half_closed_and_close_wait() -> Row {
        Row::new(Pair::serving(SERVER_V6, &[]).calls(SPAN, 90, &[Shutdown]))
            .expect(leak("half_closed", SERVER_V6))
            .expect(leak("close_wait", ":8080").of_server().with(|finding| finding["evidence"]["eof_unread"] == 90))
    }

    fn a_read_that_takes_the_last_data_and_the_fin_together_is_no_proof_of_the_eof() -> Row {
        // A wait counts from when the call was due. A client that is later than that could read before the FIN has come.
        let pair = Pair::serving(SERVER, &[Write(100), Close]).calls(SPAN, 90, &[Wait(1.0), Read(100)]);
        let claims_nothing = |finding: &serde_json::Value| finding["evidence"]["eof_read"] == 0 && finding["evidence"]["eof_unread"] == 0;
        Row::new(pair).expect(leak("close_wait", SERVER).with(claims_nothing))
    }

    fn descriptors_of_reset_connections_are_dead() -> Row {
        let pair = Pair::serving(SERVER, &[Wait(0.1), Abort]).calls(SPAN, 90, &[]);
        Row::new(pair).expect(leak("dead_fd", SERVER))
    }

    fn descriptors_of_refused_connects_are_dead_and_keep_their_destination() -> Row {
        let pair = Pair::with(SERVER, None).calls(0.0..2.2 * W, 66, &[]).made(Manner::Hopeful);
        Row::new(pair).expect(leak("dead_fd", SERVER))
    }

    fn a_leak_whose_sockets_change_state_is_one_finding() -> Row {
        // As between kube-apiserver and the kubelet: a goodbye and a FIN, and later a reset.
        let kubelet = [Wait(0.15 * W), Write(24), Shutdown, Wait(0.13 * W), Abort];
        Row::new(Pair::serving("127.0.0.1:10250", &kubelet).calls(SPAN, 90, &[])).expect(leak("dead_fd", "kubelet"))
    }

    fn a_finding_keeps_its_kind_when_its_sockets_move_on() -> Row {
        let pair = Pair::serving(SERVER, &[Wait(2.5 * W), Close]).calls(SPAN, 120, &[]);
        Row::new(pair).expect(leak("abandoned", SERVER).with(|finding| finding["evidence"]["states"]["close_wait"] == 120))
    }

    fn responses_that_nobody_reads_are_unread() -> Row {
        let pair = Pair::serving(SERVER, &[AwaitData, Write(2048), Attend]).calls(0.0..1.0, 20, &[Write(100), AwaitData]);
        Row::new(pair).expect(leak("unread", SERVER).with(|finding| finding["evidence"]["unread_bytes"] == 20 * 2048))
    }
}
