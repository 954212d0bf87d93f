//! One process with 1,000 threads, and with 10,000.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::report::{Report, figure_line};
use crate::{
    lab::{Lab, process},
    workload::Step,
};

const USUAL: usize = 1_000;
/// The threads of the process when the agent first sees it, the main one included.
const AT_FIRST: usize = 16;
const SPAN: Duration = Duration::from_secs(10);

pub fn run(lab: impl Fn() -> Result<Lab>, report: &mut Report) -> Result<()> {
    let (small, large) = (measure(&lab()?, USUAL)?, measure(&lab()?, 10 * USUAL)?);
    report.at_most_linear("threads", small, large);
    Ok(())
}

/// The agent's seconds of CPU for one pass, wherever in the agent the threads are walked.
fn measure(lab: &Lab, threads: usize) -> Result<f64> {
    let agent = lab.agent(&["--interval=500ms", "--window=8s"])?;
    let mut app = lab.pod("shop/gateway")?.puppet("app")?;
    app.listen("127.0.0.1:80")?;
    // The agent visits the threads of a process only once it has seen their number rise.
    app.take(&Step::Threads { count: AT_FIRST - 1 })?;
    agent.fresh_metrics()?;
    app.take(&Step::Threads { count: threads - AT_FIRST })?;
    let metrics = agent.fresh_metrics()?;
    let counted = metrics.count("kleak_threads", &[("process", "app")]);
    ensure!(counted == threads as u64, "of {threads} threads kleak saw {counted}");

    let censuses = metrics.count("kleak_censuses_total", &[]);
    let before = process::cpu_time(agent.process.pid())?;
    std::thread::sleep(SPAN);
    let spent = process::cpu_time(agent.process.pid())?.saturating_sub(before);
    let pass = spent.as_secs_f64() / (agent.metrics()?.count("kleak_censuses_total", &[]) - censuses) as f64;
    figure_line(
        &format!("One pass over a process of {threads} threads"),
        &format!("{:.1} ms of CPU", pass * 1e3),
    );
    Ok(pass)
}
