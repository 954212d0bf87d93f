//! What kleak asks of Kubernetes: names for destinations, and an Event for each finding.
//!
//! Nothing here can hold up a census. When the API server is down, slow or forbids a call, the last known
//! names stay.

mod api;
mod backoff;
mod events;
mod host_port;
mod names;
mod objects;
#[cfg(test)]
mod tests;
mod watch;

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use futures_util::future::join_all;
pub use host_port::HostPort;
pub use names::Names;
use tokio::sync::oneshot;

use self::{
    api::Api,
    events::Announcer,
    names::Directory,
    objects::{EndpointSlice, Service},
    watch::Collection,
};
use crate::report::Finding;

/// Long enough for a healthy server to list its Services, so that the first census has its names.
const START_PATIENCE: Duration = Duration::from_secs(2);

/// Load balancers publish their addresses with a lifetime of about a minute.
const RESOLVE_INTERVAL: Duration = Duration::from_mins(1);

/// Which cluster to ask, and for what.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Without one, the pod's service account is used. With neither, no cluster is contacted.
    pub kubeconfig: Option<PathBuf>,
    /// More addresses of the API server.
    pub apiservers: Vec<HostPort>,
    pub service_names: bool,
    pub events: bool,
    pub node: String,
}

/// A handle on the background tasks, for use from any thread.
#[derive(Clone)]
pub struct Cluster {
    directory: Arc<Directory>,
    announcer: Option<Announcer>,
}

impl Cluster {
    /// Spawns the tasks on the current runtime. Only an unusable kubeconfig is an error.
    pub async fn start(settings: Settings) -> Result<Self> {
        let directory = Arc::new(Directory::default());
        let (address, api) = Api::discover(settings.kubeconfig.as_deref()).await?;
        let mut first_answers = Vec::new();
        let mut first_answer = || {
            let (answered, answer) = oneshot::channel();
            first_answers.push(answer);
            answered
        };

        for host in settings.apiservers.into_iter().chain(address) {
            tokio::spawn(resolve(host, directory.clone(), first_answer()));
        }
        if let Some(api) = &api {
            let services =
                if settings.service_names { Collection::SERVICES } else { Collection::APISERVER_SERVICE };
            tokio::spawn(watch::follow::<Service>(api.clone(), services, directory.clone(), first_answer()));
            tokio::spawn(watch::follow::<EndpointSlice>(
                api.clone(),
                Collection::APISERVER_ENDPOINTS,
                directory.clone(),
                first_answer(),
            ));
        }
        let announcer = api.filter(|_| settings.events).map(|api| Announcer::start(api, settings.node));

        // Late answers still arrive, in the background.
        let _ = tokio::time::timeout(START_PATIENCE, join_all(first_answers)).await;
        Ok(Self { directory, announcer })
    }

    /// The names known now.
    pub fn names(&self) -> Arc<Names> {
        self.directory.names(Instant::now())
    }

    /// Queues an Event for a finding that has just opened, unless it is muted or about a host process.
    ///
    /// `pod_uid` is the one in the kubelet's link. For a static pod that is the hash of its manifest, which is
    /// also what `kubectl describe pod` looks its Events up by.
    pub fn announce(&self, finding: &Finding, pod_uid: Option<&str>) {
        if let Some(announcer) = &self.announcer {
            announcer.announce(finding, pod_uid);
        }
    }
}

/// Keeps the addresses of one of the API server's names current. Dropping `answered` ends the wait at start.
async fn resolve(host: HostPort, directory: Arc<Directory>, answered: oneshot::Sender<()>) {
    let mut answered = Some(answered);
    let mut failing = false;
    loop {
        match host.resolve().await {
            Ok(endpoints) => {
                directory.set_apiserver(&host.to_string(), endpoints, Instant::now());
                failing = false;
            }
            Err(error) if !failing => {
                tracing::warn!("cannot resolve the API server's name {host}, and will keep trying: {error}");
                failing = true;
            }
            Err(_) => {}
        }
        drop(answered.take());
        tokio::time::sleep(RESOLVE_INTERVAL).await;
    }
}
