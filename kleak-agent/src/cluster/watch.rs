//! Lists a collection once, then follows its changes.

mod decode;
#[cfg(test)]
mod server;
#[cfg(test)]
mod tests;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use hyper::{
    StatusCode,
    header::{ACCEPT_ENCODING, HeaderValue},
};
use kube::core::{
    Request, WatchEvent,
    params::{ListParams, WatchParams},
};
use tokio::{sync::oneshot, time::timeout};

use self::decode::{MAX_PAGES, TooLarge};
use super::{
    api::{Api, REQUEST_TIMEOUT, Refusal},
    backoff::{self, Backoff},
    names::Directory,
    objects::{Metadata, Object},
};

/// The objects on one page of a list, as kubectl and client-go ask for.
const PAGE: u32 = 500;

/// A headless Service has no address to name. Servers before Kubernetes 1.31 refuse this selector.
const NOT_HEADLESS: &str = "spec.clusterIP!=None";

/// Each watch lasts a random time in this range, so that nodes do not renew together. kube allows no more.
const WATCH_SECONDS: std::ops::Range<u32> = 200..290;

/// A watch that lasted this long shows a healthy server, and resets the backoff.
const STEADY: Duration = Duration::from_secs(30);

/// Objects of one kind.
#[derive(Clone, Copy)]
pub struct Collection {
    purpose: &'static str,
    path: &'static str,
    /// A field selector. Asking for one object by name lets RBAC grant just that one.
    fields: Option<&'static str>,
}

impl Collection {
    pub const SERVICES: Self =
        Self { purpose: "watching Services", path: "/api/v1/services", fields: Some(NOT_HEADLESS) };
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

/// Keeps `directory` current for ever. `answered` is dropped once the first list has succeeded or failed.
pub async fn follow<K: Object>(
    api: Api,
    collection: Collection,
    directory: Arc<Directory>,
    answered: oneshot::Sender<()>,
) {
    let mut watcher = Watcher::new(api, collection, directory, answered);
    loop {
        let pause = watcher.round::<K>().await;
        if !pause.is_zero() {
            tokio::time::sleep(pause).await;
        }
    }
}

/// The server no longer has our version or page, or, restored from a backup, does not have it yet.
fn must_list_again(error: &anyhow::Error) -> bool {
    Refusal::code(error) == Some(StatusCode::GONE) || error.to_string().contains("Too large resource version")
}

/// How far the watcher has come. It resumes here after a failure, so that nodes do not all list when the server returns.
enum Position {
    /// `pages` have been read, and `token` asks for the next.
    Listing {
        pages: u32,
        token: Option<String>,
    },
    Watching {
        version: String,
    },
}

impl Position {
    const START: Self = Self::Listing { pages: 0, token: None };
}

struct Watcher {
    api: Api,
    collection: Collection,
    directory: Arc<Directory>,
    position: Position,
    /// How many objects the latest list had.
    listed: u32,
    backoff: Backoff,
    watching_since: Option<Instant>,
    answered: Option<oneshot::Sender<()>>,
}

impl Watcher {
    fn new(
        api: Api,
        collection: Collection,
        directory: Arc<Directory>,
        answered: oneshot::Sender<()>,
    ) -> Self {
        Self {
            api,
            collection,
            directory,
            position: Position::START,
            listed: 0,
            backoff: Backoff::default(),
            watching_since: None,
            answered: Some(answered),
        }
    }

    /// One watch, after a list if need be. Returns the pause before the next round.
    async fn round<K: Object>(&mut self) -> Duration {
        let outcome = self.list_and_watch::<K>().await;
        let steady = self.watching_since.take().is_some_and(|since| since.elapsed() > STEADY);
        if steady {
            self.backoff = Backoff::default();
        }
        let pause = match outcome {
            Ok(()) if steady => return Duration::ZERO,
            Ok(()) => Duration::ZERO,
            Err(error) if self.lacks_selector(&error) => {
                self.collection.fields = None;
                if let Position::Listing { .. } = self.position {
                    self.position = Position::START;
                }
                return Duration::ZERO;
            }
            Err(error) => self.recover(&error),
        };
        self.answered = None;
        // The server names the same wait to every node, so the random backoff is added to spread them out.
        pause + self.backoff.next()
    }

