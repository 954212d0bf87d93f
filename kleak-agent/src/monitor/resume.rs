//! Takes the state out of every stage and puts it back, and decides when it is saved.

use std::{path::Path, sync::PoisonError, time::Duration};

use kleak_core::{
    growth::Windows,
    observation::Observation,
    state::{History, Saved},
    text::counted,
};

use super::pass::{Monitor, Saving};
use crate::{
    goroutines::Worker,
    state::{Sources, StateFile},
};

/// Between two saves while no finding opens or clears. A kill loses this much history, which no rule would notice.
const SAVE_EVERY: Windows = 0.1;
/// How long the end of a run waits for the disk, for each of the last two writes.
const DISK_TIMEOUT: Duration = Duration::from_secs(3);

impl Monitor {
    /// Resumes from the state at `path`, and keeps its own there from now on. To be called before the first pass.
    pub fn keep_state(&mut self, path: &Path) {
        let window = self.detector.lock().unwrap_or_else(PoisonError::into_inner).settings.window;
        match StateFile::open(path, window) {
            Ok((file, saved)) => {
                self.saving = Some(Saving { file, due: Duration::ZERO });
                let sources = saved.and_then(|saved| self.resume(saved, path)).unwrap_or_default();
                self.namer.sampler.resume(sources.census.inodes());
                self.source.resume(sources.census);
                self.namer.resume(sources.names);
                if let Some(worker) = &mut self.goroutines {
                    worker.resume(sources.goroutines);
                }
            }
            Err(error) => tracing::warn!("running without state: cannot use {}: {error:#}", path.display()),
        }
    }

    fn resume(&self, Saved { findings, history }: Saved<Sources>, path: &Path) -> Option<Sources> {
        let mut detector = self.detector.lock().unwrap_or_else(PoisonError::into_inner);
        let sources = history.map(|History { detector: mut earlier, sources }| {
            earlier.resume(detector.settings.clone());
            *detector = earlier;
            sources
        });
        detector.store = findings;
        if self.goroutines.is_none() {
            detector.kinds.goroutines.stop();
        }
        let open = counted(detector.store.open().count(), "open finding");
        tracing::info!("resuming from {}, with {open}", path.display());
        sources
    }

    /// Saves the state as of `observation`, the latest, if it is time or a finding `has_changed`.
    pub fn save(&mut self, observation: &Observation, has_changed: bool) {
        let Some(saving) = &mut self.saving else { return };
        if has_changed {
            saving.due = Duration::ZERO;
        }
        if observation.at < saving.due {
            return;
        }
        let sources = Sources {
            census: self
                .source
                .remember(observation.at, observation.groups.iter().flat_map(|it| &it.sockets)),
            names: self.namer.remember(&observation.groups),
            goroutines: self.goroutines.as_ref().map(Worker::remember).unwrap_or_default(),
        };
        let detector = self.detector.lock().unwrap_or_else(PoisonError::into_inner);
        match saving.file.save(&History { detector: &detector, sources }) {
            Ok(false) => return,
            Ok(true) => {}
            Err(error) => tracing::warn!("cannot save the state: {error:#}"),
        }
        saving.due = observation.at + detector.clock.duration(SAVE_EVERY);
    }

    /// Saves for the last time, and waits for the disk.
    pub fn save_last(&mut self, observation: &Observation) {
        self.wait_for_disk();
        self.save(observation, true);
        if !self.wait_for_disk() {
            tracing::warn!(
                "the disk is too slow for the last state, so the next run resumes from an earlier one"
            );
        }
    }

    fn wait_for_disk(&mut self) -> bool {
        self.saving.as_mut().is_none_or(|saving| saving.file.wait(DISK_TIMEOUT))
    }
}
