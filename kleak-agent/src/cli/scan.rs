//! `kleak scan`: one census, with no agent.

use std::{process::ExitCode, sync::PoisonError};

use anyhow::Result;
use kleak_core::{
    report::{Finding, GoDetail, GroupSummary, ProcessDetail},
    view::{self, groups::Scope, prose, schema, style},
};
use ratatui::text::{Line, Span};

use super::{
    options::{Format, MonitorOptions, Output},
    pods::Namespace,
};
use crate::monitor::Monitor;

/// On a terminal, more rows would push the worst ones off the screen.
const MAX_ROWS: usize = 20;
const MAX_PROCESSES: usize = 8;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    namespace: Namespace,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    monitor: MonitorOptions,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let mut settings = args.monitor.settings()?;
    settings.findings.one_look = true;
    let mut monitor = Monitor::start(settings)?;
    let (observation, _) = monitor.look()?;
    let detector = monitor.detector();
    let detector = detector.lock().unwrap_or_else(PoisonError::into_inner);
    let name = args.namespace.choose(&[])?;
    let (mut findings, mut groups) = (detector.findings(), detector.groups_in(&observation));
    let processes = detector.busiest(usize::MAX, |owner| name.spans(owner));
    let mut go = detector.go_processes(None);
    findings.retain(|finding| name.spans(&finding.owner));
    groups.retain(|group| name.spans(&group.owner));
    go.retain(|process| name.spans(&process.owner));
    view::groups::worst_first(&mut groups, &findings);
    match args.output.format {
        Format::Json => view::print(&view::json(&schema::Scan::new(&findings, &groups, &processes, &go))?)?,
        Format::Table => view::show(|width| lay_out(&findings, &groups, &processes, &go, width))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn lay_out(
    findings: &[Finding],
    groups: &[GroupSummary],
    processes: &[ProcessDetail],
    go: &[GoDetail],
    width: usize,
) -> Vec<Line<'static>> {
    let (max_rows, max_processes) =
        if width == view::UNLIMITED_WIDTH { (usize::MAX, usize::MAX) } else { (MAX_ROWS, MAX_PROCESSES) };
    let mut lines = Vec::new();
    if !groups.is_empty() {
        let shown: Vec<_> = groups.iter().take(max_rows).collect();
        lines.extend(view::groups::groups(&shown, Scope::Node, width).lines(width));
        if shown.len() < groups.len() {
            let more = format!("and {} more: `kleak scan | less -S` shows all", groups.len() - shown.len());
            lines.extend(prose::paragraph(&more, style::FAINT, width));
        }
        lines.push(Line::default());
    }
    if !processes.is_empty() {
        let shown = &processes[..processes.len().min(max_processes)];
        lines.extend(view::descriptors::processes(shown, Scope::Node).lines(width));
        lines.extend(view::document::lines(&[view::descriptors::fillings(shown)], width));
        lines.push(Line::default());
    }
    if !go.is_empty() {
        lines.extend(view::goroutines::overview(go).lines(width));
        lines.push(Line::default());
    }
    if !findings.is_empty() {
        lines.extend(view::findings::of_one_look(&findings.iter().collect::<Vec<_>>()).lines(width));
        // Say what each finding's process holds, unless the table of processes above has said it.
        let is_told =
            |pid: &u32| processes.iter().any(|it| it.process.id.pid == *pid && !it.targets.is_empty());
        for finding in findings.iter().filter(|finding| !finding.pids.iter().any(is_told)) {
            if let Some(targets) = finding.evidence.targets.as_deref().and_then(view::descriptors::targets) {
                let label = Span::styled(format!("{} holds ", finding.owner.process), style::STRONG);
                lines.extend(prose::labelled(label, &targets, style::PLAIN, width));
            }
        }
        lines.push(Line::default());
    }
    lines.extend(prose::headline(
        &format!("{}: ", view::groups::totals(groups)),
        view::findings::tally(findings),
        width,
    ));
    lines.extend(prose::paragraph(
        "This is one look. `kleak agent` also finds doubling, slow leaks and storms.",
        style::FAINT,
        width,
    ));
    lines
}
