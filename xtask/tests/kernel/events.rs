//! The probes.

use anyhow::Result;
use xtask::{
    lab::{Agent, Lab},
    workload::{Action::*, Step},
};

use crate::{
    counting::{counting, expect_by},
    scene::{FAMILIES, Pair, QUICK, in_each_family},
};

#[test]
fn connections_are_opened_and_closed_once_on_each_side() -> Result<()> {
    in_each_family(|pair, agent| {
        for (set, count) in [("kept", 3), ("client_first", 11), ("server_first", 6)] {
            pair.connect(set, count)?;
        }
        pair.client.close("client_first")?;
        pair.server.each("client_first", &[ReadToEnd])?;
        pair.server.close("client_first")?;
        pair.server.close("server_first")?;
        pair.client.each("server_first", &[ReadToEnd])?;
        pair.client.close("server_first")?;
        pair.expect(
            agent,
            "held established=3; opened outbound=20; closed outbound=17",
            "held established=3; opened inbound=20; closed inbound=17",
        )
    })
}

#[test]
fn a_write_that_fails_after_the_fin_is_a_broken_pipe_even_while_the_descriptor_is_held() -> Result<()> {
    in_each_family(|pair, agent| {
        for (set, count) in [("closed", 5), ("held", 2)] {
            pair.connect(set, count)?;
            pair.server.close(set)?;
            pair.client.each(set, &[AwaitInput, Write(10), AwaitHangUp])?;
            assert_eq!(pair.client.failures(set, Write(10))?, count);
        }
        pair.client.close("closed")?;
        let server = "opened inbound=7; closed inbound=7; sent other=7";
        pair.expect(
            agent,
            "held dead=2; opened outbound=7; closed outbound=5; wrote broken_pipe=7; received error=7",
            server,
        )?;
        pair.client.close("held")?;
        pair.expect(
            agent,
            "opened outbound=7; closed outbound=7; wrote broken_pipe=7; received error=7",
            server,
        )
    })
}

#[test]
fn tls_goodbye_is_not_a_broken_pipe() -> Result<()> {
    in_each_family(|pair, agent| {
        pair.connect("all", 8)?;
        pair.server.close("all")?;
        // Reading on gives EOF again, and must not pass for having run into the reset.
        pair.client.each("all", &[ReadToEnd, Write(24), AwaitHangUp, ReadToEnd])?;
        pair.client.close("all")?;
        pair.expect(
            agent,
            "opened outbound=8; closed outbound=8; wrote unnoticed=8; received unnoticed=8",
            "opened inbound=8; closed inbound=8; sent other=8",
        )
    })
}

#[test]
fn a_write_to_a_peer_that_only_half_closed_is_delivered() -> Result<()> {
    in_each_family(|pair, agent| {
        pair.connect("all", 4)?;
        pair.client.each("all", &[Shutdown])?;
        pair.server.each("all", &[ReadToEnd, Write(3000)])?;
        pair.server.close("all")?;
        pair.client.each("all", &[ReadToEnd])?;
        pair.client.close("all")?;
        pair.expect(
            agent,
            "opened outbound=4; closed outbound=4",
            "opened inbound=4; closed inbound=4; wrote delivered=4",
        )
    })
}

#[test]
fn each_reset_has_its_cause_on_one_side_and_its_outcome_on_the_other() -> Result<()> {
    in_each_family(|pair, agent| {
        for (set, count, unread) in [("unread", 6, 81), ("goodbye", 5, 80), ("goodbye_and_fin", 2, 80)] {
            pair.connect(set, count)?;
            pair.server.each(set, &[Write(unread)])?;
            pair.client.each(set, &[AwaitInput])?;
        }
        pair.server.each("goodbye_and_fin", &[Shutdown])?;
        pair.connect("abort", 3)?;
        pair.client.each("abort", &[LingerZero])?;
        for set in ["unread", "goodbye", "goodbye_and_fin", "abort"] {
            pair.client.close(set)?;
            pair.server.each(set, &[AwaitHangUp])?;
        }
        assert_eq!(pair.server.failures("unread", Read(1))?, 6);
        for set in ["unread", "goodbye", "goodbye_and_fin", "abort"] {
            pair.server.close(set)?;
        }
        let mut nobody = pair.to;
        nobody.set_port(1);
        assert_eq!(
            pair.client.take(&Step::Connect { set: "refused".into(), to: nobody, count: 9, wait: true })?,
            9
        );
        pair.client.close("refused")?;
        pair.expect(
            agent,
            "opened outbound=16; closed outbound=16; sent abort=3 goodbye=7 unread_data=6; received refused=9",
            "opened inbound=16; closed inbound=16; received error=6 unnoticed=10",
        )
    })
}

