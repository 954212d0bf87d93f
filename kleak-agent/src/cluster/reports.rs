//! Keeps a `LeakReport` for each serious finding of a pod, and removes it a day after the finding has cleared.
//!
//! The node's reports are listed once, by a label, so that those of an earlier run are kept up and removed too. The list
//! also has those of any other release on the node, which are left alone until they expire.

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
use kleak_core::{report::leak_report::SavedReport, text::plain};
use serde_json::Value;

use super::{
    allowance::Allowance,
    api::Api,
    calls,
    listing::{Entry, Listing},
    report_content::Content,
    report_object::{self, Key, Known, List, Object, Writer, collection},
    settings::Settings,
    source::Source,
};

const PURPOSE: &str = "writing LeakReports";

/// How long a cleared report stays, so that what happened overnight can be read in the morning.
const KEPT_FOR: Duration = Duration::from_hours(24);

/// The most reports that one node keeps. At this bound, the one that cleared first is deleted to make room.
const MAX_REPORTS: usize = 50;

/// After its burst a node writes this often, but at most once in [`SHORTEST_REFILL`].
const WRITES_PER_WINDOW: u32 = 20;
const SHORTEST_REFILL: Duration = Duration::from_secs(2);

/// An open report is rewritten every window. It expires after this many, so one or two failed writes do not matter.
const WINDOWS_TO_EXPIRY: u32 = 3;

pub struct Reports {
    api: Api,
    source: Source,
    node: String,
    release: String,
    allowance: Allowance,
    /// Absent until the node's reports have been listed.
    known: Option<BTreeMap<Key, Known>>,
    /// When the server last refused to list the reports. This time and the two below are since boot.
    list_refused: Option<Duration>,
    /// When the server refused each write. It is tried again a window later.
    refused: BTreeMap<Key, Duration>,
    /// When each write last met a server in trouble. The cause can be one namespace's broken webhook, so such a write
    /// goes last, and holds up no other.
    failed: BTreeMap<Key, Duration>,
    has_warned: bool,
    /// How often a finding found no room.
    left_out: Arc<AtomicU64>,
}

/// What has to be done to bring the server's reports in line with a census.
struct Plan<'a> {
    /// The most urgent first.
    tasks: Vec<(Key, Task<'a>)>,
    /// How many open findings get no report for lack of room.
    left_out: u64,
}

