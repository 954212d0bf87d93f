//! Keeps a Warning Event on the pod or the node of each open finding, sparingly.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Result;
use hyper::StatusCode;
use kleak_core::{
    findings::{Class, FindingKind},
    observation::Owner,
    report::{self, Finding, timestamp},
    selectors::pods::Annotation,
};
use serde_json::{Value, json};

use super::{
    allowance::Allowance,
    api::Api,
    calls,
    listing::{self, BadAnnotation, Entry, Listing},
    source::Source,
};

const PURPOSE: &str = "posting Events";

/// After its burst, a node writes one Event in this long.
const REFILL: Duration = Duration::from_secs(30);

/// The API server keeps an Event for an hour after its last change, by default.
const LIFETIME: Duration = Duration::from_hours(1);
/// An Event is renewed after this many windows, which at the default window is half of its [`LIFETIME`].
const WINDOWS_PER_RENEWAL: u32 = 3;
/// Bounds the time between renewals: no shorter than the allowance's refill, and well short of the Event's lifetime.
const RENEWAL: std::ops::RangeInclusive<Duration> = REFILL..=Duration::from_mins(30);

/// A leak that cleared before it could be posted, as when it has killed its pod, is still posted for this long.
const LATE: Duration = Duration::from_mins(10);

/// Where the Events of objects without a namespace go.
const NODE_NAMESPACE: &str = "default";

pub struct Events {
    api: Api,
    source: Source,
    node: String,
    allowance: Allowance,
    /// Whether the last round of writes found the server unavailable.
    is_failing: bool,
    /// The time of the first census since the Unix epoch. An older finding may have an Event from before a restart.
    started: Option<Duration>,
    /// By namespace and name.
    tried: BTreeMap<(String, String), Attempt>,
}

struct Attempt {
    /// Since boot.
    at: Duration,
    is_posted: bool,
    /// The parts of the Event whose change is written at once, without waiting for the renewal.
    fingerprint: String,
}

/// An Event that should exist.
struct WantedEvent<'a> {
    key: (String, String),
    topic: Topic<'a>,
    fingerprint: String,
    is_serious: bool,
    /// Since the Unix epoch.
    since: Duration,
}

