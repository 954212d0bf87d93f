//! Posts a Warning Event on the pod of each finding, sparingly.

use std::time::{Duration, Instant, SystemTime};

use hyper::StatusCode;
use kube::core::{Request, params::PostParams};
use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::{
    api::{Api, Refusal},
    backoff::Backoff,
};
use crate::{
    findings::{Class, FindingKind},
    report::Finding,
};

const PURPOSE: &str = "posting Events";

/// Findings that may wait for their turn: half an hour's worth.
const QUEUE: usize = 64;

/// A node may post this many Events at once, and then one per [`REFILL`].
const BURST: u32 = 10;
const REFILL: Duration = Duration::from_secs(30);

/// The part of the burst that only leaks may use. An outage gives every pod a symptom at once.
const KEPT_FOR_LEAKS: u32 = 4;

/// The API server keeps an Event for an hour, so a finding that opens again within it still has its Event.
const REPEAT_AFTER: Duration = Duration::from_hours(1);

/// With the backoff, about ten minutes of trying.
const LEAK_ATTEMPTS: u32 = 18;

/// Hands findings to the task that posts them.
#[derive(Clone)]
pub struct Announcer(mpsc::Sender<Notice>);

struct Notice {
    finding: Finding,
    pod_uid: Option<String>,
    opened: Instant,
}

impl Announcer {
    pub fn start(api: Api, node: String) -> Self {
        let (sender, mut notices) = mpsc::channel::<Notice>(QUEUE);
        tokio::spawn(async move {
            let mut allowance = Allowance::new(Instant::now());
            while let Some(notice) = notices.recv().await {
                if let Some(wait) = allowance.admit(&notice, Instant::now()) {
                    tokio::time::sleep(wait).await;
                    post(&api, &notice, &node).await;
                }
            }
        });
        Self(sender)
    }

    pub fn announce(&self, finding: &Finding, pod_uid: Option<&str>) {
        if finding.muted || finding.owner.pod.is_empty() {
            return;
        }
        // The queue is for leaks. No more symptoms than this could be posted in time.
        if finding.class == Class::Symptom && QUEUE - self.0.capacity() >= BURST as usize {
            return;
        }
        let notice =
            Notice { finding: finding.clone(), pod_uid: pod_uid.map(String::from), opened: Instant::now() };
        if self.0.try_send(notice).is_err() {
            tracing::warn!("too many leaks at once: no Event for {}", finding.owner.pod);
        }
    }
}

/// The rate limit of a node.
struct Allowance {
    /// When the whole burst will be available again.
    full_at: Instant,
    posted: FxHashMap<(String, FindingKind), Instant>,
}

impl Allowance {
    fn new(now: Instant) -> Self {
        Self { full_at: now, posted: FxHashMap::default() }
    }

    /// How long the Event has to wait, or `None` if it is not to be posted. Only leaks wait.
    fn admit(&mut self, notice: &Notice, now: Instant) -> Option<Duration> {
        let Finding { owner, kind, class, destination, .. } = &notice.finding;
        self.posted.retain(|_, at| now.duration_since(*at) < REPEAT_AFTER);
        let key = (format!("{owner:?} {:?} {destination}", notice.pod_uid), *kind);
        let spent = self.full_at.duration_since(now) + REFILL;
        let must_wait =
            spent > REFILL * (BURST - KEPT_FOR_LEAKS) || now.duration_since(notice.opened) > REFILL;
        if self.posted.contains_key(&key) || (*class == Class::Symptom && must_wait) {
            return None;
        }
        self.posted.insert(key, now);
        self.full_at = now + spent;
        Some(spent.saturating_sub(REFILL * BURST))
    }
}

