//! Reads each pod that has a finding or is about to, and again now and then, since its annotation may change.
//!
//! By default the agent may read no pod, and a team can grant the right in its namespace at any time without the agent being
//! told. So a refusal is no fault. It is remembered for the whole namespace, which is asked again only a window later.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use kleak_core::selectors::pods::Pod;
use tokio::sync::watch;

use super::{
    allowance::Allowance,
    api::{Api, Refusal},
    backoff::Backoff,
    calls,
    pod::PodObject,
};

const PURPOSE: &str = "reading pods";

/// With two reads, a changed annotation takes effect within a window, even if one call fails.
const READS_PER_WINDOW: u32 = 2;
/// A node's 110 pods can each be read in a window, if all have a finding.
const CALLS_PER_WINDOW: u32 = 120;
/// Keeps a short window, as in a test, from flooding the server.
const SHORTEST_REFILL: Duration = Duration::from_millis(250);

/// For this many windows after a namespace has refused, no finding there waits for its pod.
const REFUSAL_WINDOWS: u32 = 6;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PodId {
    pub namespace: String,
    pub name: String,
    /// From the kubelet's link, if that had one.
    pub uid: Option<String>,
}

/// The pods to know at one census, the most urgent first, each with whether it has a serious finding.
#[derive(Default)]
pub struct Wanted {
    pub at: Duration,
    pub window: Duration,
    pub pods: Vec<(PodId, bool)>,
}

#[derive(Default)]
struct Progress {
    /// When each wanted pod was last asked for, whatever the answer.
    asked: BTreeMap<PodId, Duration>,
    /// The answers that no census has taken yet.
    read: BTreeMap<PodId, Pod>,
    /// When each namespace last refused a pod.
    refused: BTreeMap<String, Duration>,
    is_failing: bool,
}

/// What has come since the previous census.
pub struct Answers {
    pub pods: BTreeMap<PodId, Pod>,
    asked: Vec<PodId>,
    refusing: Vec<String>,
    is_failing: bool,
}

impl Answers {
    /// Whether a first answer on that pod is still to come.
    pub fn awaits(&self, namespace: &str, name: &str) -> bool {
        !self.is_failing
            && !self.refusing.iter().any(|it| it == namespace)
            && !self.asked.iter().any(|id| id.namespace == namespace && id.name == name)
    }
}

pub struct PodReader {
    wanted: watch::Sender<Arc<Wanted>>,
    progress: Arc<Mutex<Progress>>,
}

impl PodReader {
    pub fn start(api: Api) -> Self {
        let (wanted, receiver) = watch::channel(Arc::default());
        let progress = Arc::<Mutex<Progress>>::default();
        tokio::spawn(follow(api, receiver, progress.clone()));
        Self { wanted, progress }
    }

    pub fn answers(&self) -> Answers {
        let Progress { asked, read, refused, is_failing } = &mut *lock(&self.progress);
        Answers {
            pods: std::mem::take(read),
            asked: asked.keys().cloned().collect(),
            refusing: refused.keys().cloned().collect(),
            is_failing: *is_failing,
        }
    }

    /// Whether the task is working on the latest census.
    #[cfg(test)]
    pub fn is_busy(&self) -> bool {
        Arc::strong_count(&self.wanted.borrow()) > 1 && !lock(&self.progress).is_failing
    }

    pub fn want(&self, wanted: Wanted) {
        let mut progress = lock(&self.progress);
        progress.asked.retain(|id, _| wanted.pods.iter().any(|(wanted, _)| wanted == id));
        progress.refused.retain(|_, at| wanted.at < *at + wanted.window * REFUSAL_WINDOWS);
        drop(progress);
        self.wanted.send_replace(Arc::new(wanted));
    }
}

fn lock(progress: &Mutex<Progress>) -> MutexGuard<'_, Progress> {
    progress.lock().unwrap_or_else(PoisonError::into_inner)
}

async fn follow(api: Api, mut receiver: watch::Receiver<Arc<Wanted>>, progress: Arc<Mutex<Progress>>) {
    let (mut allowance, mut backoff) = (Allowance::default(), Backoff::default());
    let mut failed = BTreeMap::new();
    loop {
        let wanted = receiver.borrow_and_update().clone();
        let refill = (wanted.window / CALLS_PER_WINDOW).max(SHORTEST_REFILL);
        failed.retain(|id, _| wanted.pods.iter().any(|(wanted, _)| wanted == id));
        let next = next(&wanted, &lock(&progress), &failed);
        let Some((id, _)) = next.filter(|(_, is_urgent)| allowance.take(wanted.at, refill, *is_urgent))
        else {
            if wanted.pods.is_empty() {
                api.gave_up(PURPOSE);
                lock(&progress).is_failing = false;
            }
            drop(wanted);
            if receiver.changed().await.is_err() {
                return;
            }
            continue;
        };
        // Any version will do, which lets the server answer from its cache.
        let path = format!("/api/v1/namespaces/{}/pods/{}?resourceVersion=0", id.namespace, id.name);
        let answer = calls::get::<PodObject>(&api, &path).await;
        if let Some(error) = answer.as_ref().err().filter(|error| calls::is_transient(error)) {
            api.failed(PURPOSE, error);
            lock(&progress).is_failing = true;
            failed.insert(id.clone(), Instant::now());
            tokio::time::sleep(Refusal::retry_after(error).max(backoff.next())).await;
            continue;
        }
        api.succeeded(PURPOSE);
        backoff = Backoff::default();
        failed.remove(id);
        let mut progress = lock(&progress);
        progress.is_failing = false;
        progress.asked.insert(id.clone(), wanted.at);
        if answer.as_ref().is_err_and(calls::is_forbidden) {
            progress.refused.insert(id.namespace.clone(), wanted.at);
            continue;
        }
        progress.refused.remove(&id.namespace);
        // Any other error means that the pod has been deleted, or is static and has no copy on the server yet.
        let pod = answer.ok().map(Pod::from).filter(|pod| pod.has_uid(id.uid.as_deref()));
        progress.read.extend(pod.map(|pod| (id.clone(), pod)));
    }
}

/// The pod to read now, and whether that is urgent, as the first read for a serious finding is.
///
/// The pod that has gone unread longest comes first. One whose last call `failed` goes to the back, because the
/// server may be failing for just that pod.
fn next<'a>(
    wanted: &'a Wanted,
    Progress { asked, refused, .. }: &Progress,
    failed: &BTreeMap<PodId, Instant>,
) -> Option<(&'a PodId, bool)> {
    let is_due = |id| asked.get(id).is_none_or(|&at| wanted.at >= at + wanted.window / READS_PER_WINDOW);
    let may_ask = |id: &PodId| refused.get(&id.namespace).is_none_or(|&at| wanted.at >= at + wanted.window);
    let due = wanted.pods.iter().filter(|(id, _)| is_due(id) && may_ask(id));
    let (id, is_serious) = due.min_by_key(|(id, _)| (failed.get(id), asked.get(id)))?;
    Some((id, *is_serious && !asked.contains_key(id)))
}
