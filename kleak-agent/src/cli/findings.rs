//! `kleak findings`: what the running agent has found.

use std::process::ExitCode;

use anyhow::Result;

use super::options::{ControlSocket, Format, Output};
use crate::{
    control::{self, Listed, Request},
    view::{self, schema},
};

#[derive(clap::Args)]
pub struct Args {
    /// Also list the muted findings, the last 200 cleared ones, and notes on growth that is no leak
    #[arg(long, short)]
    all: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    socket: ControlSocket,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    show(&control::ask(&args.socket.path, &Request::Findings { all: args.all })?, args.output.format)?;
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
