//! `cargo xtask bench`: what the release binary costs, beside its peers, in one run.

mod census;
mod churn;
mod files;
mod goroutines;
mod limit;
mod million;
mod neighbour;
mod node;
mod peers;
mod populate;
mod report;
mod rules;
mod services;
mod stacks;
mod state;
mod threads;

use anyhow::{Context, Result, ensure};

use self::report::Report;
use crate::{build, lab::Lab, tools};

/// A part of the benchmark.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Part {
    /// CPU per connection beside empty programs and tcplife, and no cost on open connections
    Churn,
    /// One pass beside ss, and memory
    Census,
    /// 1,000,000 sockets in 128 MiB
    Million,
    /// One pass over a process with 100 dead peers, and with 1,000
    Peers,
    /// Small leaks beside a pod with 32,000 idle peers, and with 320,000
    Neighbour,
    /// One pass over a process of 1,000 threads, and of 10,000
    Threads,
    /// Memory under 60,000 Services and endless answers
    Services,
    /// One pass over 1,000,000 open files, and memory
    Files,
    /// A full node at default settings
    Node,
    /// A pass over 100,000 goroutines
    Goroutines,
    /// A send of a process that --stacks traces, and of the others meanwhile
    Stacks,
    /// One save of --state
    State,
    /// The alerting rules in Prometheus, beside a plain sum
    Rules,
}

/// Runs `parts`, or all of them, and fails if a target is missed.
pub fn run(parts: &[Part]) -> Result<()> {
    let parts = if parts.is_empty() { <Part as clap::ValueEnum>::value_variants() } else { parts };
    // The rules need neither the agent nor root.
    let kleak = if let [Part::Rules] = parts {
        None
    } else {
        let kleak = build::become_root(build::measured()?)?;
        tools::apt(&["iproute2", "libbpf-tools"])?;
        Some(kleak)
    };
    let processor = std::fs::read_to_string("/proc/cpuinfo")?;
    let processor =
        processor.lines().find_map(|line| line.strip_prefix("model name\t: ")).unwrap_or("unknown processor");
    let kernel = rustix::system::uname();
    println!(
        "{processor}, {} cores, Linux {}",
        std::thread::available_parallelism()?,
        kernel.release().to_string_lossy()
    );

    let mut report = Report::default();
    for part in parts {
        let lab = || Lab::with(kleak.clone().context("kleak was not built")?);
        match part {
            Part::Churn => churn::run(&lab()?, &mut report)?,
            Part::Census => census::run(lab, &mut report)?,
            Part::Million => million::run(lab, &mut report)?,
            Part::Peers => peers::run(lab, &mut report)?,
            Part::Neighbour => neighbour::run(lab, &mut report)?,
            Part::Threads => threads::run(lab, &mut report)?,
            Part::Services => services::run(&lab()?, &mut report)?,
            Part::Files => files::run(lab, &mut report)?,
            Part::Goroutines => goroutines::run(&lab()?, &mut report)?,
            Part::Stacks => {
                stacks::run(&lab()?, &mut report)?;
                stacks::system_calls(&lab()?, &mut report)?;
                stacks::breakpoints(&lab()?, &mut report)?;
            }
            Part::Node => node::run(&lab()?, &mut report)?,
            Part::State => state::run(&lab()?)?,
            Part::Rules => rules::run(&mut report)?,
        }
    }
    ensure!(report.missed == 0, "{} targets were missed", report.missed);
    Ok(())
}
