//! A `LeakReport` as an object of the API server: where it lies, its labels, and what an agent remembers of it.

use std::{collections::BTreeMap, time::Duration};

use kleak_core::{
    report::leak_report::{SavedReport, State, UNSTATED_LIFETIME},
    selectors::pods::Workload,
    text::parse_timestamp,
};
use serde::Deserialize;
use serde_json::{Value, json};

const API_VERSION: &str = "kleak.dev/v1alpha1";
const NODE_LABEL: &str = "kleak.dev/node";
const RELEASE_LABEL: &str = "kleak.dev/release";
const LONGEST_LABEL: usize = 63;

/// A namespace and a name.
pub type Key = (String, String);

pub fn collection(namespace: &str) -> String {
    format!("/apis/{API_VERSION}/namespaces/{namespace}/leakreports")
}

/// The reports of a node, whichever release wrote them.
pub fn of_node(node: &str) -> String {
    // From the server's cache. In etcd, the selector would be tried on every report of the cluster.
    format!("/apis/{API_VERSION}/leakreports?labelSelector={NODE_LABEL}%3D{}&resourceVersion=0", label(node))
}

/// A new object. The chart's admission policy checks its node label and its owner.
pub fn object((namespace, name): &Key, node: &Metadata, release: &str, report: &Value) -> Value {
    let mut labels = json!({NODE_LABEL: label(&node.name)});
    if !release.is_empty() {
        labels[RELEASE_LABEL] = label(release).into();
    }
    json!({
        "apiVersion": API_VERSION,
        "kind": "LeakReport",
        "metadata": {
            "namespace": namespace,
            "name": name,
            "labels": labels,
            "ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": node.name, "uid": node.uid}],
        },
        "report": report,
    })
}

/// A name, or where that is too long for a label, its start and a checksum.
fn label(name: &str) -> String {
    if name.len() <= LONGEST_LABEL {
        return name.into();
    }
    let checksum = format!("-{:08x}", crc32fast::hash(name.as_bytes()));
    name[..name.floor_char_boundary(LONGEST_LABEL - checksum.len())].to_owned() + &checksum
}

#[derive(Deserialize)]
pub struct List {
    pub items: Vec<Object>,
}

/// A report or a node.
#[derive(Deserialize)]
pub struct Object {
    pub metadata: Metadata,
    /// Not yet typed, so that one odd report does not spoil the list.
    #[serde(default)]
    pub report: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Metadata {
    pub namespace: String,
    pub name: String,
    uid: String,
    labels: BTreeMap<String, String>,
}

/// Which release wrote a report. A release is one installation of kleak, as named by `--release`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Writer {
    Us,
    /// The report has no release label, as those of kleak 0.1.0 have none. It may be ours from before an upgrade.
    Unnamed,
    Another,
}

impl Metadata {
    pub fn writer(&self, our_release: &str) -> Writer {
        match self.labels.get(RELEASE_LABEL).map_or("", String::as_str) {
            release if release == label(our_release) => Writer::Us,
            "" => Writer::Unnamed,
            _ => Writer::Another,
        }
    }
}

/// What we remember of a report that the server has. Times are since the Unix epoch.
#[derive(Clone)]
pub struct Known {
    pub writer: Writer,
    pub updated: Duration,
    expires: Duration,
    pub cleared_at: Option<Duration>,
    pub muted: bool,
    pub workload: Workload,
}

impl Known {
    pub fn new(report: &Value, writer: Writer, wall: Duration) -> Self {
        let updated = report["updated"].as_str().and_then(parse_timestamp).unwrap_or(wall);
        let Some(SavedReport { state, expires, finding, .. }) = SavedReport::read(report) else {
            // A later format cannot be edited, so it counts as cleared, and is deleted in time.
            return Self {
                writer,
                updated,
                expires: updated,
                cleared_at: Some(updated),
                muted: false,
                workload: Workload::default(),
            };
        };
        let cleared_at = finding.cleared.and_then(|it| parse_timestamp(&it.at)).unwrap_or(updated);
        Self {
            writer,
            updated,
            expires: expires.as_deref().and_then(parse_timestamp).unwrap_or(updated + UNSTATED_LIFETIME),
            cleared_at: (state == State::Cleared).then_some(cleared_at),
            muted: finding.muted,
            workload: Workload { name: finding.workload, kind: finding.workload_kind, image: finding.image },
        }
    }

    /// Whether to close a report that is about none of our findings. Our own is closed at once, and another release's
    /// only when it has expired.
    pub fn is_abandoned(&self, wall: Duration) -> bool {
        self.cleared_at.is_none() && (self.writer == Writer::Us || wall >= self.expires)
    }
}
