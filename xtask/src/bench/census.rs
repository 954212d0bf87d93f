//! One whole pass beside `ss`, and memory, at 10,000 and 100,000 sockets.

use std::{
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};

use super::{
    populate::populate,
    report::{Report, figure_line, median},
};
use crate::{
    lab::{Lab, Network, process},
    shell::Run,
    workload::Step,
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
    report.at_most_linear("sockets", small.pass, large.pass);
    report.at_most(
        "",
        (large.resident + large.kernel) / (small.resident + small.kernel),
        "times the memory",
        10.0,
    );
    report.at_most("RSS at 100,000 sockets, highest", large.resident, "MiB", 24.0);
    given_back(&lab()?, report)?;
    report.at_most("Start-up peak", large.peak, "MiB", 40.0);
    without_main_thread(&lab()?)
}

fn measure(lab: &Lab, sockets: u32) -> Result<Figures> {
    // On one network a single `ss` sees every socket, which is its best case.
    let network = Network::new()?;
    let agent = lab.agent(&["--interval", "1s"])?;
    let pid = agent.process.pid();
    let peak = process::memory(pid, "VmHWM")?;
    process::reset_peak_memory(pid)?;
    let _pods = populate(lab, &network, PODS, sockets)?;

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
    Ok(Figures { pass: median(ours), ss: median(theirs), resident, peak, kernel })
}

/// Whether the agent gives its memory back when the sockets have gone. Only anonymous memory counts: the pages of the
/// executable stay resident once they have run, and the kernel can drop those.
fn given_back(lab: &Lab, report: &mut Report) -> Result<()> {
    const WINDOW: Duration = Duration::from_secs(16);
    let agent = lab.agent(&["--interval=1s", &format!("--window={}s", WINDOW.as_secs())])?;
    let after = |wait| {
        std::thread::sleep(wait);
        agent.metrics()?;
        process::memory(agent.process.pid(), "RssAnon")
    };
    let before = after(WINDOW / 2)?;
    let pods = populate(lab, &Network::new()?, PODS, 100_000)?;
    let during = after(WINDOW)?;
    drop(pods);
    // The history of a pod outlives it by a window.
    let (soon, later) = (after(WINDOW / 2)?, after(WINDOW * 3 / 2)?);
    figure_line("Anonymous memory before and with them", &format!("{before:.1} and {during:.1} MiB"));
    figure_line("  half a window after they have gone", &format!("{soon:.1} MiB"));
    let kept = (later - before) / (during - before);
    let figure = format!("{later:.1} MiB: {:.0}% of the rise is left", kept * 100.0);
    report.target("  two windows after", &figure, "10%", kept <= 0.1);
    Ok(())
}

/// When a process's main thread has ended, the kernel's iterator walks its descriptors once for each other thread.
fn without_main_thread(lab: &Lab) -> Result<()> {
    let agent = lab.agent(&["--interval", "1s"])?;
    let mut pods = populate(lab, &Network::new()?, 1, 10_000)?;
    let pass = || {
        let one = |_| Ok(agent.fresh_metrics()?.sum("kleak_census_duration_seconds", &[]));
        anyhow::Ok(median((0..ROUNDS).map(one).collect::<Result<_>>()?))
    };
    let usual = pass()?;
    pods[0].take(&Step::LeaveToThreads { threads: 64 })?;
    let headless = pass()?;
    let figure = format!("{:.1} ms, {:.1} times that with it", headless * 1e3, headless / usual);
    figure_line("10,000 sockets of 64 threads without the main one", &figure);
    Ok(())
}
