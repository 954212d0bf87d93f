//! `kleak findings`: what the running agent has found.

use std::process::ExitCode;

use anyhow::Result;

use super::options::{ControlSocket, Format, Output};
use crate::{
    control::{self, Request},
    findings::Finding,
    view::{self, prose, schema, style},
};

#[derive(clap::Args)]
pub struct Args {
    /// Also list the muted findings and the last 200 cleared ones
    #[arg(long, short)]
    all: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    socket: ControlSocket,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let findings: Vec<Finding> = control::ask(&args.socket.path, &Request::Findings { all: args.all })?;
    match args.output.format {
        Format::Json => view::print(&view::json(&schema::Findings { findings: &findings })?)?,
        Format::Table if findings.is_empty() => {
            let none = if args.all { "No findings." } else { "No open findings." };
            view::show(|width| prose::paragraph(none, style::HEALTHY, width))?;
        }
        Format::Table => {
            view::show(|width| view::findings::findings(&findings.iter().collect::<Vec<_>>(), width))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