    /// Whether the server is too old for [`NOT_HEADLESS`].
    fn lacks_selector(&self, error: &anyhow::Error) -> bool {
        self.collection.fields == Some(NOT_HEADLESS) && Refusal::code(error) == Some(StatusCode::BAD_REQUEST)
    }

    /// Decides how to go on after `error`, and returns the least pause.
    fn recover(&mut self, error: &anyhow::Error) -> Duration {
        let is_too_large = error.is::<TooLarge>();
        let is_listing = matches!(self.position, Position::Listing { .. });
        if is_too_large && is_listing && self.collection.path == Collection::SERVICES.path {
            tracing::warn!("Services stay addresses, as with --no-service-names: {error}");
            self.api.gave_up(self.collection.purpose);
            (self.collection, self.position) = (Collection::APISERVER_SERVICE, Position::START);
            return Duration::ZERO;
        }
        if !must_list_again(error) {
            self.api.failed(self.collection.purpose, error);
        }
        // Going on from the same place would meet the same oversized event, or send the same bad token.
        let is_stuck = is_too_large || is_listing && Refusal::code(error) == Some(StatusCode::BAD_REQUEST);
        if must_list_again(error) || is_stuck {
            self.position = Position::START;
            return Refusal::retry_after(error) + backoff::before_listing_again(self.listed);
        }
        Refusal::retry_after(error)
    }

    async fn list_and_watch<K: Object>(&mut self) -> Result<()> {
        let version = loop {
            let (pages, token) = match &self.position {
                Position::Listing { pages, token } => (pages + 1, token.clone()),
                Position::Watching { version } => break version.clone(),
            };
            ensure!(pages <= MAX_PAGES, TooLarge::List);
            let page = timeout(REQUEST_TIMEOUT, self.page::<K>(token)).await.context("no list in time")??;
            self.position = if page.next_page.is_empty() {
                K::end_list(&self.directory);
                Position::Watching { version: page.resource_version }
            } else {
                // A token expires after five minutes, so waits must not add up over a throttled list.
                self.backoff = Backoff::default();
                Position::Listing { pages, token: Some(page.next_page) }
            };
        };
        self.answered = None;
        let seconds = fastrand::u32(WATCH_SECONDS);
        let patience = Duration::from_secs(seconds.into()) + REQUEST_TIMEOUT;
        timeout(patience, self.watch::<K>(&version, seconds)).await.context("a watch fell silent")?
    }

    /// Records the objects of the first page, or of the one that `token` stands for.
    async fn page<K: Object>(&mut self, token: Option<String>) -> Result<Metadata> {
        let is_first = token.is_none();
        // It names no version, since for version 0 the server's cache ignores the limit.
        let parameters = ListParams {
            field_selector: self.collection.fields.map(String::from),
            limit: Some(PAGE),
            continue_token: token,
            ..ListParams::default()
        };
        let answer = self.api.call(Request::new(self.collection.path).list(&parameters)?).await?;
        if is_first {
            K::begin_list(&self.directory);
            self.listed = 0;
        }
        decode::list(answer, |object: K| {
            self.listed = self.listed.saturating_add(1);
            K::set(&self.directory, object.metadata().qualified_name(), object.endpoints());
        })
        .await
    }

    async fn watch<K: Object>(&mut self, version: &str, seconds: u32) -> Result<()> {
        let field_selector = self.collection.fields.map(String::from);
        let parameters = WatchParams { field_selector, ..WatchParams::default() }.timeout(seconds);
        let mut request = Request::new(self.collection.path).watch(&parameters, version)?;
        // A server that compresses a watch packs each event apart, and the client would unpack only the first.
        request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        let mut answer = self.api.call(request).await?;
        self.api.succeeded(self.collection.purpose);
        self.watching_since = Some(Instant::now());
        while let Some(event) = decode::line::<WatchEvent<K>>(&mut answer).await? {
            let (object, endpoints) = match event {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                    let endpoints = object.endpoints();
                    (object, endpoints)
                }
                WatchEvent::Deleted(object) => (object, Vec::new()),
                WatchEvent::Bookmark(bookmark) => {
                    self.position = Position::Watching { version: bookmark.metadata.resource_version };
                    continue;
                }
                WatchEvent::Error(status) => return Err(Refusal(status).into()),
            };
            K::set(&self.directory, object.metadata().qualified_name(), endpoints);
            self.position = Position::Watching { version: object.metadata().resource_version.clone() };
        }
        Ok(())
    }
}
