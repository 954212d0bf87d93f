//! Who answers `explain`, `clients` and `top`: the running agent, or else a census of the command's own.

use std::{path::PathBuf, sync::PoisonError, time::Duration};

use anyhow::{Result, anyhow};
use kleak_core::query::Request;
use serde::de::DeserializeOwned;

use super::options::{DEFAULT_SOCKET, MonitorOptions, Scope};
use crate::{
    control::{self, NoAgent},
    kernel::requirements,
    monitor::Monitor,
};

/// Between the censuses of a live view that has no agent.
const OWN_INTERVAL: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Where the answer comes from")]
pub struct Args {
    /// The agent's control socket [default: /run/kleak/kleak.sock, or with no agent there a census of its own]
    #[arg(long)]
    socket: Option<PathBuf>,
    #[command(flatten)]
    scope: Scope,
}

pub enum Answerer {
    Agent(PathBuf),
    Own(Box<Monitor>),
}

impl Args {
    /// Puts a first request. Unless more are to follow, a census of its own also reports what one look only suggests.
    pub fn ask<T: DeserializeOwned>(&self, request: &Request, is_last: bool) -> Result<(T, Answerer)> {
        let path = self.socket.clone().unwrap_or_else(|| DEFAULT_SOCKET.into());
        match control::ask(&path, request) {
            Err(error) if error.is::<NoAgent>() && self.socket.is_none() => {
                let shown = path.display();
                requirements::enforce().map_err(|cause| {
                    anyhow!(
                        "no agent is running at {shown}, and a census without one is not possible: {cause:#}"
                    )
                })?;
                let mut settings = MonitorOptions::within(self.scope.clone())?.settings()?;
                (settings.findings.one_look, settings.findings.interval) = (is_last, OWN_INTERVAL);
                let mut own = Answerer::Own(Monitor::start(settings)?.into());
                Ok((own.ask_again(request)?, own))
            }
            answer => Ok((answer?, Answerer::Agent(path))),
        }
    }
}

impl Answerer {
    /// For a live view, which has no place for a log. An old answer is an error.
    pub fn ask_again<T: DeserializeOwned>(&mut self, request: &Request) -> Result<T> {
        match self {
            Self::Agent(path) => control::ask_current(path, request),
            Self::Own(monitor) => {
                monitor.pass()?;
                let answer =
                    request.answer(&monitor.detector().lock().unwrap_or_else(PoisonError::into_inner));
                Ok(serde_json::from_value(serde_json::to_value(answer.map_err(anyhow::Error::msg)?)?)?)
            }
        }
    }
}
