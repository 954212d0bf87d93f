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

/// The time between censuses when `top` runs without an agent.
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
    /// Asks the agent, or takes a census if none runs at the default socket. Also returns whom to ask again.
    ///
    /// `one_look` says that no request will follow. The census then also reports what a single look only suggests.
    pub fn ask<T: DeserializeOwned>(&self, request: &Request, one_look: bool) -> Result<(T, Answerer)> {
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
                settings.findings.one_look = one_look;
                settings.findings.interval = OWN_INTERVAL;
                let mut own = Answerer::Own(Monitor::start(settings)?.into());
                Ok((own.ask_again(request)?, own))
            }
            answer => Ok((answer?, Answerer::Agent(path))),
        }
    }
}

impl Answerer {
    /// Asks on behalf of `top`, which has no place to show a warning. So an out-of-date answer is an error.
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
