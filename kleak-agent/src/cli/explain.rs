//! `kleak explain`: the evidence on one pod, unit or process.

use std::process::ExitCode;

use anyhow::Result;
use kleak_core::{
    query::{Explained, Name, Request},
    report::Target,
    view::{self, html, schema},
};

use super::{answerer, pods::Namespace};

#[derive(clap::Args)]
#[command(override_usage = "kleak explain [OPTIONS] <NAMESPACE/POD | POD | deploy/NAME | --pid PID>")]
pub struct Args {
    /// A pod, also one that was deleted after a finding, the start of its name, a workload such as deploy/NAME, or a host's unit or process
    #[arg(value_name = "NAME", num_args = 1..=2, action = clap::ArgAction::Set)]
    #[arg(required_unless_present = "pid", conflicts_with = "pid")]
    name: Vec<Name>,
    /// A process instead, by its pid on the node
    #[arg(long)]
    pid: Option<u32>,
    #[command(flatten)]
    namespace: Namespace,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    answerer: answerer::Args,
}

/// The forms of the commands that show evidence.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Table,
    Json,
    Html,
}

#[derive(clap::Args)]
pub struct Output {
    /// The form of the result; html is one page that works offline
    #[arg(long = "output", short = 'o', default_value = "table", ignore_case = true)]
    pub format: Format,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let request = match args.pid {
        Some(pid) => Request::Explain(Target::Pid(pid)),
        None => Request::ExplainNamed(args.namespace.choose(&args.name)?),
    };
    show(&args.answerer.ask(&request, true)?.0, args.output.format)?;
    Ok(ExitCode::SUCCESS)
}

pub fn show(explained: &Explained, format: Format) -> Result<()> {
    match format {
        Format::Json => view::print(&view::json(&schema::Explain::new(explained))?),
        Format::Table => view::show(|width| view::explain::explain(explained, width)),
        Format::Html => view::print(&html::explained(explained)),
    }
}
