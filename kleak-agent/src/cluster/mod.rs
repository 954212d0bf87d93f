//! What kleak asks of Kubernetes: names for destinations, the pods of findings, and an Event and a report for each.
//!
//! Nothing here can hold up a census. When the API server is down, slow or forbids a call, the last known
//! names stay.

mod allowance;
mod api;
mod backoff;
mod calls;
mod events;
mod host_port;
mod listing;
mod names;
mod objects;
mod pod;
mod pod_reader;
mod publisher;
mod redaction;
mod report_content;
mod report_object;
mod reporter;
mod reports;
mod settings;
mod source;
#[cfg(test)]
mod tests;
mod troubles;
mod watch;

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::Result;
use futures_util::future::join_all;
pub use host_port::HostPort;
use kleak_core::findings::Detector;
pub use names::Names;
pub use reporter::Reporter;
pub use settings::Settings;
use tokio::{runtime::Handle, sync::oneshot};

use self::{
    api::Api,
    names::Directory,
    objects::{EndpointSlice, Service},
    watch::Collection,
};

/// Long enough for a healthy server to list its Services, so that the first census has its names.
const START_PATIENCE: Duration = Duration::from_secs(2);

/// Load balancers publish their addresses with a lifetime of about a minute.
const RESOLVE_INTERVAL: Duration = Duration::from_mins(1);

/// A handle on the background tasks, for use from any thread.
#[derive(Clone)]
pub struct Cluster {
    directory: Arc<Directory>,
    api: Option<Api>,
    settings: Settings,
    runtime: Handle,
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

        for host in settings.apiservers.iter().cloned().chain(address) {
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

        // Late answers still arrive, in the background.
        let _ = tokio::time::timeout(START_PATIENCE, join_all(first_answers)).await;
        Ok(Self { directory, api, settings, runtime: Handle::current() })
    }

    /// The names known now.
    pub fn names(&self) -> Arc<Names> {
        self.directory.names(Instant::now())
    }

    /// Spawns the tasks that serve the findings of this detector.
    pub fn reporter(&self, detector: Arc<Mutex<Detector>>) -> Reporter {
        let _runtime = self.runtime.enter();
        Reporter::start(self.api.as_ref(), &self.settings, detector)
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
