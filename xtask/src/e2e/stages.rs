//! Runs cases side by side, and prints whether each passed.

use std::{collections::BTreeSet, time::Instant};

use anyhow::{Result, ensure};

use super::agent;

/// A test, with its name.
pub type Case = (&'static str, fn() -> Result<()>);

/// Chains of cases. The chains run side by side, and each stops at its first failure.
pub type Stage = &'static [&'static [Case]];

/// Runs the chosen cases of each stage, one stage after the other, until one has a failure.
pub fn run(stages: impl Iterator<Item = Stage>, chosen: &BTreeSet<&str>) -> Result<()> {
    let run_case = |(name, case): &Case| {
        let start = Instant::now();
        let result = case();
        match &result {
            Ok(()) => println!("ok      {name} ({:.0?})", start.elapsed()),
            Err(error) => println!("FAILED  {name}: {error:#}"),
        }
        result.is_ok()
    };
    for chains in stages {
        let passed = std::thread::scope(|scope| {
            let start = |chain: &'static [Case]| {
                scope.spawn(move || chain.iter().filter(|(name, _)| chosen.contains(name)).all(run_case))
            };
            let threads: Vec<_> = chains.iter().copied().map(start).collect();
            threads.into_iter().filter_map(|thread| thread.join().ok()).filter(|&passed| passed).count()
        });
        ensure!(
            passed == chains.len(),
            "a case failed. The agent's log:\n{}",
            agent::log().unwrap_or_default()
        );
    }
    Ok(())
}
