//! The census.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use xtask::{
    lab::{Lab, Network},
    shell::{PATIENCE, Run, eventually},
    workload::{Action::*, Puppet, Step},
};

use crate::{
    counting::counting,
    scene::{FAMILIES, Pair, QUICK, destination, expect, in_each_family},
};

/// Leaves the client with 7 established sockets, 5 in `CLOSE_WAIT`, 4 in `FIN_WAIT2`, 3 dead and 2 in `SYN_SENT`.
fn make_every_state(client: &mut Puppet, server: &mut Puppet, to: std::net::SocketAddr) -> Result<()> {
    for (set, count) in [("established", 7), ("close_wait", 5), ("fin_wait", 4), ("dead", 3)] {
        client.connect(server, to, set, count)?;
    }
    server.each("close_wait", &[Shutdown])?;
    client.each("close_wait", &[AwaitInput])?;
    client.each("fin_wait", &[Shutdown])?;
    server.each("fin_wait", &[AwaitInput])?;
    server.each("dead", &[LingerZero])?;
    server.close("dead")?;
    client.each("dead", &[AwaitHangUp])?;
    server.each("listeners", &[Deafen])?;
    client.take(&Step::Connect { set: "syn_sent".into(), to, count: 2, wait: false })?;
    // A second descriptor is no second connection.
    client.each("established", &[Duplicate(1)])
}

/// The scanned groups of one pod.
fn groups(scan: &Value, namespace: &str, pod: &str) -> Vec<Value> {
    let groups = scan["groups"].as_array().into_iter().flatten();
    groups.filter(|group| group["namespace"] == namespace && group["pod"] == pod).cloned().collect()
}

fn held(group: &Value) -> BTreeMap<String, u64> {
    let states = group["sockets"].as_object().into_iter().flatten();
    states
        .filter_map(|(state, count)| Some((state.clone(), count.as_u64().filter(|count| *count > 0)?)))
        .collect()
}

#[test]
fn each_state_is_counted_exactly_in_each_family() -> Result<()> {
    in_each_family(|pair, agent| {
        make_every_state(&mut pair.client, &mut pair.server, pair.to)?;
        pair.expect(
            agent,
            "held close_wait=5 dead=3 established=7 fin_wait=4 syn_sent=2; opened outbound=19",
            "held close_wait=4 established=7 fin_wait=5; opened inbound=19; closed inbound=3; sent abort=3",
        )?;
        let (metrics, port) = (agent.metrics()?, format!(":{}", pair.to.port()));
        assert_eq!(
            metrics
                .count("kleak_sockets", &[("destination", &destination(pair.to)), ("direction", "outbound")]),
            21
        );
        assert_eq!(metrics.count("kleak_sockets", &[("destination", &port), ("direction", "inbound")]), 16);
        Ok(())
    })
}

#[test]
fn sockets_older_than_the_agent_have_their_state_direction_and_destination() -> Result<()> {
    let lab = Lab::new()?;
    let mut pairs = Vec::new();
    for (index, address) in FAMILIES.iter().enumerate() {
        let mut pair = Pair::new(&lab, &index.to_string(), address)?;
        make_every_state(&mut pair.client, &mut pair.server, pair.to)?;
        // With no listener left, only the sockets themselves tell that they were accepted.
        pair.client.close("syn_sent")?;
        pair.server.close("listeners")?;
        pairs.push(pair);
    }
    let scan = lab.json(&["scan"])?;
    for (index, pair) in pairs.iter().enumerate() {
        let brief = |pod| {
            let brief =
                |group: &Value| json!([group["direction"], group["destination"], group["pids"], held(group)]);
            groups(&scan, &index.to_string(), pod).iter().map(brief).collect::<Vec<_>>()
        };
        let outbound = json!({"established": 7, "close_wait": 5, "fin_wait": 4, "dead": 3});
        assert_eq!(
            brief("client"),
            [json!(["outbound", destination(pair.to), [pair.client.pid()], outbound])]
        );
        let inbound = json!({"established": 7, "close_wait": 4, "fin_wait": 5});
        assert_eq!(
            brief("server"),
            [json!(["inbound", format!(":{}", pair.to.port()), [pair.server.pid()], inbound])]
        );
    }
    Ok(())
}

