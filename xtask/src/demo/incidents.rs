//! Three incidents from real clusters, and for each a healthy twin that counters would take for it.

use std::ops::Range;

use crate::{
    lab::Pair,
    workload::play::Act::{Attend, AwaitEnd, Close, Ping, Wait, Write, WriteOn},
};

/// Give this to the agent as `--apiserver`.
pub const API_SERVER: &str = "127.0.0.1:6443";
const KUBELET: &str = "127.0.0.1:10250";

/// An informer whose watches last `period` seconds, for `rounds` of them, each replaced by `successors`.
pub fn informer(period: f64, rounds: u32, successors: u32) -> Pair {
    (0..rounds).fold(Pair::serving(API_SERVER, &[Attend]), |pair, round| {
        let at = f64::from(round) * period;
        pair.calls(at..at, successors.pow(round), &[Ping(period / 3.0), Wait(period), Close])
    })
}

/// An `exec` loop that writes on after the API server's FIN, and hits a broken pipe each time.
pub fn exec_loop_that_writes_on(span: Range<f64>, runs: u32) -> Pair {
    Pair::serving(API_SERVER, &[Close]).calls(span, runs, &[AwaitEnd, WriteOn, Close])
}

/// An `exec` loop that answers the FIN with a TLS goodbye, which also draws a reset each time.
pub fn exec_loop_that_says_goodbye(span: Range<f64>, runs: u32) -> Pair {
    Pair::serving(API_SERVER, &[Close]).calls(span, runs, &[AwaitEnd, Write(24), Wait(0.01), Close])
}

/// An API server that keeps its connection to the kubelet after each failed `exec`.
pub fn kubelet_connections_kept(span: Range<f64>, failures: u32) -> Pair {
    Pair::serving(KUBELET, &[Attend]).calls(span, failures, &[Write(200)])
}

/// An API server that opens a pool of connections to the kubelet, and leaves it idle.
pub fn kubelet_pool(size: u32) -> Pair {
    Pair::serving(KUBELET, &[Attend]).calls(0.0..0.5, size, &[Write(200)])
}
