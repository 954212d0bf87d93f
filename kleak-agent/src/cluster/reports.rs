//! Keeps a `LeakReport` for each serious finding of a pod, and removes it a day after the finding has cleared.
//!
//! The node's reports are listed once, by a label, so that those of an earlier run are kept up and removed too.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use anyhow::Result;
use hyper::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    allowance::Allowance,
    api::Api,
    calls,
    leak_report::{self, FORMAT_VERSION},
    listing::{Entry, Listing},
    publisher::Source,
};
use crate::{
    selectors::pods::Workload,
    text::{parse_timestamp, plain},
};

const PURPOSE: &str = "writing LeakReports";

const API_VERSION: &str = "kleak.dev/v1alpha1";
const NODE_LABEL: &str = "kleak.dev/node";
const LONGEST_LABEL: usize = 63;

/// So that what happened overnight can be read in the morning.
const KEPT_FOR: Duration = Duration::from_hours(24);

/// The reports of one node. At the bound, the one that cleared first makes room.
const MAX_REPORTS: usize = 50;

/// After its burst a node writes this often, but at most once in [`SHORTEST_REFILL`].
const WRITES_PER_WINDOW: u32 = 20;
const SHORTEST_REFILL: Duration = Duration::from_secs(2);

/// A namespace and a name.
type Key = (String, String);

pub struct Reports {
    api: Api,
    source: Source,
    node: String,
    allowance: Allowance,
    /// Absent until the node's reports have been listed.
    known: Option<BTreeMap<Key, Known>>,
    /// When, since boot, the server last refused the list, and each report that it would not take.
    list_refused: Option<Duration>,
    refused: BTreeMap<Key, Duration>,
    /// When each write last met a server in trouble. The cause can be one namespace's broken webhook, so such a write
    /// goes last, and holds up no other.
    failed: BTreeMap<Key, Duration>,
    has_warned: bool,
    /// How often a finding found no room.
    left_out: Arc<AtomicU64>,
}

/// A report that the server has.
#[derive(Clone)]
struct Known {
    /// Both since the Unix epoch.
    updated: Duration,
    cleared_at: Option<Duration>,
    workload: Workload,
}

