//! Three small pods that leak, beside a wide one that holds two idle connections to each of very many peers.

use std::{
    net::{Ipv4Addr, SocketAddrV4},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};

use super::{
    limit::MemoryLimit,
    report::{Report, figure_line, median},
};
use crate::{
    lab::{Agent, Lab},
    workload::{Puppet, Step},
};

const USUAL: u32 = 32_000;
/// A process may be limited to 20,000 descriptors, and kleak names up to 8,192 destinations of one.
const PEERS_OF_A_PROCESS: u16 = 8_000;
const LEAKS: u64 = 3;
const WINDOW: Duration = Duration::from_secs(16);
/// Each leak gains 64 sockets in a window.
const TICK: Duration = Duration::from_millis(250);
/// Alone on a node, such a leak is found in about two windows.
const WINDOWS_TO_FIND: u32 = 4;

pub fn run(lab: impl Fn() -> Result<Lab>, report: &mut Report) -> Result<()> {
    let (small, large) = (measure(&lab()?, USUAL, report)?, measure(&lab()?, 10 * USUAL, report)?);
    report.at_most_linear("peers", small, large);
    Ok(())
}

/// The seconds of a pass.
fn measure(lab: &Lab, peers: u32, report: &mut Report) -> Result<f64> {
    let _wide = wide_pod(lab, peers)?;
    let limit = MemoryLimit::new()?;
    let window = format!("--window={}s", WINDOW.as_secs());
    let agent = Agent::start(&mut limit.kleak(lab, &["agent", "--interval=1s", &window])?, lab.folder())?;

    let mut leaks = Vec::new();
    for index in 0..LEAKS {
        let pod = lab.pod(&format!("small/leak-{index}"))?;
        let mut server = lab.outside(pod.network())?.puppet("server")?;
        leaks.push((server.listen("127.0.0.1:5432")?, pod.puppet("app")?, server));
    }
    let (began, mut passes, mut found) = (Instant::now(), Vec::new(), 0);
    for tick in 1.. {
        leaks.iter_mut().try_for_each(|(to, app, server)| app.connect(server, *to, "leaked", 1))?;
        if tick % 8 == 0 {
            let metrics = agent.metrics()?;
            let counted = metrics.count("kleak_sockets", &[("namespace", "wide")]);
            ensure!(counted == 2 * u64::from(peers), "of {} idle sockets kleak saw {counted}", 2 * peers);
            passes.push(metrics.sum("kleak_census_duration_seconds", &[]));
            found = metrics.count("kleak_finding", &[("namespace", "small"), ("kind", "abandoned")]);
            if found == LEAKS || began.elapsed() > WINDOWS_TO_FIND * WINDOW {
                break;
            }
        }
        std::thread::sleep((TICK * tick).saturating_sub(began.elapsed()));
    }

    let (pass, peak) = (median(passes), limit.peak()?);
    figure_line(&format!("One pass beside a pod with {peers} peers"), &format!("{:.0} ms", pass * 1e3));
    let figure = format!("{found} after {:.1} windows", began.elapsed().div_duration_f64(WINDOW));
    report.target("  leaks found in small pods", &figure, &format!("all {LEAKS}"), found == LEAKS);
    report.at_most("  memory", peak, "MiB", 96.0);
    Ok(pass)
}

/// Its processes have different names, so that together they ask for more destinations than the node names.
fn wide_pod(lab: &Lab, peers: u32) -> Result<Vec<Puppet>> {
    let pod = lab.pod("wide/crawler")?;
    let process = |index: u32| {
        let mut app = pod.puppet(format!("crawler-{index}"))?;
        let first = u32::from(Ipv4Addr::new(127, 1, 0, 1)) + index * u32::from(PEERS_OF_A_PROCESS);
        let first = SocketAddrV4::new(first.into(), 443);
        for _ in 0..2 {
            app.take(&Step::ConnectToEach { set: "idle".into(), first, peers: PEERS_OF_A_PROCESS })?;
        }
        Ok(app)
    };
    (0..peers / u32::from(PEERS_OF_A_PROCESS)).map(process).collect()
}