/// A symptom gets one attempt: what an outage caused must not greet the server on its return.
async fn post(api: &Api, notice: &Notice, node: &str) {
    let path = format!("/api/v1/namespaces/{}/events", notice.finding.owner.namespace);
    let body = event(notice, node).to_string();
    let attempts = if notice.finding.class == Class::Leak { LEAK_ATTEMPTS } else { 1 };
    let mut backoff = Backoff::default();
    for attempt in 1..=attempts {
        let Ok(request) = Request::new(&path).create(&PostParams::default(), body.clone().into()) else {
            break;
        };
        let Err(error) = api.call(request).await else { return api.succeeded(PURPOSE) };
        match Refusal::code(&error) {
            // The name is ours, so an earlier attempt arrived after all.
            Some(StatusCode::CONFLICT) => return api.succeeded(PURPOSE),
            // The namespace has gone, or this one Event is unacceptable.
            Some(StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST | StatusCode::UNPROCESSABLE_ENTITY) => break,
            Some(StatusCode::FORBIDDEN) => return api.failed(PURPOSE, &error),
            _ => api.failed(PURPOSE, &error),
        }
        if attempt < attempts {
            tokio::time::sleep(Refusal::retry_after(&error).max(backoff.next())).await;
        }
    }
    api.gave_up(PURPOSE);
}

fn event(Notice { finding, pod_uid, .. }: &Notice, node: &str) -> Value {
    let Finding { owner, summary, .. } = finding;
    let reason = match (finding.class, finding.kind) {
        (_, FindingKind::Goroutines) => "GoroutineLeak",
        (Class::Leak, _) => "ConnectionLeak",
        (Class::Symptom, _) => "ConnectionTrouble",
    };
    let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"namespace": owner.namespace, "name": format!("kleak.{:016x}", fastrand::u64(..))},
        "involvedObject": {
            "apiVersion": "v1",
            "kind": "Pod",
            "namespace": owner.namespace,
            "name": owner.pod,
            "uid": pod_uid,
            "fieldPath": format!("spec.containers{{{}}}", owner.container),
        },
        "type": "Warning",
        "reason": reason,
        "message": format!(
            "{} in process {}: {summary}. For the evidence: kubectl kleak explain {}/{}",
            finding.kind.as_str(), owner.process, owner.namespace, owner.pod,
        ),
        "source": {"component": "kleak", "host": node},
        "reportingComponent": "kleak",
        "reportingInstance": node,
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    })
}

#[cfg(test)]
mod tests {
    use super::{super::tests::finding, *};

    fn notice(pod: impl std::fmt::Display, class: Class) -> Notice {
        Notice {
            finding: Finding { class, ..finding(&pod.to_string()) },
            pod_uid: None,
            opened: Instant::now(),
        }
    }

    #[test]
    fn a_finding_that_opens_again_is_posted_once_an_hour() {
        let start = Instant::now();
        let mut allowance = Allowance::new(start);
        let posted = [0, 5, 59, 61].map(|minute| {
            allowance.admit(&notice("a", Class::Leak), start + Duration::from_mins(minute)).is_some()
        });
        assert_eq!(posted, [true, false, false, true]);
    }

    #[test]
    fn a_flood_of_symptoms_is_cut_short_and_leaves_room_for_leaks() {
        let now = Instant::now();
        let mut allowance = Allowance::new(now);
        assert_eq!((0..100).filter_map(|pod| allowance.admit(&notice(pod, Class::Symptom), now)).count(), 6);
        let waits: Vec<_> = (100..106)
            .map(|pod| allowance.admit(&notice(pod, Class::Leak), now).unwrap().as_secs())
            .collect();
        assert_eq!(waits, [0, 0, 0, 0, 30, 60]);
    }

    #[test]
    fn symptoms_during_an_outage_neither_keep_a_leak_out_nor_greet_the_server_on_its_return() {
        let (sender, mut queue) = mpsc::channel(QUEUE);
        let announcer = Announcer(sender);
        for pod in 0..200 {
            announcer.announce(&notice(pod, Class::Symptom).finding, None);
        }
        announcer.announce(&finding("leaker"), None);

        let later = Instant::now() + Duration::from_mins(5);
        let mut allowance = Allowance::new(later);
        let posted = std::iter::from_fn(|| queue.try_recv().ok())
            .filter(|notice| allowance.admit(notice, later).is_some())
            .map(|notice| notice.finding.owner.pod);
        assert_eq!(posted.collect::<Vec<_>>(), ["leaker"]);
    }
}
