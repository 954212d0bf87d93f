//! Runs cases side by side, and prints whether each passed.

use std::time::Instant;

use anyhow::{Result, ensure};

use super::agent;

pub type Case = (&'static str, fn() -> Result<()>);

/// Cases that run side by side. `a => b` is a chain, in which `b` runs after `a` has passed.
macro_rules! stage {
    ($($($case:path)=>+),* $(,)?) => { &[$(&[$((stringify!($case), $case)),+]),*] };
}
pub(super) use stage;

pub type Stage = &'static [&'static [Case]];

/// Whether `only` is empty, or the case's name has one of its words.
pub fn is_chosen((name, _): &Case, only: &[String]) -> bool {
    only.is_empty() || only.iter().any(|word| name.contains(word))
}

/// Runs the chosen cases of each stage, one stage after the other, until one has a failure.
pub fn run(stages: &[Stage], only: &[String]) -> Result<()> {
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
                scope.spawn(move || chain.iter().filter(|case| is_chosen(case, only)).all(run_case))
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