/// The variants are in the order of their urgency.
enum Task<'a> {
    Create(&'a Entry),
    /// Its finding has cleared, or its workload has become known.
    Change(&'a Entry),
    /// It is open, and the agent knows no such finding.
    Close,
    Delete,
    Refresh(&'a Entry),
}

impl Task<'_> {
    fn urgency(&self) -> u8 {
        match self {
            Self::Create(_) => 0,
            Self::Change(_) => 1,
            Self::Close | Self::Delete => 2,
            Self::Refresh(_) => 3,
        }
    }
}

impl Reports {
    pub fn new(api: Api, source: Source, node: &str, left_out: Arc<AtomicU64>) -> Self {
        let (allowance, refused, failed) = Default::default();
        let node = node.into();
        Self {
            api,
            source,
            node,
            allowance,
            known: None,
            list_refused: None,
            refused,
            failed,
            has_warned: false,
            left_out,
        }
    }

    /// The name of the finding's report, if it has one.
    pub fn name_of(&self, entry: &Entry) -> Option<String> {
        let key = self.key(entry);
        self.known.as_ref()?.contains_key(&key).then_some(key.1)
    }

    fn key(&self, entry: &Entry) -> Key {
        (entry.about.owner.namespace.clone(), entry.report_name(&self.node))
    }

    /// Does what is due, as far as the allowance goes. What is refused is tried again a window later.
    pub async fn write(&mut self, listing: &Listing) -> Result<()> {
        let is_recent = |at: Duration| listing.at < at + listing.window;
        self.refused.retain(|_, at| is_recent(*at));
        self.failed.retain(|_, at| is_recent(*at));
        if self.known.is_none() {
            // A node without findings asks only once in a cluster that has no place for reports.
            if self.list_refused.is_some_and(|at| is_recent(at) || self.tasks(listing).is_empty()) {
                return Ok(());
            }
            match self.list(listing.wall).await {
                Ok(known) => self.known = Some(known),
                Err(error) => {
                    self.log_failure(error)?;
                    self.list_refused = Some(listing.at);
                    self.api.gave_up(PURPOSE);
                    return Ok(());
                }
            }
        }
        let refill = (listing.window / WRITES_PER_WINDOW).max(SHORTEST_REFILL);
        for (key, task) in self.tasks(listing) {
            let is_urgent = matches!(task, Task::Create(_) | Task::Change(_));
            if !self.allowance.take(listing.at, refill, is_urgent) {
                break;
            }
            match self.perform(&key, &task, listing.wall).await {
                Ok(()) => self.api.succeeded(PURPOSE),
                Err(error) => {
                    self.log_failure(error)
                        .inspect_err(|_| _ = self.failed.insert(key.clone(), listing.at))?;
                    self.refused.insert(key, listing.at);
                }
            }
        }
        self.api.gave_up(PURPOSE);
        Ok(())
    }

    /// Logs a failure, and passes it on if the call is worth repeating soon.
    fn log_failure(&mut self, error: anyhow::Error) -> Result<()> {
        if calls::is_transient(&error) {
            self.api.failed(PURPOSE, &error);
            return Err(error);
        }
        if calls::is_forbidden(&error) {
            self.api.failed(PURPOSE, &error);
        } else if !calls::is_namespace_gone(&error) && !std::mem::replace(&mut self.has_warned, true) {
            let cause = match self.known {
                None if calls::is(&error, StatusCode::NOT_FOUND) => {
                    "the cluster lacks the CRD leakreports.kleak.dev".into()
                }
                _ => plain(error.to_string().as_bytes()),
            };
            tracing::warn!("cannot write LeakReports; monitoring goes on without: {cause}");
        }
        Ok(())
    }

    /// The most urgent first.
    fn tasks<'a>(&self, listing: &'a Listing) -> Vec<(Key, Task<'a>)> {
        let is_expired =
            |cleared_at: Option<Duration>| cleared_at.is_some_and(|at| listing.wall >= at + KEPT_FOR);
        let mut unclaimed = self.known.clone().unwrap_or_default();
        let mut by_age: Vec<_> =
            unclaimed.iter().filter_map(|(key, it)| Some((it.cleared_at?, key.clone()))).collect();
        by_age.sort_by(|a, b| b.cmp(a));
        let (mut room, mut tasks) = (MAX_REPORTS.saturating_sub(unclaimed.len()), Vec::new());
        for entry in
            listing.entries.iter().filter(|it| it.about.is_serious() && !it.about.owner.pod.is_empty())
        {
            let (key, is_unwanted) = (self.key(entry), entry.muted || is_expired(entry.cleared_at));
            let task = match unclaimed.remove(&key) {
                Some(_) if is_unwanted => Task::Delete,
                None if is_unwanted || self.refused.contains_key(&key) => continue,
                None if room > 0 => {
                    room -= 1;
                    Task::Create(entry)
                }
                // The next census finds the room that this makes.
                None => {
                    match by_age.pop_if(|(oldest, _)| {
                        entry.cleared_at.is_none_or(|at| at.as_secs() > oldest.as_secs())
                    }) {
                        Some((_, oldest)) => tasks.push((oldest, Task::Delete)),
                        None if entry.cleared_at.is_none() => {
                            self.left_out.fetch_add(1, Ordering::Relaxed);
                        }
                        None => {}
                    }
                    continue;
                }
                Some(known)
                    if known.cleared_at.is_some() != entry.cleared_at.is_some()
                        || known.workload != entry.workload =>
                {
                    Task::Change(entry)
                }
                Some(known)
                    if entry.cleared_at.is_none()
                        && listing.wall.abs_diff(known.updated) >= listing.window =>
                {
                    Task::Refresh(entry)
                }
                Some(_) => continue,
            };
            tasks.push((key, task));
        }
        tasks.extend(unclaimed.into_iter().filter_map(|(key, known)| match known.cleared_at {
            None => Some((key, Task::Close)),
            cleared_at => is_expired(cleared_at).then_some((key, Task::Delete)),
        }));
        tasks.retain(|(key, _)| !self.refused.contains_key(key));
        tasks.sort_by_key(|(key, task)| {
            (
                self.failed.get(key).copied(),
                task.urgency(),
                self.known.as_ref().and_then(|it| Some(it.get(key)?.updated)),
            )
        });
        tasks
    }

    async fn perform(&mut self, key: &Key, task: &Task<'_>, wall: Duration) -> Result<()> {
        let path = format!("{}/{}", collection(&key.0), key.1);
        let written = match task {
            Task::Create(entry) | Task::Change(entry) | Task::Refresh(entry) => {
                let Some(report) = self.source.read(entry, leak_report::of).await else { return Ok(()) };
                let report = report?;
                let written = match task {
                    Task::Create(_) => self.create(key, &path, &report).await,
                    _ => calls::set(&self.api, &path, "report", &report).await,
                };
                written.map(|()| Some(report))
            }
            Task::Close => self.close(&path, wall).await.map(Some),
            Task::Delete => calls::delete(&self.api, &path).await.map(|()| None),
        };
        let known = self.known.get_or_insert_default();
        match written {
            Ok(Some(report)) => drop(known.insert(key.clone(), Summary::deserialize(&report)?.known(wall))),
            Err(error) if matches!(task, Task::Create(_)) || !calls::is(&error, StatusCode::NOT_FOUND) => {
                return Err(error);
            }
            // If somebody else has deleted it while it is wanted, the next census creates it again.
            _ => drop(known.remove(key)),
        }
        Ok(())
    }

    async fn create(&self, (namespace, name): &Key, path: &str, report: &Value) -> Result<()> {
        // Each time, because a node that registers again has a new uid, and whatever names the old one is collected.
        let node: Object =
            calls::get(&self.api, &format!("/api/v1/nodes/{}?resourceVersion=0", self.node)).await?;
        let object = json!({
            "apiVersion": API_VERSION,
            "kind": "LeakReport",
            "metadata": {
                "namespace": namespace,
                "name": name,
                "labels": {NODE_LABEL: label(&self.node)},
                "ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": self.node, "uid": node.metadata.uid}],
            },
            "report": report,
        });
        match calls::create(&self.api, &collection(namespace), &object).await {
            // The name is ours, so an earlier attempt arrived after all.
            Err(error) if calls::is(&error, StatusCode::CONFLICT) => {
                calls::set(&self.api, path, "report", report).await
            }
            created => created,
        }
    }

    async fn close(&self, path: &str, wall: Duration) -> Result<Value> {
        let object: Value = calls::get(&self.api, path).await?;
        let mut report = object["report"].clone();
        leak_report::close(&mut report, wall);
        calls::set(&self.api, path, "report", &report).await?;
        Ok(report)
    }

    async fn list(&self, wall: Duration) -> Result<BTreeMap<Key, Known>> {
        // From the server's cache. In etcd, the selector would be tried on every report of the cluster.
        let query = format!("labelSelector={NODE_LABEL}%3D{}&resourceVersion=0", label(&self.node));
        let list: List = calls::get(&self.api, &format!("/apis/{API_VERSION}/leakreports?{query}")).await?;
        let known = |Object { metadata, report }| ((metadata.namespace, metadata.name), report.known(wall));
        Ok(list.items.into_iter().map(known).collect())
    }
}