/// What to do with one report.
enum Task<'a> {
    Create(&'a Entry),
    /// Its finding has cleared, was muted or unmuted, or its workload has become known.
    Change(&'a Entry),
    /// It is open, and no agent follows its finding.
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
    pub fn new(api: Api, source: Source, settings: &Settings, left_out: Arc<AtomicU64>) -> Self {
        Self {
            api,
            source,
            node: settings.node.clone(),
            release: settings.release.clone(),
            allowance: Allowance::default(),
            known: None,
            list_refused: None,
            refused: BTreeMap::new(),
            failed: BTreeMap::new(),
            has_warned: false,
            left_out,
        }
    }

    /// The name of the finding's report, if it has one.
    pub fn name_of(&self, entry: &Entry) -> Option<String> {
        let key = self.key(entry);
        self.known.as_ref()?.contains_key(&key).then_some(key.1)
    }

    /// A report that was created without a release's name is kept up under the name that it has.
    fn key(&self, entry: &Entry) -> Key {
        let key = |release| (entry.about.owner.namespace.clone(), entry.report_name(&self.node, release));
        let unnamed = key("");
        if self.known.as_ref().is_some_and(|known| known.contains_key(&unnamed)) {
            unnamed
        } else {
            key(&self.release)
        }
    }

    /// Does what is due, as far as the allowance goes. What is refused is tried again a window later.
    pub async fn write(&mut self, listing: &Listing) -> Result<()> {
        let is_recent = |at: Duration| listing.at < at + listing.window;
        self.refused.retain(|_, at| is_recent(*at));
        self.failed.retain(|_, at| is_recent(*at));
        if self.known.is_none() {
            // After a refusal, as in a cluster without the CRD, ask again a window later, and only with something to write.
            if self.list_refused.is_some_and(|at| is_recent(at) || self.plan(listing).tasks.is_empty()) {
                return Ok(());
            }
            match self.list(listing.wall).await {
                Ok(known) => {
                    self.known = Some(known);
                    self.api.succeeded(PURPOSE);
                }
                Err(error) => {
                    self.log_failure(error)?;
                    self.list_refused = Some(listing.at);
                    self.api.gave_up(PURPOSE);
                    return Ok(());
                }
            }
        }
        let refill = (listing.window / WRITES_PER_WINDOW).max(SHORTEST_REFILL);
        // With many reports, a refresh may have to wait for the allowance, so each of them lengthens the lifetime.
        let count = self.known.as_ref().map_or(0, BTreeMap::len).min(MAX_REPORTS);
        let lifetime = listing.window * WINDOWS_TO_EXPIRY + refill * u32::try_from(count)?;
        let Plan { tasks, left_out } = self.plan(listing);
        // Until the node is full, a finding lacks its report only because writes are paced or refused.
        if self.ours().count() >= MAX_REPORTS {
            self.left_out.fetch_add(left_out, Ordering::Relaxed);
        }
        for (key, task) in tasks {
            let is_urgent = matches!(task, Task::Create(_) | Task::Change(_));
            if !self.allowance.take(listing.at, refill, is_urgent) {
                break;
            }
            match self.perform(&key, &task, listing.wall, lifetime).await {
                Ok(()) => self.api.succeeded(PURPOSE),
                Err(error) => {
                    if let Err(transient) = self.log_failure(error) {
                        self.failed.insert(key, listing.at);
                        return Err(transient);
                    }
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

    /// The reports that count towards [`MAX_REPORTS`]: all on the node but those of another release.
    fn ours(&self) -> impl Iterator<Item = (&Key, &Known)> {
        self.known.iter().flatten().filter(|(_, it)| it.writer != Writer::Another)
    }

    fn plan<'a>(&self, listing: &'a Listing) -> Plan<'a> {
        let is_old =
            |cleared_at: Option<Duration>| cleared_at.is_some_and(|at| listing.wall >= at + KEPT_FOR);
        let mut unclaimed = self.known.clone().unwrap_or_default();
        let mut room = MAX_REPORTS.saturating_sub(self.ours().count());
        let (mut tasks, mut left_out) = (Vec::new(), 0);
        let mut by_age: Vec<_> =
            self.ours().filter_map(|(key, it)| Some((it.cleared_at?, key.clone()))).collect();
        by_age.sort_by(|a, b| b.cmp(a));
        for entry in
            listing.entries.iter().filter(|it| it.about.is_serious() && !it.about.owner.pod.is_empty())
        {
            let (key, is_unwanted) = (self.key(entry), is_old(entry.cleared_at));
            let task = match unclaimed.remove(&key) {
                Some(_) if is_unwanted => Task::Delete,
                // A finding that is muted from the start gets no report. One that is muted later keeps its evidence.
                None if is_unwanted || entry.muted || self.refused.contains_key(&key) => continue,
                None if room > 0 => {
                    room -= 1;
                    Task::Create(entry)
                }
                // There is no room. Delete the oldest cleared report, and the next census will create this one.
                None => {
                    match by_age.pop_if(|(oldest, _)| {
                        entry.cleared_at.is_none_or(|at| at.as_secs() > oldest.as_secs())
                    }) {
                        Some((_, oldest)) => tasks.push((oldest, Task::Delete)),
                        None if entry.cleared_at.is_none() => left_out += 1,
                        None => {}
                    }
                    continue;
                }
                Some(known)
                    if known.cleared_at.is_some() != entry.cleared_at.is_some()
                        || known.muted != entry.muted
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
            None => known.is_abandoned(listing.wall).then_some((key, Task::Close)),
            cleared_at => is_old(cleared_at).then_some((key, Task::Delete)),
        }));
        tasks.retain(|(key, _)| !self.refused.contains_key(key));
        tasks.sort_by_key(|(key, task)| {
            (
                self.failed.get(key).copied(),
                task.urgency(),
                self.known.as_ref().and_then(|it| Some(it.get(key)?.updated)),
            )
        });
        Plan { tasks, left_out }
    }

    async fn perform(
        &mut self,
        key: &Key,
        task: &Task<'_>,
        wall: Duration,
        lifetime: Duration,
    ) -> Result<()> {
        let path = format!("{}/{}", collection(&key.0), key.1);
        let writer = self.known.as_ref().and_then(|known| known.get(key)).map_or(Writer::Us, |it| it.writer);
        let written = match task {
            Task::Create(entry) | Task::Change(entry) | Task::Refresh(entry) => {
                let Some(content) = self.source.read(entry, Content::gather).await? else { return Ok(()) };
                let report = content.report(lifetime).to_json()?;
                let written = match task {
                    Task::Create(_) => self.create(key, &path, &report).await,
                    _ => calls::set(&self.api, &path, "report", &report).await,
                };
                written.map(|()| Some(report))
            }
            Task::Close => self.close(&path, writer, wall).await.map(Some),
            Task::Delete => calls::delete(&self.api, &path).await.map(|()| None),
        };
        let known = self.known.get_or_insert_default();
        // If somebody else has deleted a report that is still wanted, the next census creates it again.
        let is_gone = |error: &anyhow::Error| {
            !matches!(task, Task::Create(_)) && calls::is(error, StatusCode::NOT_FOUND)
        };
        match written {
            Ok(Some(report)) => drop(known.insert(key.clone(), Known::new(&report, writer, wall))),
            Err(error) if !is_gone(&error) => return Err(error),
            _ => drop(known.remove(key)),
        }
        Ok(())
    }

    async fn create(&self, key: &Key, path: &str, report: &Value) -> Result<()> {
        // The node is read each time. One that registers again has a new uid, and Kubernetes deletes a report whose
        // owner has the old one.
        let node: Object =
            calls::get(&self.api, &format!("/api/v1/nodes/{}?resourceVersion=0", self.node)).await?;
        let object = report_object::object(key, &node.metadata, &self.release, report);
        match calls::create(&self.api, &collection(&key.0), &object).await {
            // The name is ours, so an earlier attempt arrived after all.
            Err(error) if calls::is(&error, StatusCode::CONFLICT) => {
                calls::set(&self.api, path, "report", report).await
            }
            created => created,
        }
    }

    /// Closes an abandoned report, and returns it as the server then has it. It is read first, since the release that
    /// owns it may have rewritten it.
    async fn close(&self, path: &str, writer: Writer, wall: Duration) -> Result<Value> {
        let Object { report, .. } = calls::get(&self.api, path).await?;
        let abandoned =
            SavedReport::read(&report).filter(|_| Known::new(&report, writer, wall).is_abandoned(wall));
        let Some(mut abandoned) = abandoned else { return Ok(report) };
        abandoned.close(wall);
        let closed = abandoned.to_json()?;
        calls::set(&self.api, path, "report", &closed).await?;
        Ok(closed)
    }

    async fn list(&self, wall: Duration) -> Result<BTreeMap<Key, Known>> {
        let list: List = calls::get(&self.api, &report_object::of_node(&self.node)).await?;
        let known = |Object { metadata, report }| {
            let known = Known::new(&report, metadata.writer(&self.release), wall);
            ((metadata.namespace, metadata.name), known)
        };
        Ok(list.items.into_iter().map(known).collect())
    }
}
