//! The task that brings the cluster's Events and reports in line with each census's findings.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicU64, Ordering},
};

use kleak_core::findings::Detector;
use tokio::sync::watch;

use super::{
    api::{Api, Refusal},
    backoff::Backoff,
    events::Events,
    listing::Listing,
    reports::Reports,
    settings::Settings,
    source::Source,
};

pub struct Publisher {
    listing: watch::Sender<Arc<Listing>>,
    refused_reports: Arc<AtomicU64>,
}

impl Publisher {
    pub fn start(api: &Api, settings: &Settings, detector: Arc<Mutex<Detector>>) -> Self {
        let (listing, receiver) = watch::channel(Arc::default());
        let (source, refused_reports) = (Source::new(detector), Arc::default());
        let writers = Writers {
            reports: settings
                .reports
                .then(|| Reports::new(api.clone(), source.clone(), settings, Arc::clone(&refused_reports))),
            events: settings.events.then(|| Events::new(api.clone(), source, &settings.node)),
        };
        tokio::spawn(writers.follow(receiver));
        Self { listing, refused_reports }
    }

    pub fn publish(&self, listing: Listing) {
        self.listing.send_replace(Arc::new(listing));
    }

    /// Whether the task is working on the latest census.
    #[cfg(test)]
    pub fn is_busy(&self) -> bool {
        Arc::strong_count(&self.listing.borrow()) > 1
    }

    pub fn refused_reports(&self) -> u64 {
        self.refused_reports.load(Ordering::Relaxed)
    }
}

struct Writers {
    reports: Option<Reports>,
    events: Option<Events>,
}

impl Writers {
    async fn follow(mut self, mut receiver: watch::Receiver<Arc<Listing>>) {
        let mut backoff = Backoff::default();
        while receiver.changed().await.is_ok() {
            let listing = receiver.borrow_and_update().clone();
            let written = self.write(&listing).await;
            drop(listing);
            match written {
                Ok(()) => backoff = Backoff::default(),
                Err(error) => tokio::time::sleep(Refusal::retry_after(&error).max(backoff.next())).await,
            }
        }
    }

    /// Reports come first, so that an Event can point to one. Fails only where the server is in trouble.
    async fn write(&mut self, listing: &Listing) -> anyhow::Result<()> {
        let reported = match &mut self.reports {
            Some(reports) => reports.write(listing).await,
            None => Ok(()),
        };
        // Reports can fail alone, as behind a broken webhook, so Events are tried whatever became of them.
        if let Some(events) = &mut self.events {
            events.write(listing, &|entry| self.reports.as_ref()?.name_of(entry)).await?;
        }
        reported
    }
}
