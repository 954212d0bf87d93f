//! The only way from the detector to an Event or a report. All that passes here is redacted for the finding's namespace.

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use kleak_core::findings::{Detector, StoredFinding};
use serde::{Serialize, de::DeserializeOwned};

use super::{listing::Entry, redaction::redact};

#[derive(Clone)]
pub struct Source(Arc<Mutex<Detector>>);

impl Source {
    pub fn new(detector: Arc<Mutex<Detector>>) -> Self {
        Self(detector)
    }

    /// What `gather` makes of a listed finding, or `None` if that has since been muted, unmuted or forgotten.
    pub async fn read<T: Serialize + DeserializeOwned + Send + 'static>(
        &self,
        entry: &Entry,
        gather: fn(&Detector, &StoredFinding) -> Result<T>,
    ) -> Result<Option<T>> {
        let (detector, entry) = (self.0.clone(), entry.clone());
        // A census holds the lock while it judges, and the cluster's other tasks share this thread.
        let read = tokio::task::spawn_blocking(move || {
            let detector = detector.lock().unwrap_or_else(PoisonError::into_inner);
            let mut findings = detector.store.of(&entry.about.owner).chain(detector.store.cleared.iter());
            let Some(finding) = findings.find(|it| entry.is(it) && it.muted == entry.muted) else {
                return Ok(None);
            };
            let running = detector.processes.iter().map(|(owner, _)| &**owner);
            redact(&gather(&detector, finding)?, &entry.about.owner.namespace, running).map(Some)
        });
        read.await?
    }
}
