//! What `--state` costs at 100,000 sockets.

use std::{fs, time::Duration};

use anyhow::Result;

use super::{populate::populate, report::figure_line};
use crate::lab::{Lab, Network, process};

/// A tenth of this window has passed at every second census, which therefore saves.
const TIMES: [&str; 4] = ["--window", "16s", "--interval", "1s"];
const CENSUSES_PER_SAVE: f64 = 2.0;
const MEASURED: Duration = Duration::from_secs(20);

pub fn run(lab: &Lab) -> Result<()> {
    let _pods = populate(lab, &Network::new()?, 100, 100_000)?;
    let state = lab.folder().join("state");
    // The machine's speed drifts by more than a save costs, so the two agents run at the same time.
    let (without, with) = std::thread::scope(|scope| {
        let without = scope.spawn(|| measure(lab, &["--socket", &lab.path("without.sock")]));
        let with = measure(lab, &["--state", &state.to_string_lossy()])?;
        anyhow::Ok((without.join().expect("measuring does not panic")?, with))
    })?;
    let figure = format!(
        "{:.0} ms of CPU, a file of {:.1} MiB, and {:.1} MiB more RSS",
        (with.0 - without.0) * CENSUSES_PER_SAVE,
        fs::metadata(&state)?.len() as f64 / f64::from(1 << 20),
        with.1 - without.1
    );
    figure_line("One save of the state of 100,000 sockets", &figure);
    Ok(())
}

/// The milliseconds of CPU for each census, and the highest RSS in MiB.
fn measure(lab: &Lab, flags: &[&str]) -> Result<(f64, f64)> {
    let agent = lab.agent(&[&TIMES, flags].concat())?;
    let pid = agent.process.pid();
    let read =
        || anyhow::Ok((agent.fresh_metrics()?.sum("kleak_censuses_total", &[]), process::cpu_time(pid)?));
    process::reset_peak_memory(pid)?;
    let before = read()?;
    std::thread::sleep(MEASURED);
    let after = read()?;
    let cpu = after.1.saturating_sub(before.1).as_secs_f64() * 1e3;
    Ok((cpu / (after.0 - before.0), process::memory(pid, "VmHWM")?))
}
