//! The agent's end of the control socket.

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    os::unix::{
        fs::{FileTypeExt, MetadataExt},
        net::UnixListener,
    },
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use kleak_core::{
    findings::Detector,
    query::{Answer, Reply, Request},
};
use rustix::{fs::Mode, io::Errno, net::SocketFlags};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::UnixStream,
    task::JoinSet,
    time::{sleep, timeout},
};

use super::socket;

/// Each connection holds one answer in memory. Further clients wait in the backlog, which costs us nothing.
const MAX_CONNECTIONS: usize = 16;
const BACKLOG: i32 = 64;
/// The longest request holds the addresses of a Service's pods, 2,000 at most.
const MAX_REQUEST_BYTES: u64 = 128 << 10;
/// A client writes its request as soon as it has connected.
const REQUEST_WAIT: Duration = Duration::from_secs(2);
/// How long to wait for the census to unlock the detector, and then again for the client to read the answer.
const ANSWER_WAIT: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_millis(10);
/// How often to look whether the file is still there. Cleaners of temporary files remove old ones.
const CHECK_EVERY: Duration = Duration::from_secs(5);

/// A listening control socket. Dropping it removes the socket's file.
pub struct Server {
    listener: UnixListener,
    path: PathBuf,
    inode: u64,
}

impl Server {
    /// Takes over a socket that a killed agent left behind, and refuses one that a live agent serves.
    pub fn bind(path: &Path) -> Result<Self> {
        Self::listen(path, File::lock)
            .with_context(|| format!("cannot serve the control socket {}", path.display()))
    }

    /// `lock` locks the socket's folder. Once the agent serves, that must not block.
    fn listen(path: &Path, lock: impl Fn(&File) -> io::Result<()>) -> Result<Self> {
        let address = socket::address(path)?;
        let path = std::path::absolute(path)?;
        let folder = path.parent().context("it is not a file name")?;
        fs::create_dir_all(folder).context("cannot create its folder; choose another with --socket")?;
        // Two agents that start together must not both find the socket stale.
        let turn = File::open(folder)?;
        lock(&turn)?;
        match fs::symlink_metadata(&path) {
            Ok(existing) => {
                ensure!(
                    existing.file_type().is_socket(),
                    "it exists and is not a socket; choose another --socket"
                );
                match rustix::net::connect(socket::open(SocketFlags::NONBLOCK)?, &address) {
                    Ok(()) | Err(Errno::AGAIN) => {
                        bail!(
                            "another agent is already running on it; stop that one, or choose another --socket"
                        )
                    }
                    Err(Errno::CONNREFUSED) => fs::remove_file(&path)?,
                    Err(error) => {
                        return Err(error).context("cannot tell whether another agent is running on it");
                    }
                }
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error.into()),
        }
        let socket = socket::open(SocketFlags::NONBLOCK)?;
        // `unix_bind` gives the file the socket's own mode, so it is never open to others.
        rustix::fs::fchmod(&socket, Mode::RUSR | Mode::WUSR)?;
        rustix::net::bind(&socket, &address)?;
        rustix::net::listen(&socket, BACKLOG)?;
        Ok(Self { listener: socket.into(), inode: fs::metadata(&path)?.ino(), path })
    }

    fn accepting(&self) -> io::Result<tokio::net::UnixListener> {
        tokio::net::UnixListener::from_std(self.listener.try_clone()?)
    }

    /// Answers clients until the future is dropped. `stall` says what is wrong with the census, if anything is.
    pub async fn serve(
        mut self,
        detector: Arc<Mutex<Detector>>,
        stall: impl Fn() -> Option<String>,
    ) -> Result<()> {
        let mut listener = self.accepting()?;
        let mut connections = JoinSet::new();
        let mut checks = tokio::time::interval(CHECK_EVERY);
        loop {
            tokio::select! {
                _ = checks.tick() => {
                    // A file in its place may be another agent's, which is left alone.
                    if !self.path.exists()
                        && let Ok(again) = Self::listen(&self.path, |folder| Ok(folder.try_lock()?))
                        && let Ok(accepting) = again.accepting()
                    {
                        tracing::warn!("the control socket {} was deleted, and is back", self.path.display());
                        (listener, self) = (accepting, again);
                    }
                }
                Some(ended) = connections.join_next() => {
                    if let Err(error) = ended? {
                        tracing::debug!("dropped a control connection: {error:#}");
                    }
                }
                accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                    Ok((stream, _)) => drop(connections.spawn(converse(stream, detector.clone(), stall()))),
                    // Out of descriptors or memory, which may pass.
                    Err(_) => sleep(RETRY_PAUSE).await,
                },
            }
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Somebody may have deleted our file and started another agent in its place.
        if fs::metadata(&self.path).is_ok_and(|file| file.ino() == self.inode) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

async fn converse(
    mut stream: UnixStream,
    detector: Arc<Mutex<Detector>>,
    stall: Option<String>,
) -> Result<()> {
    let mut line = Vec::new();
    let mut reader = BufReader::new((&mut stream).take(MAX_REQUEST_BYTES));
    timeout(REQUEST_WAIT, reader.read_until(b'\n', &mut line)).await??;
    let answer = match serde_json::from_slice(&line) {
        Ok(request) => timeout(ANSWER_WAIT, answer(&request, &detector))
            .await
            .unwrap_or_else(|_| Err("the agent's census is stuck; look at its log".into())),
        Err(_) => Err("the agent cannot read the request; ask with the same version of kleak".into()),
    };
    let bytes = serde_json::to_vec(&Reply { answer, stall })?;
    Ok(timeout(ANSWER_WAIT, stream.write_all(&bytes)).await??)
}

/// Polls for the lock: blocking on it would stop the health checks, which share this thread.
async fn answer(request: &Request, detector: &Mutex<Detector>) -> Result<Answer, String> {
    loop {
        if let Ok(detector) = detector.try_lock() {
            return request.answer(&detector);
        }
        sleep(RETRY_PAUSE).await;
    }
}
