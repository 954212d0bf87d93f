//! Where the kernel departs from the plain life of a socket or a process.

use anyhow::{Context, Result};
use xtask::{
    lab::{Agent, Lab, Network, bpf, process},
    workload::{Action::*, Special, Step},
};

use crate::{
    counting::{counting, expect_by, expect_now},
    scene::{FAMILIES, Pair, QUICK, expect},
};

const OPENED: &str = "kleak_connections_opened_total";

#[test]
fn asking_for_the_error_of_a_socket_that_was_never_written_to_is_no_broken_pipe() -> Result<()> {
    counting(|lab| {
        let agent = lab.agent(&QUICK)?;
        let mut pair = Pair::new(&lab, "asks", FAMILIES[0])?;
        pair.connect("all", 5)?;
        pair.server.each("all", &[Shutdown, LingerZero])?;
        pair.client.each("all", &[ReadToEnd])?;
        pair.server.close("all")?;
        pair.client.each("all", &[AwaitHangUp])?;
        assert_eq!(pair.client.failures("all", TakeError)?, 5);
        pair.client.close("all")?;
        expect(&agent, &[("pod", "client")], "opened outbound=5; closed outbound=5; received error=5")
    })
}

/// No test can make the kernel skip a probe, so this takes back what the probe wrote into the array of records.
#[test]
fn a_fin_that_the_probe_missed_does_not_turn_earlier_writes_into_writes_after_it() -> Result<()> {
    counting(|lab| {
        let agent = lab.agent(&QUICK)?;
        let pod = lab.pod("missed/client")?;
        let (mut client, mut server) = (pod.puppet("client")?, lab.outside(pod.network())?.puppet("server")?);
        let to = server.listen("127.0.0.1:0")?;
        client.connect(&mut server, to, "all", 8)?;
        client.each("all", &[Write(100)])?;
        server.each("all", &[Read(100)])?;

        let arrays = process::maps(agent.process.pid(), bpf::ARRAY)?;
        let records = arrays.into_iter().max_by_key(|map| map.entries).context("the agent has no array")?;
        records.rewound(|| server.close("all").and_then(|()| client.each("all", &[ReadToEnd])))?;
        client.close("all")?;
        expect(&agent, &[], "opened outbound=8; closed outbound=8")
    })
}

/// Each processor reserves 128 entries of an LRU map for itself, and some kernels evict live ones to get them.
#[test]
fn the_maps_that_evict_have_room_beyond_what_the_processors_reserve() -> Result<()> {
    let lab = Lab::new()?;
    let agent = lab.agent(&QUICK)?;
    let reserved = 128 * u32::try_from(aya::util::nr_cpus().map_err(|(_, error)| error)?)?;
    let maps = process::maps(agent.process.pid(), bpf::LRU_HASH)?;
    let room: Vec<_> = maps.iter().map(|map| map.entries.saturating_sub(reserved)).collect();
    // The map of listeners is the largest.
    assert!(room.iter().all(|room| *room > 0) && room.iter().max() == Some(&16_384), "{room:?}");
    Ok(())
}

#[test]
fn the_tls_goodbye_of_an_mptcp_client_is_no_broken_pipe_and_no_error() -> Result<()> {
    counting(|lab| {
        let agent = lab.agent(&QUICK)?;
        let mut pair = Pair::new(&lab, "fallback", FAMILIES[0])?;
        pair.client.connect_special(Special::Mptcp, pair.to, "all", 6)?;
        pair.server.take(&Step::Accept { set: "all".into(), count: 6 })?;
        pair.server.close("all")?;
        pair.client.each("all", &[ReadToEnd, Write(24), AwaitHangUp])?;
        pair.client.close("all")?;
        let wanted = "opened outbound=6; closed outbound=6; wrote unnoticed=6; received unnoticed=6";
        expect(&agent, &[("pod", "client")], wanted)
    })
}

#[test]
fn with_mptcp_at_both_ends_the_state_and_the_unread_data_are_those_of_the_stream() -> Result<()> {
    counting(|lab| {
        let agent = lab.agent(&QUICK)?;
        let pod = lab.pod("mptcp/client")?;
        let (mut client, mut server) = (pod.puppet("client")?, lab.outside(pod.network())?.puppet("server")?);
        let address = "127.0.0.1:80".parse()?;
        server.take(&Step::Listen { address, backlog: 16, mptcp: true })?;
        client.connect_special(Special::Mptcp, address, "all", 3)?;
        server.take(&Step::Accept { set: "all".into(), count: 3 })?;
        server.each("all", &[Write(2000), Shutdown])?;
        client.each("all", &[Read(500)])?;
        expect(&agent, &[], "held close_wait=3; opened outbound=3")?;

        // MPTCP counts what has been read only from Linux 6.7 on.
        let kernel = rustix::system::uname();
        let release: Vec<u32> = kernel.release().to_str()?.split('.').take(2).flat_map(str::parse).collect();
        let counts_reads = release >= vec![6, 7];
        let explained = lab.json(&["explain", "mptcp/client"])?;
        assert_eq!(
            explained["groups"][0]["samples"][0]["unread_bytes"],
            if counts_reads { 1500 } else { 0 },
            "{explained}"
        );
        Ok(())
    })
}

