//! The commands' end of the control socket.

use std::{
    fmt,
    io::{ErrorKind, Read, Write},
    os::unix::net::UnixStream,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use kleak_core::query::{Reply, Request};
use rustix::net::SocketFlags;
use serde::de::DeserializeOwned;

use super::socket;

/// Long enough for the agent to work through a full backlog of clients that say nothing.
const TIMEOUT: Duration = Duration::from_secs(12);

/// Nothing listens on this socket.
#[derive(Debug)]
pub struct NoAgent(PathBuf);

impl fmt::Display for NoAgent {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let advice =
            "start `kleak agent`, name its socket with --socket, or take one look without it: `kleak scan`";
        write!(formatter, "no agent is running at {}: {advice}", self.0.display())
    }
}

/// Puts one request to the agent at `path`, and warns if the answer is old.
pub fn ask<T: DeserializeOwned>(path: &Path, request: &Request) -> Result<T> {
    let Reply { answer, stall } = call(path, request)?;
    if let Some(stall) = stall {
        tracing::warn!("this answer is old: {stall}");
    }
    answer.map_err(anyhow::Error::msg)
}

/// Like [`ask`], but an old answer is an error. This is for `top`, which has no place to show a warning.
pub fn ask_current<T: DeserializeOwned>(path: &Path, request: &Request) -> Result<T> {
    let Reply { answer, stall } = call(path, request)?;
    stall.map_or(answer, Err).map_err(anyhow::Error::msg)
}

fn call<T: DeserializeOwned>(path: &Path, request: &Request) -> Result<Reply<T>> {
    let shown = path.display();
    let address = socket::address(path).with_context(|| format!("cannot reach an agent at {shown}"))?;
    let exchange = || -> std::io::Result<Vec<u8>> {
        let mut stream = UnixStream::from(socket::open(SocketFlags::empty())?);
        // The write timeout also bounds the wait in `connect`.
        stream.set_write_timeout(Some(TIMEOUT))?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        rustix::net::connect(&stream, &address)?;
        stream.write_all(format!("{}\n", serde_json::to_string(request)?).as_bytes())?;
        let mut answer = Vec::new();
        stream.read_to_end(&mut answer)?;
        Ok(answer)
    };
    let answer = exchange().map_err(|error| match error.kind() {
        ErrorKind::NotFound | ErrorKind::ConnectionRefused => anyhow!(NoAgent(path.into())),
        ErrorKind::PermissionDenied => {
            anyhow!("permission denied on {shown}: run as the agent's user, usually with sudo")
        }
        ErrorKind::WouldBlock => anyhow!("the agent at {shown} did not answer within {TIMEOUT:?}"),
        _ => anyhow!("cannot reach an agent at {shown}: {error}"),
    })?;
    serde_json::from_slice(&answer)
        .with_context(|| format!("cannot read the answer from {shown}; is it an agent of this version?"))
}
