//! Patterns that look like trouble and are none, on either end.

use fastrand::Rng;
use xtask::{
    demo::incidents,
    lab::Pair,
    workload::play::{
        Act::{Abort, Attend, AwaitData, AwaitEnd, Close, Fill, Ping, Shutdown, StartLoop, Wait, Write},
        Manner,
    },
};

use crate::{
    row::{Row, SERVER, SERVER_V6, W, leak, loopback},
    scene::END,
};

/// All of the scene but its last moments, so that the metrics have seen every call.
const SPAN: std::ops::Range<f64> = 0.0..(END - 0.6) * W;

fn server() -> Pair {
    Pair::serving(SERVER, &[Attend])
}

/// The wave in which call `number` comes, if each wave doubles the calls so far: 0, 1, 2, 2, 3, 3, 3, 3 and so on.
fn wave(number: u32) -> f64 {
    f64::from(u32::BITS - number.leading_zeros())
}

crate::rows! {
    fn a_pool_opened_in_a_burst_is_stale_and_healthy() -> Row {
        Row::healthy(incidents::kubelet_pool(500)).showing("kleak_stale_sockets", ("state", "established"), 500)
    }

    fn a_warm_up_that_doubles_is_healthy() -> Row {
        Row::healthy(server().calls(0.0..0.0, 256, &[]).changing(|number, call| call.at = W + wave(number) * W / 24.0))
    }

    fn one_step_up_is_healthy() -> Row {
        Row::healthy(server().calls(0.0..0.1, 20, &[]).calls(1.5 * W..1.6 * W, 380, &[]))
    }

    fn watches_that_are_replaced_one_for_one_are_healthy() -> Row {
        let mut pair = incidents::informer(W, 7, 1);
        let mut rng = Rng::with_seed(1);
        for _ in 0..60 {
            let mut at = 0.0;
            while at < SPAN.end {
                let life = W * (0.5 + rng.f64() / 2.0);
                pair = pair.calls(at..at, 1, &[Write(100), Wait(life), Close]);
                at += life;
            }
        }
        Row::healthy(pair)
    }

    fn a_sawtooth_is_healthy() -> Row {
        let until_collected = |_, at: f64| vec![Wait(W / 2.0 - at % (W / 2.0)), Close];
        Row::healthy(server().each(0.0..7.0 * W, 14 * 37, until_collected))
    }

    fn a_server_filling_up_is_healthy() -> Row {
        let mut rng = Rng::with_seed(1);
        let visit = |_, _| vec![Wait(-2.0 * W * (1.0 - rng.f64()).ln()), Close];
        // Arrivals speed up evenly, and the mean stay is two windows.
        let visits = Pair::serving(SERVER_V6, &[Attend]).each(0.0..1.0, 900, visit);
        Row::healthy(visits.changing(|_, call| call.at = call.at.sqrt() * SPAN.end))
    }

    fn a_lazy_pool_with_hundreds_of_sockets_in_close_wait_is_healthy() -> Row {
        let pair = Pair::serving(SERVER, &[Wait(1.0), Close]).calls(0.0..W / 3.0, 200, &[]);
        Row::healthy(pair).showing("kleak_stale_sockets", ("state", "close_wait"), 200)
    }

    fn a_tls_goodbye_after_the_peers_fin_is_healthy() -> Row {
        Row::healthy(incidents::exec_loop_that_says_goodbye(2.0 * W..4.0 * W, 1600))
            .showing("kleak_writes_after_fin_total", ("outcome", "unnoticed"), 1500)
    }

    fn closing_with_a_tls_goodbye_unread_is_healthy() -> Row {
        let pair = Pair::serving(SERVER, &[Write(80), Attend]).calls(4.0 * W..6.0 * W, 1600, &[AwaitData, Close]);
        Row::healthy(pair).showing("kleak_resets_sent_total", ("cause", "goodbye"), 1500)
    }

    fn short_lived_clients_that_each_hit_one_broken_pipe_are_healthy() -> Row {
        Row::healthy(incidents::exec_loop_that_writes_on(4.0 * W..6.0 * W, 128).made(Manner::ByChild))
            .showing("kleak_writes_after_fin_total", ("outcome", "broken_pipe"), 120)
    }

    fn answering_a_half_close_is_healthy() -> Row {
        let pair = Pair::serving(SERVER, &[Shutdown, Attend]).calls(SPAN, 600, &[AwaitEnd, Write(4096), Wait(0.2), Close]);
        Row::healthy(pair).showing("kleak_writes_after_fin_total", ("outcome", "delivered"), 580)
    }

    fn health_checks_that_connect_and_abort_are_healthy() -> Row {
        // Ten a second to each of two backends, which is twice the rate at which harmful resets are a storm.
        let checks = server().calls(0.0..48.0, 48 * 20, &[Abort]);
        Row::healthy(checks.changing(|number, call| call.to.set_ip(loopback(number % 2))))
            .showing("kleak_resets_sent_total", ("cause", "abort"), 900)
    }

    fn a_rolling_restart_is_healthy() -> Row {
        let restart = 2.5 * W;
        let pair = Pair::serving(SERVER, &[Wait(restart), Abort]).calls(0.0..1.0, 200, &[Attend]);
        Row::healthy(pair.calls(restart..restart + 1.0, 200, &[Attend]))
            .showing("kleak_resets_received_total", ("outcome", "error"), 200)
    }

    fn more_and_more_event_loops_that_all_work_are_healthy() -> Row {
        let acts = [StartLoop { works: true }, Close];
        Row::healthy(server().calls(0.0..3.0 * W, 120, &acts)).showing("kleak_threads", ("process", "client"), 121)
    }

    fn a_slow_reader_is_healthy() -> Row {
        let pair = Pair::serving(SERVER, &[]).calls(0.0..1.0, 3, &[Fill, Wait(0.5), Fill]);
        Row::healthy(pair).showing("kleak_stale_sockets", ("state", "established"), 3)
    }

    fn an_idle_control_plane_is_healthy() -> Row {
        let acts = |number, _| if number % 3 == 0 { vec![Ping(W / 4.0)] } else { vec![Write(100)] };
        Row::healthy(Pair::serving("127.0.0.1:2379", &[Attend]).each(0.0..1.0, 60, acts))
    }

    fn a_server_whose_clients_scale_out_is_healthy() -> Row {
        let fleet = server().calls(0.0..0.0, 256, &[Ping(W / 5.0)]).changing(|number, call| {
            (call.at, call.from) = (wave(number / 2) * W, Some(loopback(number / 2)));
        });
        // The server gets no finding. The client does, because one process plays the whole fleet.
        Row::healthy(fleet).expect(leak("doubling", SERVER).opening(3.0..6.0))
    }
}
