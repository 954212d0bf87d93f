//! Lists a collection once, then follows its changes.

use std::{
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use futures_util::{AsyncBufReadExt, AsyncReadExt, TryStreamExt};
use hyper::StatusCode;
use kube::core::{
    Request, WatchEvent,
    params::{ListParams, WatchParams},
};
use serde::Deserialize;
use tokio::{sync::oneshot, time::timeout};

use super::{
    api::{Api, REQUEST_TIMEOUT, Refusal},
    backoff::Backoff,
    names::{Addresses, Directory},
    objects::{Metadata, Object},
};

/// The server's cache answers a list in one piece. The 10,000 Services that Kubernetes is tested with take
/// under half of this.
const LARGEST_LIST: u64 = 64 << 20;

/// Each watch lasts a random time in this range, so that nodes do not renew together. kube allows no more.
const WATCH_SECONDS: std::ops::Range<u32> = 200..290;

/// A watch that lasted this long shows a healthy server, and resets the backoff.
const STEADY: Duration = Duration::from_secs(30);

/// Objects of one kind.
#[derive(Clone, Copy)]
pub struct Collection {
    purpose: &'static str,
    path: &'static str,
    /// Asking for one object by name lets RBAC grant just that one.
    fields: Option<&'static str>,
}

impl Collection {
    pub const SERVICES: Self = Self { purpose: "watching Services", path: "/api/v1/services", fields: None };
    pub const APISERVER_SERVICE: Self = Self {
        purpose: "watching its own Service",
        path: "/api/v1/namespaces/default/services",
        fields: Some("metadata.name=kubernetes"),
    };
    pub const APISERVER_ENDPOINTS: Self = Self {
        purpose: "watching its own endpoints",
        path: "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices",
        fields: Some("metadata.name=kubernetes"),
    };
}

/// A list that is not worth asking for again.
#[derive(Debug)]
struct TooLarge;

impl std::fmt::Display for TooLarge {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "the list exceeds {} MiB", LARGEST_LIST >> 20)
    }
}

#[derive(Deserialize)]
struct List<K> {
    metadata: Metadata,
    items: Option<Vec<K>>,
}

/// Keeps `directory` current for ever. `answered` is dropped once the first list has succeeded or failed.
pub async fn follow<K: Object>(
    api: Api,
    collection: Collection,
    directory: Arc<Directory>,
    answered: oneshot::Sender<()>,
) {
    let mut watcher =
        Watcher { api, collection, directory, version: None, watching_since: None, answered: Some(answered) };
    let mut backoff = Backoff::default();
    loop {
        let outcome = watcher.round::<K>().await;
        let steady = watcher.watching_since.take().is_some_and(|since| since.elapsed() > STEADY);
        if steady {
            backoff = Backoff::default();
        }
        let mut pause = Duration::ZERO;
        match outcome {
            Ok(()) if steady => continue,
            Ok(()) => {}
            Err(error) if must_list_again(&error) => watcher.version = None,
            Err(error) if error.is::<TooLarge>() && watcher.collection.fields.is_none() => {
                tracing::warn!("Services stay addresses, as with --no-service-names: {error}");
                watcher.api.gave_up(watcher.collection.purpose);
                watcher.collection = Collection::APISERVER_SERVICE;
            }
            Err(error) => {
                watcher.api.failed(watcher.collection.purpose, &error);
                pause = Refusal::retry_after(&error);
            }
        }
        watcher.answered = None;
        tokio::time::sleep(pause.max(backoff.next())).await;
    }
}

/// The server no longer has our version, or, restored from a backup, does not have it yet.
fn must_list_again(error: &anyhow::Error) -> bool {
    Refusal::code(error) == Some(StatusCode::GONE) || error.to_string().contains("Too large resource version")
}

struct Watcher {
    api: Api,
    collection: Collection,
    directory: Arc<Directory>,
    /// Where the next watch resumes. It outlives an outage, so that the server's return brings no wave of lists.
    version: Option<String>,
    watching_since: Option<Instant>,
    answered: Option<oneshot::Sender<()>>,
}

impl Watcher {
    /// One watch, after a list if need be.
    async fn round<K: Object>(&mut self) -> Result<()> {
        let version = match self.version.clone() {
            Some(version) => version,
            None => timeout(REQUEST_TIMEOUT, self.list::<K>()).await.context("no list in time")??,
        };
        self.version = Some(version.clone());
        self.answered = None;
        let seconds = fastrand::u32(WATCH_SECONDS);
        let patience = Duration::from_secs(seconds.into()) + REQUEST_TIMEOUT;
        timeout(patience, self.watch::<K>(&version, seconds)).await.context("a watch fell silent")?
    }

    async fn list<K: Object>(&self) -> Result<String> {
        let field_selector = self.collection.fields.map(String::from);
        // Any version will do, which lets the server answer from its cache and spare etcd.
        let parameters = ListParams { field_selector, ..ListParams::default() }.match_any();
        let answer = self.api.call(Request::new(self.collection.path).list(&parameters)?).await?;
        let mut body = Vec::new();
        // `read_to_end` would zero the buffer's spare half again each time that it waits.
        let size = futures_util::io::copy_buf(answer.take(LARGEST_LIST), &mut body).await?;
        ensure!(size < LARGEST_LIST, TooLarge);
        let list: List<K> = serde_json::from_slice(&body)?;
        let objects = list.items.iter().flatten();
        let addresses = objects.map(|object| (object.metadata().qualified_name(), object.endpoints()));
        K::replace(
            &self.directory,
            addresses.filter(|(_, endpoints)| !endpoints.is_empty()).collect::<Addresses>(),
        );
        Ok(list.metadata.resource_version)
    }

    async fn watch<K: Object>(&mut self, version: &str, seconds: u32) -> Result<()> {
        let field_selector = self.collection.fields.map(String::from);
        let parameters = WatchParams { field_selector, ..WatchParams::default() }.timeout(seconds);
        let answer = self.api.call(Request::new(self.collection.path).watch(&parameters, version)?).await?;
        self.api.succeeded(self.collection.purpose);
        self.watching_since = Some(Instant::now());
        let mut lines = pin!(answer.lines());
        while let Some(line) = lines.try_next().await? {
            let (object, endpoints) = match serde_json::from_str::<WatchEvent<K>>(&line)? {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                    let endpoints = object.endpoints();
                    (object, endpoints)
                }
                WatchEvent::Deleted(object) => (object, Vec::new()),
                WatchEvent::Bookmark(bookmark) => {
                    self.version = Some(bookmark.metadata.resource_version);
                    continue;
                }
                WatchEvent::Error(status) => return Err(Refusal(status).into()),
            };
            K::set(&self.directory, object.metadata().qualified_name(), endpoints);
            self.version = Some(object.metadata().resource_version.clone());
        }
        Ok(())
    }
}
