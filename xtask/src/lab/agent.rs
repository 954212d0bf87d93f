//! A running `kleak agent`.

use std::{
    fs,
    net::SocketAddr,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use rustix::process::Signal;

use super::metrics::Metrics;
use crate::{
    running::Running,
    shell::{PATIENCE, eventually},
};

/// Killed when dropped.
pub struct Agent {
    /// Its process.
    pub process: Running,
    /// Where it serves metrics.
    pub address: SocketAddr,
    log: PathBuf,
}

impl Agent {
    /// Runs `command`, which ends up as `kleak agent`, with its log in `folder`, and waits until it is ready.
    pub fn start(command: &mut Command, folder: &Path) -> Result<Self> {
        let log = folder.join(format!("agent-{}.log", fastrand::u32(..)));
        let mut process = Running::start(command.stdin(Stdio::null()).stderr(fs::File::create(&log)?))?;
        // The inner result is a failure that no waiting will mend.
        let address = eventually(PATIENCE, || {
            let ended = process.0.try_wait()?;
            let text = fs::read_to_string(&log)?;
            if let Some(status) = ended {
                return Ok(Err(anyhow!("the agent ended with {status}: {text}")));
            }
            let address = metrics_address(&text).with_context(|| format!("no address in the log: {text}"))?;
            ensure!(http_get(address, "/readyz")?.0 == 200, "not ready: {text}");
            Ok(Ok(address))
        })??;
        Ok(Self { process, address, log })
    }

    /// Stops it, so that whatever happens until [`Self::resume`] falls between two censuses.
    pub fn pause(&self) -> Result<()> {
        self.process.signal(Signal::STOP)
    }

    /// Lets it go on.
    pub fn resume(&self) -> Result<()> {
        self.process.signal(Signal::CONT)
    }

    /// What it has logged.
    pub fn log(&self) -> Result<String> {
        Ok(fs::read_to_string(&self.log)?)
    }

    /// How often it has logged `text`, once it has. A thread of its own writes the log, so lines come late.
    pub fn logged(&self, text: &str) -> Result<usize> {
        eventually(PATIENCE, || {
            let log = self.log()?;
            ensure!(log.contains(text), "{text:?} is not in the log: {log}");
            Ok(log.matches(text).count())
        })
    }

    /// The status and body at `path`.
    pub fn get(&self, path: &str) -> Result<(u16, String)> {
        http_get(self.address, path)
    }

    /// Its metrics now.
    pub fn metrics(&self) -> Result<Metrics> {
        Metrics::parse(&self.get("/metrics")?.1)
    }

    /// Its metrics after a whole census that began later than this call.
    pub fn fresh_metrics(&self) -> Result<Metrics> {
        let before = self.metrics()?.count("kleak_censuses_total", &[]);
        eventually(PATIENCE, || {
            let metrics = self.metrics()?;
            ensure!(metrics.count("kleak_censuses_total", &[]) >= before + 2, "no new census");
            Ok(metrics)
        })
    }
}

/// Where an agent's log says that it serves metrics.
pub fn metrics_address(log: &str) -> Option<SocketAddr> {
    log.split_once("serving http://")?.1.split_once("/metrics")?.0.parse().ok()
}

/// The status and body at `path`.
pub fn http_get(address: SocketAddr, path: &str) -> Result<(u16, String)> {
    let settings = ureq::config::Config::builder().http_status_as_error(false).proxy(None);
    let client = settings.timeout_global(Some(Duration::from_secs(30))).build().new_agent();
    let mut response = client.get(format!("http://{address}{path}")).call()?;
    Ok((response.status().as_u16(), response.body_mut().read_to_string()?))
}
