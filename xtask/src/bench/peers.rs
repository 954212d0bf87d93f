//! One process whose peers have all gone dead. Each peer is a candidate for a finding of its own, and a pass that
//! compares them in pairs grows with the square of their number.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Result, ensure};

use super::report::{Report, figure_line, median};
use crate::{
    lab::Lab,
    shell::{PATIENCE, eventually},
    workload::Action,
};

const USUAL: u32 = 100;
const ROUNDS: usize = 5;

pub fn run(lab: impl Fn() -> Result<Lab>, report: &mut Report) -> Result<()> {
    let (small, large) = (measure(&lab()?, USUAL)?, measure(&lab()?, 10 * USUAL)?);
    report.at_most_linear("peers", small, large);
    Ok(())
}

/// The seconds of a pass, once the agent reports the peers.
fn measure(lab: &Lab, peers: u32) -> Result<f64> {
    let agent = lab.agent(&["--interval=500ms", "--window=8s"])?;
    let pod = lab.pod("shop/gateway")?;
    let (mut client, mut server) = (pod.puppet("app")?, lab.outside(pod.network())?.puppet("server")?);
    let port = server.listen("0.0.0.0:0")?.port();
    for peer in 0..peers {
        let address = Ipv4Addr::from(u32::from(Ipv4Addr::new(127, 1, 0, 1)) + peer);
        client.connect(&mut server, SocketAddr::new(address.into(), port), "all", 1)?;
    }
    server.each("all", &[Action::Deafen])?;
    client.each("all", &[Action::Write(1)])?;
    eventually(PATIENCE, || {
        let stalled = agent.fresh_metrics()?.count("kleak_finding", &[("kind", "stalled")]);
        ensure!(stalled > 0, "kleak has not reported the dead peers");
        Ok(())
    })?;

    let one = |_| {
        let metrics = agent.fresh_metrics()?;
        let counted = metrics.count("kleak_sockets", &[]);
        ensure!(counted == u64::from(peers), "of {peers} sockets kleak saw {counted}");
        Ok(metrics.sum("kleak_census_duration_seconds", &[]))
    };
    let pass = median((0..ROUNDS).map(one).collect::<Result<_>>()?);
    figure_line(
        &format!("One pass over a process with {peers} dead peers"),
        &format!("{:.1} ms", pass * 1e3),
    );
    Ok(pass)
}
