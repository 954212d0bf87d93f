//! `kleak replay`: judges a recording.

use std::{fs::File, io::BufReader, path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, anyhow};

use super::{
    explain,
    options::{Format, Ignore, Output},
};
use crate::{
    control::{Answer, Request},
    findings::{Judge, Target},
    recording::Reader,
    text::counted,
    view::{self, schema},
};

#[derive(clap::Args)]
pub struct Args {
    /// A file that `kleak agent --record` or `kleak check --record` wrote
    #[arg(value_name = "FILE")]
    recording: PathBuf,
    /// Show the evidence on this pod, as `kleak explain` would have at the end
    #[arg(long, value_name = "NAMESPACE/POD", value_parser = explain::pod)]
    explain: Option<Target>,
    #[command(flatten)]
    ignore: Ignore,
    #[command(flatten)]
    output: Output,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let judge = replay(args).with_context(|| format!("cannot replay {}", args.recording.display()))?;
    let request = args.explain.clone().map_or(Request::Findings { all: true }, Request::Explain);
    match (request.answer(&judge).map_err(|error| anyhow!(error))?, args.output.format) {
        (Answer::Dossier(dossier), Format::Json) => view::print(&view::json(&schema::Explain::new(&dossier))?)?,
        (Answer::Dossier(dossier), _) => view::show(|width| view::explain::explain(&dossier, width))?,
        (_, Format::Json) => view::print(&view::json(&schema::Findings { findings: &judge.all() })?)?,
        _ => view::show(|width| view::findings::findings(&judge.all().iter().collect::<Vec<_>>(), width))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn replay(args: &Args) -> Result<Judge> {
    let (mut reader, mut settings) = Reader::open(BufReader::new(File::open(&args.recording)?))?;
    settings.ignore.extend(args.ignore.selectors());
    let mut judge = Judge::new(settings);
    while let Some(observation) = reader.next_observation()? {
        judge.observe(observation);
    }
    if reader.was_cut() {
        tracing::warn!("the recording is cut short, and was replayed up to the cut: {}", counted(reader.censuses, "census"));
    }
    if reader.skipped > 0 {
        let missing = counted(reader.skipped, "census");
        tracing::warn!("the recording lacks {missing} that the disk was too slow for, so the agent may have judged otherwise");
    }
    Ok(judge)
}