fn collection(namespace: &str) -> String {
    format!("/apis/{API_VERSION}/namespaces/{namespace}/leakreports")
}

/// A node's name, or where that is too long for a label, its start and a checksum.
fn label(node: &str) -> String {
    if node.len() <= LONGEST_LABEL {
        return node.into();
    }
    let checksum = format!("-{:08x}", crc32fast::hash(node.as_bytes()));
    node[..node.floor_char_boundary(LONGEST_LABEL - checksum.len())].to_owned() + &checksum
}

#[derive(Deserialize)]
struct List {
    items: Vec<Object>,
}

/// A report or a node.
#[derive(Deserialize)]
struct Object {
    metadata: Metadata,
    #[serde(default)]
    report: Summary,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    namespace: String,
    name: String,
    uid: String,
}

/// The fields are of any type, so that one odd report does not spoil the list.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Summary {
    format_version: Value,
    state: Value,
    updated: Value,
    finding: Value,
}

impl Summary {
    fn known(&self, wall: Duration) -> Known {
        let time = |value: &Value| value.as_str().and_then(parse_timestamp);
        let updated = time(&self.updated).unwrap_or(wall);
        // What a later release has left behind cannot be edited, so it only expires.
        let is_open = self.state == "Open" && self.format_version == FORMAT_VERSION;
        let [name, kind, image] = ["workload", "workload_kind", "image"]
            .map(|key| self.finding[key].as_str().unwrap_or_default().to_owned());
        Known {
            updated,
            cleared_at: (!is_open).then(|| time(&self.finding["cleared"]["at"]).unwrap_or(updated)),
            workload: Workload { name, kind, image },
        }
    }
}