#[test]
fn a_connection_that_is_answered_and_closed_within_fast_opens_round_trip_is_counted() -> Result<()> {
    counting(|lab| {
        let agent = lab.agent(&QUICK)?;
        let network = Network::new()?;
        // Turns Fast Open on for clients and for all listeners, with no need for a cookie.
        network.set("ipv4/tcp_fastopen", "0x607")?;
        let mut pair = Pair::on(&lab, &network, "fast", FAMILIES[0])?;
        pair.client.connect_special(Special::FastOpen, pair.to, "all", 4)?;
        pair.server.take(&Step::Accept { set: "all".into(), count: 4 })?;
        pair.server.each("all", &[Read(1), Write(10)])?;
        pair.server.close("all")?;
        expect_by(&agent, OPENED, &[("pod", "server")], "process", "server=4")
    })
}

/// After the next census, the connections that the server's pod has accepted must be exactly `wanted`, by process.
fn expect_opens(agent: &Agent, wanted: &str) -> Result<()> {
    expect_now(agent, OPENED, &agent.fresh_metrics()?.by(OPENED, &[("pod", "server")], "process"), wanted)
}

#[test]
fn a_child_that_only_inherited_a_listener_does_not_get_its_opens() -> Result<()> {
    counting(|lab| {
        let agent = lab.agent(&QUICK)?;
        let mut pair = Pair::new(&lab, "heir", FAMILIES[0])?;
        pair.server.take(&Step::Fork { name: "helper".into(), pid: None })?;
        agent.fresh_metrics()?;
        pair.connect("all", 5)?;
        expect_opens(&agent, "server=5")
    })
}

#[test]
fn under_socket_activation_the_opens_go_to_the_service_once_it_has_served_one() -> Result<()> {
    counting(|lab| {
        let agent = lab.agent(&QUICK)?;
        let mut pair = Pair::new(&lab, "activated", FAMILIES[0])?;
        pair.server.take(&Step::Serve { name: "service".into() })?;
        for (count, wanted) in [(1, "server=1"), (7, "server=1 service=7")] {
            pair.client.take(&Step::Connect { set: "all".into(), to: pair.to, count, wait: true })?;
            pair.client.each("all", &[ReadToEnd])?;
            expect_opens(&agent, wanted)?;
        }
        Ok(())
    })
}

#[test]
fn a_process_whose_main_thread_has_exited_keeps_its_sockets_and_descriptors() -> Result<()> {
    counting(|lab| {
        let agent = lab.agent(&QUICK)?;
        let mut pair = Pair::new(&lab, "headless", FAMILIES[0])?;
        pair.connect("all", 5)?;
        pair.client.take(&Step::LeaveToThreads { threads: 8 })?;
        agent.fresh_metrics()?;
        expect(&agent, &[("process", "client")], "held established=5; opened outbound=5")?;
        let labels = [("process", "client"), ("type", "tcp")];
        assert_eq!(agent.fresh_metrics()?.count("kleak_descriptors", &labels), 5);
        Ok(())
    })
}

#[test]
fn an_agent_in_a_time_namespace_gives_the_true_age() -> Result<()> {
    let lab = Lab::new()?;
    let mut command = lab.tool("unshare")?;
    command.args(["--time", "--boottime=86400", "--monotonic=86400", "--kill-child"]);
    let agent = Agent::start(command.arg(lab.binary()).arg("agent").args(QUICK), lab.folder())?;
    let (began, mut pair) = (std::time::Instant::now(), Pair::new(&lab, "shifted", FAMILIES[0])?);
    pair.connect("all", 1)?;
    agent.fresh_metrics()?;
    let explained = lab.json(&["explain", "shifted/client"])?;
    let age = explained["groups"][0]["samples"][0]["age_seconds"].as_f64();
    assert!(age.is_some_and(|age| age <= began.elapsed().as_secs_f64() + 1.0), "{explained}");
    Ok(())
}
