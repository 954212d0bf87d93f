//! `kleak agent`.

use std::process::ExitCode;

use anyhow::{Result, bail};

use super::options::AgentArgs;

pub fn run(args: &AgentArgs) -> Result<ExitCode> {
    args.settings()?;
    bail!("this command is not wired to the monitor yet")
}
