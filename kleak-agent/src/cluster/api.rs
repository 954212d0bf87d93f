//! The connection to the API server.

use std::{
    io,
    path::Path,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use futures_util::{AsyncBufRead, AsyncReadExt, TryStreamExt};
use http_body_util::BodyExt;
use hyper::{
    Request, StatusCode,
    header::{HeaderValue, RETRY_AFTER, USER_AGENT},
    http::response::Parts,
};
use kleak_core::text::plain;
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
    core::{Status, response::StatusDetails},
};
use tracing::{instrument::WithSubscriber, subscriber::NoSubscriber};

use super::{
    host_port::HostPort,
    troubles::{News, Troubles},
};

/// The server gives up on a request after a minute by default. Past that, nobody is listening.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(70);

/// How much of a refusal is read. The server's own take a few hundred bytes, but a proxy can send anything.
const LARGEST_REFUSAL: u64 = 64 << 10;

/// How many characters of a refusal that is no `Status` get into the log.
const LONGEST_QUOTE: usize = 200;

/// Caps `Retry-After`. The server asks for a few seconds, but a proxy's wrong header could silence the agent for good.
const LONGEST_RETRY_AFTER: Duration = Duration::from_mins(15);

/// A client that never retries by itself.
#[derive(Clone)]
pub struct Api {
    client: Client,
    troubles: Arc<Mutex<Troubles>>,
}

impl Api {
    /// Finds the server's address and a way to call it, without contacting it.
    pub async fn discover(kubeconfig: Option<&Path>) -> Result<(Option<HostPort>, Option<Self>)> {
        if let Some(path) = kubeconfig {
            let load = async {
                let file = Kubeconfig::read_from(path)?;
                let config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
                let address =
                    config.cluster_url.to_string().parse().map_err(|error| anyhow!("server: {error}"))?;
                anyhow::Ok((Some(address), Some(Self::new(config)?)))
            };
            // kube's messages already include their causes. Their later lines quote the file, tokens and all.
            return load.await.map_err(|error| {
                let cause = plain(error.to_string().lines().next().unwrap_or_default().as_bytes());
                anyhow!("cannot use the kubeconfig {}: {cause}", path.display())
            });
        }
        let variables = ["KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"].map(std::env::var);
        let [Ok(host), Ok(port)] = variables else { return Ok((None, None)) };
        let address = if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
        let api = Config::incluster().map_err(anyhow::Error::from).and_then(Self::new).inspect_err(|error| {
            tracing::warn!("no Service names and no Events, for want of a service account: {error}");
        });
        Ok((address.parse().ok(), api.ok()))
    }

    fn new(mut config: Config) -> Result<Self> {
        config.default_retry = false;
        config
            .headers
            .push((USER_AGENT, HeaderValue::from_static(concat!("kleak/", env!("CARGO_PKG_VERSION")))));
        Ok(Self { client: Client::try_from(config)?, troubles: Arc::default() })
    }

    /// Sends a request, and returns the body of a successful answer.
    pub async fn call(&self, request: Request<Vec<u8>>) -> Result<impl AsyncBufRead + use<>> {
        let answer = async {
            // kube's own handling of errors drops the headers, and reads a body of any size.
            let (head, body) = self.client.send(request.map(Into::into)).await?.into_parts();
            let mut body = body.into_data_stream().map_err(io::Error::other).into_async_read();
            if head.status.is_success() {
                return Ok(body);
            }
            let mut text = Vec::new();
            // The head says enough, even if the body breaks off.
            let _ = (&mut body).take(LARGEST_REFUSAL).read_to_end(&mut text).await;
            Err(Refusal::of(&head, &text).into())
        };
        // kube logs every failed request as an error; `failed` speaks once for all of them.
        let answer = answer.with_subscriber(NoSubscriber::new());
        tokio::time::timeout(REQUEST_TIMEOUT, answer).await.context("no answer in time")?
    }

    /// Logs a failure, unless the same trouble has been logged and has lasted since. `purpose` is what the call was
    /// for, such as "watching Services".
    pub fn failed(&self, purpose: &'static str, error: &anyhow::Error) {
        let news = self.troubles().failed(purpose, Refusal::code(error));
        log(news, purpose, &plain(error.root_cause().to_string().as_bytes()));
    }

    /// Logs the end of a trouble.
    pub fn succeeded(&self, purpose: &'static str) {
        let news = self.troubles().succeeded(purpose);
        log(news, purpose, "");
    }

    /// Says that no call for this purpose is left to retry, so that its last failure does not keep an outage open.
    pub fn gave_up(&self, purpose: &'static str) {
        self.troubles().gave_up(purpose);
    }

    fn troubles(&self) -> MutexGuard<'_, Troubles> {
        self.troubles.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn log(news: impl IntoIterator<Item = News>, purpose: &str, cause: &str) {
    for news in news {
        match news {
            News::Forbidden => {
                tracing::warn!("the API server forbids {purpose}; monitoring goes on without: {cause}");
            }
            News::Allowed => tracing::info!("the API server now allows {purpose}"),
            News::Unavailable => {
                tracing::warn!(
                    "the API server is unavailable; monitoring goes on with the last known names: {cause}"
                );
            }
            News::Available => tracing::info!("the API server is available again"),
        }
    }
}

/// An error that the server itself gave.
#[derive(Debug)]
pub struct Refusal(pub Box<Status>);

impl Refusal {
    /// Priority and Fairness, like most proxies, refuses in plain text, and names the wait only in a header.
    fn of(head: &Parts, body: &[u8]) -> Self {
        let mut status: Status = serde_json::from_slice(body).unwrap_or_else(|_| Status {
            message: String::from_utf8_lossy(body).trim().chars().take(LONGEST_QUOTE).collect(),
            ..Status::default()
        });
        status.code = head.status.as_u16();
        if let Some(seconds) = head.headers.get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok()) {
            let details = status.details.get_or_insert(StatusDetails {
                name: String::new(),
                group: String::new(),
                kind: String::new(),
                uid: String::new(),
                causes: Vec::new(),
                retry_after_seconds: 0,
            });
            details.retry_after_seconds = details.retry_after_seconds.max(seconds);
        }
        Self(Box::new(status))
    }

    pub fn code(error: &anyhow::Error) -> Option<StatusCode> {
        StatusCode::from_u16(error.downcast_ref::<Self>()?.0.code).ok()
    }

    /// How long the server asked us to stay away.
    pub fn retry_after(error: &anyhow::Error) -> Duration {
        let details = error.downcast_ref::<Self>().and_then(|refusal| refusal.0.details.as_ref());
        Duration::from_secs(details.map_or(0, |details| details.retry_after_seconds.into()))
            .min(LONGEST_RETRY_AFTER)
    }
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} (status {})", self.0.message, self.0.code)
    }
}

impl std::error::Error for Refusal {}
