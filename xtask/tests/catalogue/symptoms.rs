//! Rates and states that last.

use xtask::{
    demo::incidents::{self, API_SERVER},
    lab::Pair,
    workload::play::{
        Act::{Abort, Attend, AwaitData, AwaitEnd, Close, Deafen, Wait, Write},
        Manner, Reception,
    },
};

use crate::{
    row::{Row, SERVER, SERVER_V6, W, loopback, symptom},
    scene::WATCH_TIMEOUT,
};

/// 16 seconds.
const SPAN: std::ops::Range<f64> = 0.0..2.0 * W;

crate::rows! {
    fn an_exec_loop_that_hits_broken_pipes_is_write_after_fin() -> Row {
        Row::new(incidents::exec_loop_that_writes_on(SPAN, 32)).expect(symptom("write_after_fin", "apiserver").until(2.0))
    }

    fn at_a_high_rate_broken_pipes_are_a_reset_storm_too() -> Row {
        Row::new(incidents::exec_loop_that_writes_on(SPAN, 160))
            .expect(symptom("write_after_fin", "apiserver").until(2.0))
            .expect(symptom("reset_storm", "apiserver").until(2.0))
    }

    fn refused_connects_are_a_reset_storm() -> Row {
        let pair = Pair::with(SERVER_V6, None).calls(SPAN, 112, &[Wait(0.02), Close]).made(Manner::Hopeful);
        Row::new(pair).expect(symptom("reset_storm", SERVER_V6).until(2.0))
    }

    fn refusals_from_many_addresses_on_one_port_are_one_reset_storm() -> Row {
        let pair = Pair::with(SERVER, None).calls(SPAN, 160, &[Wait(0.02), Close]).made(Manner::Hopeful);
        let spread = pair.changing(|number, call| call.to.set_ip(loopback(number % 20)));
        Row::new(spread).expect(symptom("reset_storm", "*").until(2.0))
    }

    fn resets_that_a_reader_runs_into_are_a_reset_storm() -> Row {
        let pair = Pair::serving(SERVER, &[AwaitData, Abort]).calls(SPAN, 112, &[Write(10), AwaitEnd, Close]);
        Row::new(pair).expect(symptom("reset_storm", SERVER).until(2.0))
    }

    fn closing_with_a_response_unread_is_a_reset_storm() -> Row {
        let pair = Pair::serving(SERVER, &[Write(4096), Attend]).calls(SPAN, 112, &[AwaitData, Close]);
        Row::new(pair).expect(symptom("reset_storm", SERVER).until(2.0))
    }

    fn data_for_a_peer_that_is_gone_is_stalled() -> Row {
        let pair = Pair::serving(SERVER, &[Deafen]).calls(0.0..0.0, 1, &[Wait(W / 2.0), Write(100)]);
        Row::new(pair).expect(symptom("stalled", SERVER).opening(0.95..2.0))
    }

    fn an_api_server_connection_silent_for_longer_than_any_watch_is_stalled() -> Row {
        Row::new(Pair::serving(API_SERVER, &[Attend]).calls(0.0..0.0, 1, &[Write(100)]))
            .expect(symptom("stalled", "apiserver").opening(WATCH_TIMEOUT..WATCH_TIMEOUT + 0.5))
    }

    fn a_listener_that_does_not_accept_is_blamed_for_its_queue() -> Row {
        let pair = Pair::with(SERVER, Some(Reception::Queue(8))).calls(0.0..0.5, 12, &[]).made(Manner::Hopeful);
        let blamed = |finding: &serde_json::Value| finding["process"] == "server" && finding["evidence"]["queued"] == 9;
        Row::new(pair).expect(symptom("accept_queue", ":8080").of_server().with(blamed))
    }

    fn connects_that_get_no_answer_are_unanswered() -> Row {
        let pair = Pair::with(SERVER, Some(Reception::Deaf)).calls(0.0..0.2, 100, &[Wait(SPAN.end), Close]);
        Row::new(pair.made(Manner::Hopeful)).expect(symptom("unanswered", SERVER).until(2.0))
    }

    fn a_new_connection_for_each_request_is_churn() -> Row {
        Row::new(Pair::serving(SERVER, &[Attend]).calls(SPAN, 5600, &[Close]))
            .expect(symptom("churn", SERVER).until(2.0).with(|finding| finding["evidence"]["closes_first"] == true))
    }
}
