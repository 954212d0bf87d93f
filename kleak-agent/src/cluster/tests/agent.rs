//! An agent less its probes: a detector and the cluster's tasks, on made-up censuses at the default window.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use kleak_core::{
    findings::Detector,
    observation::{Observation, Owner, Process, ProcessId},
    report::{self, Finding},
    simulation::scene::{self, HELD, Scene},
};

use super::objects::Objects;
use crate::cluster::{Reporter, Settings, api::Api};

pub struct Agent {
    pub detector: Arc<Mutex<Detector>>,
    pub reporter: Reporter,
    /// What the log would have had.
    pub told: Vec<Finding>,
}

impl Agent {
    pub async fn start(objects: &Objects) -> Self {
        Self::with(objects.server.settings()).await
    }

    pub async fn with(settings: Settings) -> Self {
        Self::with_detector(settings, Detector::new(scene::settings(Duration::from_mins(10)))).await
    }

    pub async fn with_detector(settings: Settings, detector: Detector) -> Self {
        let (_, api) = Api::discover(settings.kubeconfig.as_deref()).await.unwrap();
        let detector = Arc::new(Mutex::new(detector));
        Self {
            reporter: Reporter::start(api.as_ref(), &settings, detector.clone()),
            detector,
            told: Vec::new(),
        }
    }

    /// The next agent, which has the state of this one.
    pub async fn restart(self, objects: &Objects) -> Self {
        let settings = self.detector.lock().unwrap().settings.clone();
        let mut detector = Detector::new(settings);
        let saved = rmp_serde::to_vec_named(&self.detector.lock().unwrap().store).unwrap();
        detector.store = rmp_serde::from_slice(&saved).unwrap();
        Self::with_detector(objects.server.settings(), detector).await
    }

    /// Judges a census, and leaves the tasks no time.
    pub fn judge(&mut self, observation: &Observation) {
        let mut detector = self.detector.lock().unwrap();
        let uids = |owner: &Owner| Some(format!("uid-{}", owner.pod));
        let told = detector.announce(observation, self.reporter.news(&uids));
        self.reporter.publish(&detector, observation, &uids);
        self.told.extend(told.iter().map(|finding| report::finding(finding, "worker-1")));
    }

    /// Judges each census, and waits until the tasks have done all that it calls for.
    pub async fn see(&mut self, censuses: impl IntoIterator<Item = Observation>) {
        for observation in censuses {
            self.judge(&observation);
            tokio::task::yield_now().await;
            while self.reporter.is_busy() {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        }
    }

    /// What the metrics would have.
    pub fn open(&self) -> Vec<Finding> {
        let detector = self.detector.lock().unwrap();
        detector.announced().into_iter().map(|finding| report::finding(finding, "worker-1")).collect()
    }
}

/// A census in each of these minutes, in which a process of each owner is at its limit. One look makes that a finding.
pub fn at_limit(minutes: impl IntoIterator<Item = u64>, owners: &[Arc<Owner>]) -> Vec<Observation> {
    using(1020, minutes, owners)
}

pub fn using(
    descriptors: u32,
    minutes: impl IntoIterator<Item = u64>,
    owners: &[Arc<Owner>],
) -> Vec<Observation> {
    let process = |(pid, owner): (u32, &Arc<Owner>)| {
        let id = ProcessId { pid, start: 1 };
        (pid, (owner.clone(), Process { id, descriptors, descriptor_limit: 1024, ..Process::default() }))
    };
    let census = |minute: u64| {
        let at = Duration::from_hours(24 * 30) + Duration::from_mins(minute);
        Observation {
            at,
            wall: at,
            processes: (100..).zip(owners).map(process).collect(),
            ..Observation::default()
        }
    };
    minutes.into_iter().map(census).collect()
}

/// `shop/web-0`, `shop/web-1` and so on.
pub fn pods(count: usize) -> Vec<Arc<Owner>> {
    (0..count).map(|number| scene::owner(&format!("web-{number}"), "app")).collect()
}

/// Four windows in which `shop/web-0` leaks, with 20 censuses in each.
pub fn leak() -> impl Iterator<Item = Observation> {
    Scene::new().sampled(20).steady(0.0..4.0, 30.0, HELD).censuses(4.0).map(|(_, observation)| observation)
}
