//! A million sockets under the chart's memory limit, with `--state`: in one pod, and over 500.

use std::{
    net::SocketAddr,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use rustix::process::Signal;

use super::{
    limit::MemoryLimit,
    report::{Report, figure_line, median},
};
use crate::{
    lab::{Agent, Lab, Pod, process},
    shell::Run,
    workload::{Puppet, Special, Step},
};

const SOCKETS: u32 = 1_000_000;
const DESTINATIONS: u8 = 5;
const WINDOW: Duration = Duration::from_secs(32);
/// The small leak gains 64 sockets in a window, and the storm has 10 refusals a second.
const TICK: Duration = Duration::from_millis(500);

pub fn run(lab: impl Fn() -> Result<Lab>, report: &mut Report) -> Result<()> {
    // A process may be limited to 20,000 descriptors.
    for (pods, processes) in [(1, 100), (500, 1)] {
        measure(&lab()?, pods, processes, report)?;
    }
    Ok(())
}

fn measure(lab: &Lab, pods: u32, processes: u32, report: &mut Report) -> Result<()> {
    let pods: Vec<Pod> =
        (0..pods).map(|index| lab.pod(&format!("flood/pod-{index}"))).collect::<Result<_>>()?;
    let holders = pods.iter().flat_map(|pod| (0..processes).map(|_| pod.puppet("app")));
    let mut holders: Vec<Puppet> = holders.collect::<Result<_>>()?;

    let limit = MemoryLimit::new()?;
    let mut agent = start(lab, &limit)?;
    add(&mut holders, SOCKETS / 10)?;
    let tenth = pass(&agent, SOCKETS / 10)?;
    add(&mut holders, SOCKETS / 10 * 9)?;
    let whole = pass(&agent, SOCKETS)?;
    agent.process.end(Signal::KILL)?;
    let what = format!("One pass over 1,000,000 sockets in {} pods", pods.len());
    report.target(&what, &format!("{:.0} ms", whole * 1e3), "1,500", whole <= 1.5);
    report.at_most("  against 100,000", whole / tenth, "times the time", 10.0);
    report.at_most("  memory while they pile up", limit.peak()?, "MiB", 96.0);

    let limit = MemoryLimit::new()?;
    let agent = start(lab, &limit)?;
    let found = trouble(lab, &agent)?;
    pass(&agent, SOCKETS)?;
    report.at_most("  memory after a start in the middle", limit.peak()?, "MiB", 96.0);
    let kernel = process::kernel_memory(agent.process.pid())?;
    let resident = process::memory(agent.process.pid(), "VmRSS")?;
    figure_line("  of which", &format!("{kernel:.1} MiB in the kernel; RSS {resident:.1} MiB"));
    figure_line(
        "  a small leak and a reset storm found after",
        &format!("{:.1} windows", found.div_duration_f64(WINDOW)),
    );
    limit.kleak(lab, &["doctor"])?.read()?;
    pass(&agent, SOCKETS)?;
    let peak = limit.peak()?;
    report.target("  with doctor in the same cgroup", &format!("{peak:.1} MiB"), "below 128", peak < 128.0);
    Ok(())
}

fn start(lab: &Lab, limit: &MemoryLimit) -> Result<Agent> {
    let mut command =
        limit.kleak(lab, &["agent", "--interval=2s", &format!("--window={}s", WINDOW.as_secs())])?;
    Agent::start(command.arg("--state").arg(lab.folder().join("state")), lab.folder())
}

fn add(holders: &mut [Puppet], sockets: u32) -> Result<()> {
    let each = (sockets as usize / holders.len() / usize::from(DESTINATIONS)).try_into()?;
    for holder in holders {
        for host in 1..=DESTINATIONS {
            holder.connect_special(
                Special::Repaired,
                SocketAddr::from(([127, 0, 0, host], 80)),
                "all",
                each,
            )?;
        }
    }
    Ok(())
}

/// The seconds of a pass, each of which must count exactly so many `sockets`.
fn pass(agent: &Agent, sockets: u32) -> Result<f64> {
    let one = |_| {
        let metrics = agent.fresh_metrics()?;
        let others = metrics.count("kleak_sockets", &[("namespace", "small")]);
        let counted = metrics.count("kleak_sockets", &[]) - others;
        ensure!(counted == u64::from(sockets), "of {sockets} sockets kleak saw {counted}");
        Ok(metrics.sum("kleak_census_duration_seconds", &[]))
    };
    Ok(median((0..3).map(one).collect::<Result<_>>()?))
}

/// Plays a small leak and a reset storm until both are found.
fn trouble(lab: &Lab, agent: &Agent) -> Result<Duration> {
    let pod = lab.pod("small/leak")?;
    let (mut leaker, mut server) = (pod.puppet("app")?, lab.outside(pod.network())?.puppet("server")?);
    let (to, mut refused) = (server.listen("127.0.0.1:5432")?, lab.pod("small/storm")?.puppet("app")?);
    let began = Instant::now();
    for tick in 1.. {
        leaker.connect(&mut server, to, "leaked", 1)?;
        refused.take(&Step::Connect { set: "retries".into(), to, count: 5, wait: true })?;
        refused.close("retries")?;
        if tick % 4 == 0 {
            let found = agent.metrics()?.by("kleak_finding", &[("namespace", "small")], "kind");
            if found == "abandoned=1 reset_storm=1" {
                break;
            }
            ensure!(began.elapsed() < 5 * WINDOW, "beside the million, kleak found only: {found}");
        }
        std::thread::sleep((TICK * tick).saturating_sub(began.elapsed()));
    }
    Ok(began.elapsed())
}
