//! What a pass over 100,000 goroutines costs.

use std::{fs, path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};

use crate::{
    go::{Build, NEWEST, Program},
    lab::Lab,
    shell::{PATIENCE, eventually},
};

const GOROUTINES: u32 = 100_000;
const BUDGET: Duration = Duration::from_millis(250);
/// Twice what a pass at the budget takes with its rest, so that no pass is left out and lowers the average.
const INTERVAL: Duration = Duration::from_secs(2);
const PASSES: u32 = 5;

/// Prints the CPU time of this `kleak`'s reader thread for each pass, and its peak memory. Fails over the budget.
pub fn goroutines(kleak: PathBuf) -> Result<()> {
    let lab = Lab::with(kleak)?;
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
    let process = PathBuf::from(format!("/proc/{}", agent.process.pid()));
    let before = reader_time(&process)?;
    std::thread::sleep(INTERVAL * PASSES);
    let per_pass = reader_time(&process)?.saturating_sub(before) / PASSES;
    is_counted()?;

    let status = fs::read_to_string(process.join("status"))?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no VmHWM")?.trim();
    println!(
        "{count} goroutines: {per_pass:.0?} of CPU a pass (budget {BUDGET:?}); the agent peaked at {peak}"
    );
    ensure!(per_pass <= BUDGET, "a pass over {count} goroutines took {per_pass:?} of CPU");
    Ok(())
}

fn reader_time(process: &std::path::Path) -> Result<Duration> {
    for task in fs::read_dir(process.join("task"))? {
        let task = task?.path();
        if fs::read_to_string(task.join("comm")).is_ok_and(|name| name.trim() == "goroutines") {
            let times = fs::read_to_string(task.join("schedstat"))?;
            return Ok(Duration::from_nanos(times.split(' ').next().unwrap_or_default().parse()?));
        }
    }
    anyhow::bail!("the agent has no thread called goroutines")
}
