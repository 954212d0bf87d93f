//! `kleak replay`: judges a recording.

use std::{fs::File, io::BufReader, path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, anyhow, ensure};

use super::{
    explain, findings,
    options::{Ignore, Output},
};
use crate::{
    control::{Answer, Request},
    findings::Detector,
    recording::Reader,
    report::Target,
    text::counted,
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
    let detector = replay(args).with_context(|| format!("cannot replay {}", args.recording.display()))?;
    let request = args.explain.clone().map_or(Request::Findings { all: true }, Request::Explain);
    match request.answer(&detector).map_err(|error| anyhow!(error))? {
        Answer::Listed(listed) => findings::show(&listed, args.output.format)?,
        Answer::Explained(explained) => explain::show(&explained, args.output.format)?,
        Answer::Overview(_) => unreachable!("no overview was asked for"),
    }
    Ok(ExitCode::SUCCESS)
}

fn replay(args: &Args) -> Result<Detector> {
    let (mut reader, mut settings) = Reader::open(BufReader::new(File::open(&args.recording)?))?;
    settings.ignore.extend(args.ignore.selectors());
    let mut detector = Detector::new(settings);
    while let Some(observation) = reader.next_observation()? {
        detector.evaluate(observation);
    }
    ensure!(reader.censuses > 0, "the recording is cut short before its first census");
    if reader.was_cut() {
        tracing::warn!(
            "the recording is cut short, and was replayed up to the cut: {}",
            counted(reader.censuses, "census")
        );
    }
    if reader.skipped > 0 {
        let missing = counted(reader.skipped, "census");
        tracing::warn!(
            "the recording lacks {missing} that the disk was too slow for, so the agent may have judged otherwise"
        );
    }
    Ok(detector)
}
