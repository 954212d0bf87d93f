//! `kleak replay`: judges a recording.

use std::{fs::File, io::BufReader, path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, anyhow, ensure};
use kleak_core::{
    findings::Detector,
    query::{Answer, Name, Request, Versions},
    recording::Reader,
    text::counted,
    view::{self, html},
};

use super::{
    explain::{self, Format, Output},
    findings,
    options::{self, Ignore},
    pods::Namespace,
};

#[derive(clap::Args)]
pub struct Args {
    /// A file that `kleak agent --record` or `kleak check --record` wrote
    #[arg(value_name = "FILE")]
    recording: PathBuf,
    /// Show the evidence on this pod or workload, as `kleak explain` would have at the end
    #[arg(long, value_name = "NAME")]
    explain: Option<Name>,
    #[command(flatten)]
    namespace: Namespace,
    #[command(flatten)]
    ignore: Ignore,
    #[command(flatten)]
    output: Output,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let detector = replay(args).with_context(|| format!("cannot replay {}", args.recording.display()))?;
    // The kernel of the machine that replays says nothing about the recording.
    let versions = Versions::with_kernel(None);
    let name = args.namespace.choose(args.explain.as_slice())?;
    let request = if args.explain.is_some() {
        Request::ExplainNamed(name.clone())
    } else {
        Request::Findings { all: true, name: name.clone() }
    };
    match request.answer(&detector).map_err(|error| anyhow!(error))? {
        Answer::Listed(listed) => match args.output.format {
            Format::Table => findings::show(&listed, options::Format::Table)?,
            Format::Json => findings::show(&listed, options::Format::Json)?,
            Format::Html => {
                let mut details = detector.details();
                details.retain(|detail| name.spans(&detail.finding.owner));
                let sections = view::explain::whole_node(&detector.settings.node, &listed, &details);
                view::print(&html::page(&sections, listed.now, &versions))?;
            }
        },
        Answer::Explained(explained) => explain::show(&explained, args.output.format)?,
        Answer::Overview(_) | Answer::Clients(_) => unreachable!("neither was asked for"),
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
