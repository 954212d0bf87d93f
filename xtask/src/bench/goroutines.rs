//! What a pass over 100,000 goroutines costs.

use std::{fs, time::Duration};

use anyhow::{Result, ensure};

use super::report::{Report, figure_line};
use crate::{
    go::{Build, NEWEST},
    lab::{Lab, Program, process},
    shell::{PATIENCE, eventually},
};

const GOROUTINES: u32 = 100_000;
const BUDGET: Duration = Duration::from_millis(250);
/// The agent rests after each pass. This is twice a pass at the budget plus that rest, so that the agent skips no pass,
/// which would lower the average.
const INTERVAL: Duration = Duration::from_secs(2);
const PASSES: u32 = 5;

pub(super) fn run(lab: &Lab, report: &mut Report) -> Result<()> {
    let mut command = lab.pod("bench/goroutines")?.command(Build::new("parked", NEWEST).path()?)?;
    let mut program = Program::start(command.arg(GOROUTINES.to_string()))?;
    let count: u64 = program.ready()?.parse()?;
    let agent =
        lab.agent(&["--goroutines", "--interval", &humantime::format_duration(INTERVAL).to_string()])?;
    let is_counted = || {
        let counted = agent.metrics()?.count("kleak_goroutines", &[]);
        ensure!(counted == count, "kleak counts {counted} of {count} goroutines");
        Ok(())
    };
    eventually(PATIENCE, is_counted)?;

    // A census has just started a pass. Both readings fall in the rest between two.
    std::thread::sleep(INTERVAL / 2);
    let before = reader_time(agent.process.pid())?;
    std::thread::sleep(INTERVAL * PASSES);
    let per_pass = reader_time(agent.process.pid())?.saturating_sub(before) / PASSES;
    is_counted()?;

    let (figure, target) = (format!("{per_pass:.0?}"), format!("at most {BUDGET:?}"));
    report.target("CPU of a pass over 100,000 goroutines", &figure, &target, per_pass <= BUDGET);
    let resident = process::memory(agent.process.pid(), "VmRSS")?;
    figure_line("  resident memory meanwhile", &format!("{resident:.1} MiB"));
    Ok(())
}

fn reader_time(pid: u32) -> Result<Duration> {
    for task in fs::read_dir(format!("/proc/{pid}/task"))? {
        let task = task?.path();
        if fs::read_to_string(task.join("comm")).is_ok_and(|name| name.trim() == "goroutines") {
            let times = fs::read_to_string(task.join("schedstat"))?;
            return Ok(Duration::from_nanos(times.split(' ').next().unwrap_or_default().parse()?));
        }
    }
    anyhow::bail!("the agent has no thread called goroutines")
}