enum Topic<'a> {
    Finding { entry: &'a Entry, report: Option<String> },
    Annotation(&'a BadAnnotation),
}

impl Events {
    pub fn new(api: Api, source: Source, node: &str) -> Self {
        Self {
            api,
            source,
            node: node.into(),
            allowance: Allowance::default(),
            is_failing: false,
            started: None,
            tried: BTreeMap::new(),
        }
    }

    /// Writes the Events that are due. `reports` gives the name of a finding's report, if it has one.
    pub async fn write(
        &mut self,
        listing: &Listing,
        reports: &(dyn Fn(&Entry) -> Option<String> + Sync),
    ) -> Result<()> {
        let (now, started) = (listing.at, *self.started.get_or_insert(listing.wall));
        let renewal = (listing.window * WINDOWS_PER_RENEWAL).clamp(*RENEWAL.start(), *RENEWAL.end());
        let was_failing = std::mem::take(&mut self.is_failing);
        self.tried.retain(|_, attempt| now < attempt.at + LIFETIME);
        let mut wanted = self.wanted(listing, reports);
        // New ones first, and then the longest unrenewed.
        wanted.sort_by_key(|it| self.tried.get(&it.key).map(|attempt| attempt.at));
        for WantedEvent { key, topic, fingerprint, is_serious, since } in wanted {
            let last = self.tried.get(&key);
            let is_over = matches!(topic, Topic::Finding { entry, .. } if entry.cleared_at.is_some());
            // The renewals of a short window would use up the allowance, so they get only what nothing else needs.
            let pause = if self.allowance.is_full(now) { renewal } else { *RENEWAL.end() };
            if last.is_some_and(|last| is_over || now < last.at + pause && last.fingerprint == fingerprint) {
                continue;
            }
            let is_posted = last.map_or(since < started, |last| last.is_posted);
            let is_new = last.is_none();
            // A new symptom is tried once, or not at all during an outage, and then waits for its renewal. An outage
            // gives many pods symptoms, and their Events would flood the server when it returns.
            if !is_serious && is_new && matches!(topic, Topic::Finding { .. }) {
                self.tried
                    .insert(key.clone(), Attempt { at: now, is_posted, fingerprint: fingerprint.clone() });
                if was_failing {
                    continue;
                }
            }
            if !self.allowance.take(now, REFILL, is_serious && is_new) {
                continue;
            }
            let Some(mut event) = self.event(&topic).await else { continue };
            event["metadata"] = json!({"namespace": key.0, "name": key.1});
            event["firstTimestamp"] = timestamp(since).into();
            event["lastTimestamp"] = timestamp(listing.wall).into();
            // The count is computed from the finding's age, so a restarted agent need not read the Event to continue it.
            event["count"] = (1 + listing.wall.saturating_sub(since).as_secs() / renewal.as_secs()).into();
            let posted = self.post(&key, &event, is_posted).await;
            match &posted {
                Ok(()) => self.api.succeeded(PURPOSE),
                Err(error) if calls::is_transient(error) => {
                    self.api.failed(PURPOSE, error);
                    self.is_failing = true;
                    return posted;
                }
                Err(error) if calls::is_forbidden(error) => self.api.failed(PURPOSE, error),
                // The namespace has gone, or this one Event is unacceptable.
                Err(error) => tracing::debug!("no Event {}/{}: {error}", key.0, key.1),
            }
            self.tried.insert(key, Attempt { at: now, is_posted: posted.is_ok(), fingerprint });
        }
        self.api.gave_up(PURPOSE);
        Ok(())
    }

    fn wanted<'a>(
        &self,
        listing: &'a Listing,
        reports: &dyn Fn(&Entry) -> Option<String>,
    ) -> Vec<WantedEvent<'a>> {
        let is_news = |entry: &&Entry| {
            !entry.muted
                && entry.cleared_at.is_none_or(|at| entry.about.is_serious() && listing.wall < at + LATE)
        };
        let findings = listing.entries.iter().filter(is_news).map(|entry| {
            let namespace = Some(entry.about.owner.namespace.as_str()).filter(|it| !it.is_empty());
            let report = reports(entry);
            WantedEvent {
                key: (namespace.unwrap_or(NODE_NAMESPACE).into(), entry.event_name(&self.node)),
                fingerprint: format!("{report:?} {:?}", entry.pod_uid),
                topic: Topic::Finding { entry, report },
                is_serious: entry.about.is_serious(),
                since: entry.opened_at,
            }
        });
        let bad_annotations = listing.bad_annotations.iter().map(|bad_annotation| {
            let BadAnnotation { owner, pod_uid, fault } = bad_annotation;
            WantedEvent {
                key: (
                    owner.namespace.clone(),
                    listing::name(&format!("kleak-{}", owner.pod), "ignore", pod_uid),
                ),
                topic: Topic::Annotation(bad_annotation),
                fingerprint: fault.clone(),
                is_serious: false,
                since: listing.wall,
            }
        });
        findings.chain(bad_annotations).collect()
    }

    /// Renews the Event if we think that it exists, or else creates it. If the server says otherwise, does the other.
    async fn post(&self, (namespace, name): &(String, String), event: &Value, is_posted: bool) -> Result<()> {
        let events = format!("/api/v1/namespaces/{namespace}/events");
        let (api, path) = (&self.api, format!("{events}/{name}"));
        if is_posted {
            match calls::merge(api, &path, event).await {
                Err(error) if calls::is(&error, StatusCode::NOT_FOUND) => {
                    calls::create(api, &events, event).await
                }
                renewed => renewed,
            }
        } else {
            match calls::create(api, &events, event).await {
                Err(error) if calls::is(&error, StatusCode::CONFLICT) => {
                    calls::merge(api, &path, event).await
                }
                created => created,
            }
        }
    }

    /// The Event without its name and its times. `None` if its finding has changed since the census, or cannot be read.
    async fn event(&self, topic: &Topic<'_>) -> Option<Value> {
        let (object, reason, message) = match topic {
            Topic::Finding { entry, report } => {
                let finding = self
                    .source
                    .read(entry, |detector, it| Ok(report::finding(it, &detector.settings.node)))
                    .await;
                let finding =
                    finding.inspect_err(|error| tracing::warn!("cannot make an Event: {error}")).ok()??;
                let reason = match (finding.class, finding.kind) {
                    (_, FindingKind::Goroutines) => "GoroutineLeak",
                    (_, FindingKind::Threads) => "ThreadLeak",
                    (Class::Leak, _) => "ConnectionLeak",
                    (Class::Symptom, _) => "ConnectionTrouble",
                };
                let mut object = self.object(&finding.owner, entry.pod_uid.as_deref());
                if !finding.owner.container.is_empty() {
                    object["fieldPath"] = format!("spec.containers{{{}}}", finding.owner.container).into();
                }
                (object, reason, message(&finding, report.as_deref()))
            }
            Topic::Annotation(BadAnnotation { owner, pod_uid, fault }) => {
                let message = format!("the annotation {} mutes nothing: {fault}", Annotation::KEY);
                (self.object(owner, Some(pod_uid)), "InvalidAnnotation", message)
            }
        };
        Some(json!({
            "apiVersion": "v1",
            "kind": "Event",
            "involvedObject": object,
            "type": "Warning",
            "reason": reason,
            "message": message,
            "source": {"component": "kleak", "host": self.node},
            "reportingComponent": "kleak",
            "reportingInstance": self.node,
        }))
    }

    fn object(&self, owner: &Owner, pod_uid: Option<&str>) -> Value {
        if owner.pod.is_empty() {
            // The kubelet gives a node's name for its uid too, and `kubectl describe node` looks Events up by that.
            return json!({"apiVersion": "v1", "kind": "Node", "name": self.node, "uid": self.node});
        }
        let mut pod =
            json!({"apiVersion": "v1", "kind": "Pod", "namespace": owner.namespace, "name": owner.pod});
        // In a renewal, a null would take the uid away from the Event of a pod that has gone.
        if let Some(uid) = pod_uid {
            pod["uid"] = uid.into();
        }
        pod
    }
}

fn message(Finding { kind, owner, summary, node, pids, .. }: &Finding, report: Option<&str>) -> String {
    let Owner { namespace, pod, unit, process, .. } = owner;
    let unit = if unit.is_empty() { String::new() } else { format!(" of {unit}") };
    let command = match pids.first() {
        _ if !pod.is_empty() => format!("explain {namespace}/{pod}"),
        Some(pid) => format!("explain --node {node} --pid {pid}"),
        None => format!("findings --node {node}"),
    };
    let report = report.map(|name| format!(", or kubectl get leakreport -n {namespace} {name} -o yaml"));
    format!(
        "{} in process {process}{unit}: {summary}. For the evidence: kubectl kleak {command}{}",
        kind.as_str(),
        report.unwrap_or_default()
    )
}
