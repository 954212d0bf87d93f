//! One whole pass beside `ss`, and memory, at 10,000 and 100,000 sockets.

use std::{process::Stdio, time::Instant};

use anyhow::{Result, ensure};

use super::{Report, figure_line, median, populate};
use crate::{
    lab::{Lab, Network, process},
    shell::Run,
};

const PODS: u32 = 100;
const ROUNDS: usize = 7;

struct Figures {
    pass: f64,
    ss: f64,
    /// In MiB: the process's highest while it runs passes, its peak at start-up, and the kernel's.
    resident: f64,
    peak: f64,
    kernel: f64,
    /// Before the sockets came, and after they have gone.
    before: f64,
    after: f64,
}

pub fn run(lab: impl Fn() -> Result<Lab>, report: &mut Report) -> Result<()> {
    let (small, large) = (measure(&lab()?, 10_000)?, measure(&lab()?, 100_000)?);
    for (sockets, figures) in [("10,000", &small), ("100,000", &large)] {
        let figure = format!(
            "{:.1} ms (ss -tnip: {:.0} ms); RSS {:.1} MiB, in the kernel {:.1} MiB",
            figures.pass * 1e3,
            figures.ss * 1e3,
            figures.resident,
            figures.kernel
        );
        figure_line(&format!("One pass over {sockets} sockets in {PODS} pods"), &figure);
    }
    let ratio = large.ss / large.pass;
    report.target("  against ss", &format!("{ratio:.1} times faster"), "15", ratio >= 15.0);
    let (time, memory) =
        (large.pass / small.pass, (large.resident + large.kernel) / (small.resident + small.kernel));
    report.target("  for 10 times the sockets", &format!("{time:.1} times the time"), "10", time <= 10.0);
    report.target("", &format!("{memory:.1} times the memory"), "10", memory <= 10.0);
    report.target(
        "RSS at 100,000 sockets, highest",
        &format!("{:.1} MiB", large.resident),
        "24",
        large.resident <= 24.0,
    );
    // History keeps each pod for a window more, at the price that the smaller run shows.
    let figure = format!("{:.1} MiB, from {:.1} before", large.after, large.before);
    report.target(
        "  after they have gone",
        &figure,
        "that after 10,000, and 1",
        large.after <= small.after + 1.0,
    );
    report.target("Start-up peak", &format!("{:.1} MiB", large.peak), "40", large.peak <= 40.0);
    Ok(())
}

fn measure(lab: &Lab, sockets: u32) -> Result<Figures> {
    // On one network a single `ss` sees every socket, which is its best case.
    let network = Network::new()?;
    let agent = lab.agent(&["--interval", "1s"])?;
    let pid = agent.process.pid();
    let peak = process::memory(pid, "VmHWM")?;
    // This restarts the process's high-water mark.
    std::fs::write(format!("/proc/{pid}/clear_refs"), "5")?;
    let before = process::memory(pid, "VmRSS")?;
    let pods = populate(lab, &network, PODS, sockets)?;

    let mut ss = lab.outside(&network)?.command("ss")?;
    ss.arg("-tnip");
    let seen = ss.read()?.lines().filter(|line| line.starts_with("ESTAB")).count();
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let metrics = agent.fresh_metrics()?;
        let counted = metrics.count("kleak_sockets", &[]);
        ensure!(
            counted == u64::from(sockets) && seen as u64 == counted,
            "of {sockets} sockets kleak saw {counted}, ss {seen}"
        );
        ours.push(metrics.sum("kleak_census_duration_seconds", &[]));

        agent.pause()?;
        let began = Instant::now();
        ss.stdout(Stdio::null()).run()?;
        theirs.push(began.elapsed().as_secs_f64());
        agent.resume()?;
    }
    let (resident, kernel) = (process::memory(pid, "VmHWM")?, process::kernel_memory(pid)?);
    drop(pods);
    agent.fresh_metrics()?;
    let after = process::memory(pid, "VmRSS")?;
    Ok(Figures { pass: median(ours), ss: median(theirs), resident, peak, kernel, before, after })
}
