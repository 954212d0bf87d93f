//! What others on the node do to the agent's files, its log and its view of connections.

use std::{
    fs,
    io::BufRead,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use rustix::{
    process::Signal,
    thread::{CpuSet, sched_getcpu, sched_setaffinity},
};
use xtask::{
    lab::{Lab, Metrics, Running, http_get, metrics_address, process},
    shell::{PATIENCE, Run, eventually},
    workload::Action,
};

use crate::QUICK;

#[test]
fn a_log_that_nobody_reads_stops_neither_the_census_nor_the_end() -> Result<()> {
    let lab = Lab::new()?;
    let mut command = lab.kleak(&["agent", "--log-level", "debug"])?;
    let (reader, writer) = std::io::pipe()?;
    let mut agent = Running::start(command.args(QUICK).stdout(writer.try_clone()?).stderr(writer))?;
    drop(command);
    let mut log = std::io::BufReader::new(reader).lines();
    let address = log.find_map(|line| metrics_address(&line.ok()?)).context("no address")?;
    let metrics = || Metrics::parse(&http_get(address, "/metrics")?.1);

    // At the debug level each listener makes it write a line.
    let mut server = lab.pod("shop/cart")?.puppet("app")?;
    eventually(PATIENCE, || {
        (0..300).try_for_each(|_| server.listen("127.0.0.1:0").map(drop))?;
        server.close("listeners")?;
        ensure!(metrics()?.count("kleak_dropped_total", &[("reason", "log")]) > 0, "the log is not full");
        Ok(())
    })?;
    let before = metrics()?.count("kleak_censuses_total", &[]);
    eventually(PATIENCE, || {
        server.listen("127.0.0.1:0")?;
        ensure!(metrics()?.count("kleak_censuses_total", &[]) > before + 3, "the census has stopped");
        Ok(())
    })?;
    assert_eq!(agent.end(Signal::TERM)?.code(), Some(0));
    Ok(())
}

/// The census holds a reference to the file that it visits. If the owner exits just then, the agent does the last
/// close, which blocks for a socket that lingers. A test cannot stop a census at a chosen file, so this makes the race
/// likely: on one processor, it kills a process during a census, and nearly every descriptor of it is that socket.
#[test]
fn a_workload_that_ends_with_a_lingering_socket_does_not_stop_the_census() -> Result<()> {
    let lab = Lab::new()?;
    let mut processor = CpuSet::new();
    processor.set(sched_getcpu());
    // Children inherit it.
    sched_setaffinity(None, &processor)?;
    let agent = lab.agent(&QUICK)?;
    let pod = lab.pod("shop/uploader")?;
    let mut server = lab.outside(pod.network())?.puppet("server")?;
    let to = server.listen("127.0.0.1:80")?;
    for _ in 0..20 {
        let mut client = pod.puppet("client")?;
        client.connect(&mut server, to, "all", 1)?;
        client.each("all", &[Action::Flood, Action::LingerLong, Action::Duplicate(15_000)])?;
        let spent = || process::cpu_time(agent.process.pid());
        let (idle, began) = (spent()?, Instant::now());
        while spent()? < idle + Duration::from_millis(1) {
            ensure!(began.elapsed() < PATIENCE, "the census has stopped");
            std::thread::sleep(Duration::from_micros(200));
        }
        drop(client);
        assert_eq!(agent.fresh_metrics()?.count("kleak_sockets", &[]), 0);
    }
    Ok(())
}

#[test]
fn a_control_socket_that_is_deleted_comes_back() -> Result<()> {
    let lab = Lab::new()?;
    let socket = lab.path("run/kleak.sock");
    let mut agent = lab.agent(&["--socket", &socket])?;
    fs::remove_dir_all(lab.folder().join("run"))?;
    eventually(PATIENCE, || lab.json(&["findings", "--socket", &socket]))?;
    agent.process.end(Signal::TERM)?;
    assert!(!fs::exists(socket)?);
    Ok(())
}

#[test]
fn pods_keep_their_names_while_the_links_are_gone_and_the_agent_says_so_once() -> Result<()> {
    let lab = Lab::new()?;
    let agent = lab.agent(&QUICK)?;
    let listening = |pod: &str| {
        let mut app = lab.pod(&format!("shop/{pod}"))?.puppet("app")?;
        app.listen("127.0.0.1:80").map(|_| app)
    };
    let pods = || anyhow::Ok(agent.fresh_metrics()?.by("kleak_descriptors", &[("type", "listener")], "pod"));
    let _before = listening("before")?;
    assert_eq!(pods()?, "before=1");
    fs::remove_dir_all(lab.links())?;
    assert_eq!(pods()?, "before=1");
    fs::create_dir(lab.links())?;
    let _after = listening("after")?;
    assert_eq!(pods()?, "after=1 before=1");
    assert_eq!(agent.logged("cannot read the container links")?, 1);
    Ok(())
}

/// This is not in the `kernel` suite, because the VMs have no modules and so no netfilter. The rule lies in the pod's
/// own network namespace.
#[test]
fn connections_that_tproxy_hands_to_a_listener_are_counted() -> Result<()> {
    let lab = Lab::new()?;
    let agent = lab.agent(&QUICK)?;
    let pod = lab.pod("mesh/proxy")?;
    let outside = lab.outside(pod.network())?;
    let rule = "add table ip mesh; add chain ip mesh in { type filter hook prerouting priority mangle; }; \
                add rule ip mesh in tcp dport 443 tproxy to 127.0.0.1:15001";
    outside.command("/usr/sbin/nft")?.arg(rule).run()?;
    let (mut proxy, mut client) = (pod.puppet("proxy")?, outside.puppet("client")?);
    proxy.listen("127.0.0.1:15001")?;
    proxy.each("listeners", &[Action::Transparent])?;
    client.connect(&mut proxy, "127.0.0.9:443".parse()?, "all", 6)?;
    assert_eq!(agent.fresh_metrics()?.by("kleak_connections_opened_total", &[], "destination"), ":443=6");
    Ok(())
}
