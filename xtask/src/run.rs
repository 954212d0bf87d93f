//! `cargo xtask run`: builds the agent, runs it on this machine, and shows what it sees.

use std::{
    io::{BufRead, BufReader},
    os::unix::process::CommandExt,
    process::Stdio,
};

use anyhow::{Context, Result};
use clap::Parser;

use crate::{
    build, ebpf,
    lab::{Metrics, http_get, metrics_address},
    shell::{PATIENCE, as_root, eventually},
};

const BUSIEST: usize = 5;

/// Becomes `kleak agent ARGUMENTS`, or `kleak ARGUMENTS` if they begin with another command.
///
/// Replacing this process hands the terminal, the signals and the exit status to kleak.
pub fn run(arguments: &[String]) -> Result<()> {
    ebpf::build_if_changed()?;
    let binary = build::under_test()?;
    let mut kleak = as_root(&binary);
    let command = arguments.first().filter(|first| !first.starts_with('-'));
    if command.is_none() {
        kleak.arg("agent");
    }
    if command.is_none_or(|command| command == "agent") {
        let mut narrator = std::process::Command::new(build::xtask()?);
        // Its own process group keeps it from Ctrl-C, so that it relays the log to the end.
        narrator.arg("narrate").arg(&binary).stdin(Stdio::piped()).process_group(0);
        kleak.stderr(narrator.spawn()?.stdin.take().context("no pipe")?);
    }
    Err(kleak.args(arguments).exec()).context("cannot start kleak")
}

/// Relays the agent's log from standard input, and adds a summary once the agent is ready.
#[derive(Parser)]
pub struct Narrate {
    binary: String,
}

impl Narrate {
    /// Runs until the log ends.
    pub fn run(self) -> Result<()> {
        let mut told = false;
        for line in BufReader::new(std::io::stdin()).lines() {
            let line = line?;
            eprintln!("{line}");
            if let Some(address) = metrics_address(&line).filter(|_| !told) {
                told = true;
                let metrics = eventually(PATIENCE, || {
                    anyhow::ensure!(http_get(address, "/readyz")?.0 == 200, "the agent is not ready");
                    Metrics::parse(&http_get(address, "/metrics")?.1)
                });
                match metrics {
                    Ok(metrics) => {
                        println!("{}", self.summary(&format!("http://{address}/metrics"), &metrics));
                    }
                    Err(error) => eprintln!("no summary: {error:#}"),
                }
            }
        }
        Ok(())
    }

    fn summary(&self, url: &str, metrics: &Metrics) -> String {
        let mut groups = std::collections::BTreeMap::<String, f64>::new();
        for sample in metrics.select("kleak_sockets", &[]) {
            let label = |name: &str| sample.labels.get(name).map_or("", String::as_str);
            let place = if label("pod").is_empty() {
                "host".into()
            } else {
                format!("{}/{}", label("namespace"), label("pod"))
            };
            let group =
                format!("{place} {} {} {}", label("process"), label("direction"), label("destination"));
            *groups.entry(group).or_default() += sample.value;
        }
        let mut groups: Vec<_> = groups.into_iter().collect();
        groups.sort_by(|a, b| b.1.total_cmp(&a.1));

        let mut lines = vec![
            format!("\nMetrics:  {url}"),
            format!(
                "Sockets:  {} held in {} groups, {} stale",
                metrics.count("kleak_sockets", &[]),
                groups.len(),
                metrics.count("kleak_stale_sockets", &[])
            ),
        ];
        lines.extend(groups.iter().take(BUSIEST).map(|(group, count)| format!("{count:>12}  {group}")));
        lines.push(format!(
            "Findings: {} so far; new ones are logged here",
            metrics.count("kleak_finding", &[])
        ));
        lines.push(format!("Next:     sudo {} top   (Ctrl-C here stops the agent)\n", self.binary));
        lines.join("\n")
    }
}
