//! `kleak doctor`: what this machine and these privileges allow, and the fix for the rest.

use std::process::ExitCode;

use anyhow::{Context, Result};
use kleak_core::{
    text,
    view::{self, prose, style},
};
use ratatui::text::{Line, Span};
use serde::Serialize;

use super::options::{Format, MonitorOptions, Output, Stacks};
use crate::{
    kernel::{self, ProbeStatus, requirements},
    monitor::{Monitor, Settings},
    naming::Links,
    symbols,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    stacks: Stacks,
    #[command(flatten)]
    monitor: MonitorOptions,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Ok,
    /// The agent runs, and sees less.
    Warning,
    /// The agent cannot run.
    Failed,
}

#[derive(Serialize)]
struct Check {
    name: String,
    status: Status,
    detail: String,
}

impl Check {
    /// `result` says what was found, or the cause and its fix.
    fn new(name: &str, result: Result<String>, on_error: Status) -> Self {
        let (status, detail) =
            result.map_or_else(|error| (on_error, format!("{error:#}")), |found| (Status::Ok, found));
        Self { name: name.into(), status, detail }
    }
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let checks = examine(Settings { stacks: args.stacks.is_on, ..args.monitor.settings()? });
    let can_run = can_run(&checks);
    match args.output.format {
        Format::Json => view::print(&view::json(&serde_json::json!({ "ok": can_run, "checks": checks }))?)?,
        Format::Table => view::show(|width| {
            let mut lines = Vec::new();
            for check in &checks {
                let (word, style) = match check.status {
                    Status::Ok => ("ok", style::HEALTHY),
                    Status::Warning => ("warning", style::SYMPTOM),
                    Status::Failed => ("failed", style::LEAK),
                };
                let label = Span::styled(format!("{word:<8}{:<22}", check.name), style);
                lines.extend(prose::labelled(label, &check.detail, style::PLAIN, width));
            }
            let verdict = if can_run { "The agent can run here." } else { "The agent cannot run here." };
            lines.extend([Line::default(), Span::styled(verdict, style::STRONG).into()]);
            lines
        })?,
    }
    Ok(if can_run { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn can_run(checks: &[Check]) -> bool {
    checks.iter().all(|check| check.status != Status::Failed)
}

fn examine(mut settings: Settings) -> Vec<Check> {
    let mut checks: Vec<_> =
        requirements::ALL.iter().map(|(name, check)| Check::new(name, check(), Status::Failed)).collect();
    checks.push(Check::new("pid namespace", requirements::sees_every_process(), Status::Warning));
    checks.push(Check::new("cgroup v2", requirements::has_unified_cgroups(), Status::Warning));
    checks.push(Check::new("container links", links(&settings), Status::Warning));
    let ptrace = |name: &str| {
        let held = symbols::check_privilege(&format!("--{name}")).map(|()| "CAP_SYS_PTRACE is held".into());
        Check::new(name, held, Status::Failed)
    };
    if settings.goroutines {
        checks.push(ptrace("goroutines"));
    }
    if settings.stacks {
        checks.push(ptrace("stacks"));
        let breakpoints = kernel::try_breakpoint().map(|()| "hardware breakpoints can be set".into());
        let loss = "no hardware breakpoint can be set, so the line that starts leaked goroutines is not named, nor most callers in Node";
        checks.push(Check::new("breakpoints", breakpoints.context(loss), Status::Warning));
    }
    if !can_run(&checks) {
        return checks;
    }
    // Only a trial run shows whether the kernel accepts the programs.
    settings.findings.one_look = true;
    // Reading goroutines needs no kernel program, and would only make the trial wait.
    settings.goroutines = false;
    let census = Monitor::start(settings).and_then(|mut monitor| {
        for (probe, status) in monitor.probes() {
            let result = match status {
                ProbeStatus::Attached => Ok("attached".into()),
                ProbeStatus::Refused(cause) => Err(anyhow::anyhow!(probe.refusal(cause))),
            };
            checks.push(Check::new(&format!("probe {}", probe.name()), result, Status::Warning));
        }
        monitor.pass()?;
        Ok("the programs load, and one census ran".into())
    });
    checks.push(Check::new("trial run", census, Status::Failed));
    checks
}

fn links(settings: &Settings) -> Result<String> {
    let folder = settings.container_links.display();
    match Links::new(settings.container_links.clone()).refresh() {
        Ok(count) => Ok(format!("{folder} names {}", text::counted(count, "container"))),
        Err(error) => anyhow::bail!(
            "{folder}: {error}. Every process counts as the host's, which is right outside Kubernetes. \
             On a node, mount that folder or give --container-links"
        ),
    }
}