#[test]
fn the_census_agrees_with_ss_but_for_dead_descriptors() -> Result<()> {
    let lab = Lab::new()?;
    let pod = lab.pod("oracle/both")?;
    let (mut client, mut server) = (pod.puppet("client")?, pod.puppet("server")?);
    let mut random = fastrand::Rng::with_seed(7);
    for address in FAMILIES {
        let to = server.listen(address)?;
        client.connect(&mut server, to, "more", random.usize(20..60))?;
        make_every_state(&mut client, &mut server, to)?;
        // The next round uses these sets again, and must not touch these sockets. So empty the sets, and let a second
        // descriptor keep each socket open.
        for set in ["close_wait", "fin_wait", "dead"] {
            for puppet in [&mut client, &mut server] {
                puppet.each(set, &[Duplicate(1)])?;
                puppet.close(set)?;
            }
        }
    }

    let mut oracle = BTreeMap::<(u64, String), u64>::new();
    for line in pod.command("ss")?.args(["--tcp", "--numeric", "--processes", "--no-header"]).read()?.lines()
    {
        let state = match line.split(' ').next() {
            Some("ESTAB") => "established",
            Some("SYN-SENT") => "syn_sent",
            Some("CLOSE-WAIT") => "close_wait",
            Some("FIN-WAIT-1" | "FIN-WAIT-2") => "fin_wait",
            _ => panic!("unexpected line from ss: {line}"),
        };
        let pid = line.split("pid=").nth(1).and_then(|rest| rest.split(',').next()).unwrap().parse()?;
        *oracle.entry((pid, state.into())).or_default() += 1;
    }
    assert_eq!(oracle.len(), 7);
    oracle.insert((client.pid().into(), "dead".into()), 9);

    let mut census = BTreeMap::new();
    for group in groups(&lab.json(&["scan"])?, "oracle", "both") {
        for (state, count) in held(&group) {
            *census.entry((group["pids"][0].as_u64().unwrap(), state)).or_default() += count;
        }
    }
    assert_eq!(census, oracle);
    Ok(())
}

#[test]
fn payload_either_way_keeps_a_socket_fresh_and_keepalives_do_not() -> Result<()> {
    let lab = Lab::new()?;
    let agent = lab.agent(&[&QUICK[..], &["--stale-after", "4s"]].concat())?;
    let mut pair = Pair::new(&lab, "idle", FAMILIES[0])?;
    for (set, count) in [("silent", 5), ("sending", 3), ("receiving", 2)] {
        pair.connect(set, count)?;
        pair.client.each(set, &[Keepalive])?;
        pair.server.each(set, &[Keepalive])?;
    }
    pair.client.take(&Step::Connect {
        set: "refused".into(),
        to: "127.0.0.1:1".parse()?,
        count: 4,
        wait: true,
    })?;
    let began = std::time::Instant::now();
    eventually(PATIENCE, || {
        pair.client.each("sending", &[Write(1)])?;
        pair.server.each("receiving", &[Write(1)])?;
        let metrics = agent.fresh_metrics()?;
        let stale = |pod| metrics.by("kleak_stale_sockets", &[("pod", pod)], "state");
        let found = [stale("client"), stale("server")];
        ensure!(found == ["dead=4 established=5", "established=5"], "{found:?}");
        Ok(())
    })?;
    assert!(began.elapsed() > Duration::from_secs(3), "they were stale before their time");
    Ok(())
}