/// The kernel aborts such a socket through `tcp_reset`, the function for received resets, and then sends one.
#[test]
fn data_that_reaches_a_closing_orphan_is_a_reset_sent_and_not_one_received() -> Result<()> {
    counting(|lab| {
        let agent = lab.agent(&QUICK)?;
        let network = xtask::lab::Network::new()?;
        // Above a minute, a closed socket stays whole in FIN_WAIT2 instead of shrinking to a time-wait socket.
        network.set("ipv4/tcp_fin_timeout", "120")?;
        let mut client = lab.pod_on(&network, "orphan/client")?.puppet("client")?;
        let mut server = lab.outside(&network)?.puppet("server")?;
        let to = server.listen(FAMILIES[0])?;
        client.connect(&mut server, to, "all", 5)?;
        client.close("all")?;
        // One probe takes back what another has counted. QEMU can hold a processor between the two for a whole census.
        agent.pause()?;
        server.each("all", &[ReadToEnd, Write(100), AwaitHangUp])?;
        agent.resume()?;
        crate::scene::expect(&agent, &[], "opened outbound=5; closed outbound=5; sent other=5")
    })
}

#[test]
fn a_socket_older_than_the_agent_has_its_resets_counted_but_is_not_closed() -> Result<()> {
    counting(|lab| {
        let mut pair = Pair::new(&lab, "old", FAMILIES[0])?;
        pair.connect("all", 4)?;
        let agent = lab.agent(&QUICK)?;
        pair.server.close("all")?;
        pair.client.each("all", &[AwaitInput, Write(1), AwaitHangUp])?;
        assert_eq!(pair.client.failures("all", Write(1))?, 4);
        pair.client.close("all")?;
        pair.expect(&agent, "wrote broken_pipe=4; received error=4", "sent other=4")
    })
}

/// Closes 5, 4, 3, 2 and 1 sockets in the five states, and says whether the `tcp_close` probe is attached.
pub fn check_closes_by_state(lab: &Lab, agent: &Agent) -> Result<bool> {
    let mut pair = Pair::new(lab, "closes", FAMILIES[0])?;
    for (set, count) in [("established", 5), ("close_wait", 4), ("fin_wait", 3)] {
        pair.connect(set, count)?;
    }
    pair.server.close("close_wait")?;
    pair.client.each("close_wait", &[AwaitInput])?;
    pair.client.each("fin_wait", &[Shutdown])?;
    pair.client.take(&Step::Connect {
        set: "dead".into(),
        to: "127.0.0.1:1".parse()?,
        count: 2,
        wait: true,
    })?;
    pair.server.each("listeners", &[Deafen])?;
    pair.client.take(&Step::Connect { set: "syn_sent".into(), to: pair.to, count: 1, wait: false })?;
    for set in ["established", "close_wait", "fin_wait", "dead", "syn_sent"] {
        pair.client.close(set)?;
    }
    let attached = agent.fresh_metrics()?.count("kleak_probe_attached", &[("probe", "tcp_close")]) == 1;
    let wanted = if attached { "close_wait=4 dead=2 established=5 fin_wait=3 syn_sent=1" } else { "" };
    expect_by(agent, "kleak_closes_total", &[("pod", "client")], "state", wanted)?;
    Ok(attached)
}

#[test]
fn closes_are_counted_by_state_or_the_agent_says_once_that_they_are_not() -> Result<()> {
    counting(|lab| {
        let agent = lab.agent(&QUICK)?;
        let attached = check_closes_by_state(&lab, &agent)?;
        assert_eq!(agent.log()?.matches("refused the tcp_close probe").count(), usize::from(!attached));
        assert_eq!(agent.get("/metrics")?.1.contains("kleak_closes_total"), attached);
        Ok(())
    })
}
