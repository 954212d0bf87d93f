//! `kleak findings`: what the running agent has found.

use std::process::ExitCode;

use anyhow::Result;
use kleak_core::{
    query::{Listed, Name, Request},
    view::{self, schema},
};

use super::{
    options::{ControlSocket, Format, Output},
    pods::Namespace,
};
use crate::control;

#[derive(clap::Args)]
pub struct Args {
    /// Only those of a pod, of the pods whose names start so, of a workload such as deploy/NAME, or of a host's unit or process
    #[arg(value_name = "NAME", num_args = 1..=2, action = clap::ArgAction::Set)]
    name: Vec<Name>,
    /// Also list the muted findings, the last 200 cleared ones, and notes on growth that is no leak
    #[arg(long, short)]
    all: bool,
    #[command(flatten)]
    namespace: Namespace,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    socket: ControlSocket,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let name = args.namespace.choose(&args.name)?;
    let listed: Listed = control::ask(&args.socket.path, &Request::Findings { all: args.all, name })?;
    show(&listed, args.output.format)?;
    Ok(ExitCode::SUCCESS)
}

pub fn show(listed: &Listed, format: Format) -> Result<()> {
    match format {
        Format::Json => view::print(&view::json(&schema::Findings {
            findings: &listed.findings,
            notes: listed.notes.as_deref(),
        })?),
        Format::Table => view::show(|width| view::findings::listed(listed, width)),
    }
}