#[test]
fn a_refused_descriptor_keeps_its_destination_only_through_the_record() -> Result<()> {
    counting(|lab| {
        let mut client = lab.pod("refused/client")?.puppet("client")?;
        let mut refuse = |count, wait| {
            client.take(&Step::Connect { set: "all".into(), to: "127.0.0.9:81".parse()?, count, wait })
        };
        // A blocking connect erases the peer's port when it fails; a non-blocking one does not.
        refuse(2, true)?;
        refuse(3, false)?;
        let agent = lab.agent(&QUICK)?;
        refuse(4, true)?;
        expect(&agent, &[("destination", "unknown")], "held dead=2")?;
        expect(&agent, &[("destination", "127.0.0.9:81")], "held dead=7; received refused=4")
    })
}

#[test]
fn one_look_can_tell_how_long_ago_a_connect_was_refused() -> Result<()> {
    let lab = Lab::new()?;
    let mut client = lab.pod("refused/client")?.puppet("client")?;
    for wait in [true, false] {
        client.take(&Step::Connect { set: "all".into(), to: "127.0.0.9:81".parse()?, count: 2, wait })?;
    }
    std::thread::sleep(Duration::from_millis(1100));
    for (stale_after, stale) in [("1s", json!({"dead": 2})), ("10m", json!({}))] {
        let groups = groups(&lab.json(&["scan", "--stale-after", stale_after])?, "refused", "client");
        assert_eq!(groups.iter().map(|group| &group["stale"]).collect::<Vec<_>>(), [&stale; 2]);
    }
    Ok(())
}

#[test]
fn waiting_connections_belong_to_the_listener_whether_or_not_it_speaks_mptcp() -> Result<()> {
    counting(|lab| {
        let network = Network::new()?;
        let mut client = lab.outside(&network)?.puppet("client")?;
        let mut servers = Vec::new();
        let mut start = |name: &'static str, mptcp| -> Result<()> {
            let mut server = lab.pod_on(&network, &format!("queue/{name}"))?.puppet("server")?;
            let port = server.take(&Step::Listen { address: "[::]:0".parse()?, backlog: 16, mptcp })?;
            servers.push((name, server, std::net::SocketAddr::from(([127, 0, 0, 1], port.try_into()?))));
            Ok(())
        };
        start("old-tcp", false)?;
        start("old-mptcp", true)?;
        let agent = lab.agent(&QUICK)?;
        start("new-tcp", false)?;
        start("new-mptcp", true)?;
        for (name, server, to) in &mut servers {
            client.take(&Step::Connect { set: "all".into(), to: *to, count: 9, wait: true })?;
            server.take(&Step::Accept { set: "all".into(), count: 3 })?;
            expect(
                &agent,
                &[("pod", name), ("process", "server")],
                "held established=3; opened inbound=9; queued inbound=6",
            )?;
        }
        Ok(())
    })
}

#[test]
fn the_payload_counts_tell_requests_from_pings_and_from_broadcasts() -> Result<()> {
    let lab = Lab::new()?;
    let _agent = lab.agent(&["--window", "8s"])?;
    let mut pairs = Vec::new();
    for (name, sent, received) in [("asks", 300, 0), ("pings", 10, 10), ("listens", 0, 300)] {
        let mut pair = Pair::new(&lab, name, "127.0.0.1:0")?;
        pair.connect("pool", 20)?;
        pairs.push((pair, sent, received));
    }
    eventually(PATIENCE, || {
        for (pair, sent, received) in &mut pairs {
            pair.client.each("pool", &[Write(*sent)])?;
            pair.server.each("pool", &[Write(*received)])?;
        }
        std::thread::sleep(Duration::from_millis(300));
        let all = lab.json(&["findings", "--all"])?;
        let notes = all["notes"].as_array().into_iter().flatten();
        let unused =
            notes.filter(|note| note["summary"].as_str().is_some_and(|it| it.starts_with("20 unused")));
        let mut names: Vec<_> = unused.map(|note| format!("{} {}", note["namespace"], note["pod"])).collect();
        names.sort();
        ensure!(names == [r#""listens" "client""#, r#""pings" "client""#], "{all}");
        Ok(())
    })
}
