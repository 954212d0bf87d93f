//! `kleak doctor`.

use std::process::ExitCode;

use anyhow::{Result, bail};

use super::options::DoctorArgs;

pub fn run(args: &DoctorArgs) -> Result<ExitCode> {
    args.monitor.settings()?;
    bail!("this command is not wired to the monitor yet")
}
