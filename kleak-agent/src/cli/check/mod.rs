//! `kleak check`: a leak gate around any command.

mod cgroup;
mod child;
mod report_file;

use std::{
    ffi::OsString,
    fs::File,
    io,
    path::PathBuf,
    process::{Command, ExitCode},
    sync::PoisonError,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow};
use clap::ValueHint;
use kleak_core::{
    check::{Report, Tracker},
    findings::FindingKind,
    text,
    view::{self, Screen},
};

use self::{
    cgroup::Cgroup,
    child::{Child, Signals},
    report_file::ReportFile,
};
use super::{
    options::{Format, MonitorOptions, Output, Record, Stacks, Usage},
    values::{self, List},
};
use crate::{kernel::requirements, logging::complain, monitor::Monitor, symbols};

const LEAK_FOUND: u8 = 3;
/// The status with which `env`, `timeout` and `docker run` tell their own failure from the command's.
pub const KLEAK_FAILED: u8 = 125;

#[derive(clap::Args)]
#[command(
    mut_arg("window", |arg| arg.default_value("10s")),
    mut_arg("cgroup", |arg| arg.help("Create the command's cgroup in this cgroup v2 directory [default: kleak's own]")),
    after_help = "Exit status: the command's own if it fails, else 3 on a leak or past --max-open, or 125 if kleak itself failed."
)]
pub struct Args {
    /// Fail on these kinds of finding, and only on these [default: every finding of class leak]
    #[arg(long, value_name = "KIND,...")]
    fail_on: Vec<List<values::Kind, ','>>,
    /// Also fail if a process ends with more than this many connections that it left open, idle keep-alives aside
    #[arg(long, value_name = "COUNT", allow_hyphen_values = true)]
    max_open: Option<u32>,
    /// Write the result to this file instead of standard error
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    record: Record,
    #[command(flatten)]
    stacks: Stacks,
    /// The command to run, with its arguments
    #[arg(required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    #[command(flatten)]
    monitor: MonitorOptions,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let mut settings = args.monitor.settings()?;
    settings.record.clone_from(&args.record.path);
    args.record.keep_apart(&[("--report", args.report.as_deref())])?;
    settings.is_check = true;
    // Only the user's own command is read, so stacks are on wherever the capability is held.
    // `--stacks` makes its lack an error.
    settings.stacks = args.stacks.is_on || symbols::check_privilege("--stacks").is_ok();
    let (rules, goroutines) = (settings.findings.clone(), settings.goroutines);
    let fail_on: Vec<FindingKind> = List::join(&args.fail_on).into_iter().map(|kind| kind.0).collect();
    if fail_on.contains(&FindingKind::Goroutines) && !goroutines {
        let cause = "--fail-on goroutines needs --goroutines, without which kleak does not read them";
        return Err(anyhow!(Usage(cause.into())));
    }
    requirements::enforce()?;

    let mut signals = Signals::catch()?;
    let prepare = |path: &PathBuf| {
        ReportFile::prepare(path).with_context(|| format!("cannot write {}", path.display()))
    };
    let file = args.report.as_ref().map(prepare).transpose()?;
    let cgroup = Cgroup::create(settings.cgroup.as_deref())?;
    settings.cgroup = Some(cgroup.path().to_owned());
    let mut monitor = Monitor::start(settings)?;
    // History starts from an empty cgroup, so all that the command opens is growth.
    monitor.pass()?;
    if let Some(status) = signals.interruption() {
        return Ok(status.into());
    }
    let mut tracker = Tracker::default();
    let (program, arguments) = args.command.split_first().context("name a command")?;
    let start = Instant::now();
    let child = match cgroup.inside(|| Command::new(program).args(arguments).spawn())? {
        Ok(process) => Child::supervise(process, signals)?,
        Err(error) => {
            complain(&anyhow!("cannot run {}: {error}", text::plain(program.as_encoded_bytes())));
            return Ok(child::not_started(&error).into());
        }
    };

    // Only now may the files of an earlier run change. If that fails, the command still gets to finish.
    let begun = monitor.begin_recording();
    let file = file.map(ReportFile::begin).transpose().context("cannot write the report");

    let mut report = Report::new(rules.window, fail_on, args.max_open);
    // If watching fails, the command still gets to finish.
    let watched = watch(&child, &cgroup, &mut monitor, rules.interval, goroutines, &mut report, &mut tracker);
    let status = child.wait()?;
    let mut left_open = tracker.finish(&rules);
    left_open.retain(|it| !cgroup.is_foreign(it.pids[0]));
    report.finish(start.elapsed(), status, left_open, cgroup.leftover_processes());
    drop(cgroup);

    let recorded = begun.and_then(|()| monitor.recorder().map_or(Ok(()), |recorder| recorder.finish()));
    let delivered = watched.and_then(|()| deliver(&report, args.output.format, file?)).and(recorded);
    let verdict = match delivered.inspect_err(complain) {
        Err(_) => KLEAK_FAILED,
        Ok(()) if report.fails() => LEAK_FOUND,
        Ok(()) => 0,
    };
    Ok(if status == 0 { verdict } else { status }.into())
}

fn watch(
    child: &Child,
    cgroup: &Cgroup,
    monitor: &mut Monitor,
    interval: Duration,
    goroutines: bool,
    report: &mut Report,
    tracker: &mut Tracker,
) -> Result<()> {
    let detector = monitor.detector();
    let mut took = Duration::ZERO;
    while !child.exits_within(interval.saturating_sub(took))? {
        let start = Instant::now();
        let (observation, changes) = monitor.look()?;
        tracker.record(&observation, program);
        report.record(&changes, &detector.lock().unwrap_or_else(PoisonError::into_inner), |pid| {
            cgroup.is_foreign(pid)
        });
        if goroutines {
            report.follow_reader(&observation);
        }
        took = start.elapsed();
    }
    monitor.settle();
    // A census has only the events from before it began. A child may still be exiting during the first, so take two.
    for _ in 0..2 {
        tracker.record(&monitor.census()?, program);
    }
    Ok(())
}

/// The file name of the process's executable.
fn program(pid: u32) -> Option<String> {
    Some(std::fs::read_link(format!("/proc/{pid}/exe")).ok()?.file_name()?.to_string_lossy().into_owned())
}

/// Writes the report to `file` and only its verdict to standard error. Without a file, all goes to standard error.
fn deliver(report: &Report, format: Format, file: Option<File>) -> Result<()> {
    let terminal = Screen::stderr();
    let whole = |screen: Screen| match format {
        Format::Json => view::json(&report.json()),
        Format::Table => Ok(screen.render(&report.lines(screen.width))),
    };
    let said = match file {
        Some(file) => {
            view::write(file, &whole(Screen::FILE)?).context("cannot write the report")?;
            terminal.render(&report.verdict(terminal.width))
        }
        None => whole(terminal)?,
    };
    view::write(io::stderr(), &said).context("cannot write to standard error")
}
