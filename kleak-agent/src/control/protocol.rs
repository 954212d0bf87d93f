//! One line of JSON from the client, one JSON `Result` from the agent, and the connection closes.
//!
//! Both ends are the same binary, so none of this is a public interface.

use std::{os::fd::OwnedFd, path::Path, time::Duration};

use anyhow::{Context, Result};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use serde::{Deserialize, Serialize};

use crate::{
    findings::Detector,
    report::{Explanation, Finding, GroupSummary, Note, ProcessDetail, Target},
};

/// Keeps an overview, which `top` asks for again and again, to about a megabyte.
const MAX_GROUPS: usize = 2_000;
const MAX_PROCESSES: usize = 500;
const MAX_SUGGESTIONS: usize = 5;

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Answered with a [`Listed`].
    Findings { all: bool },
    /// Answered with an [`Overview`].
    Overview,
    /// Answered with an [`Explained`].
    Explain(Target),
}

/// Findings, and with `all` the notes too.
#[derive(Serialize, Deserialize)]
pub struct Listed {
    /// The time of the latest census since the Unix epoch, from which ages count.
    pub now: Duration,
    pub findings: Vec<Finding>,
    pub notes: Option<Vec<Note>>,
}

/// The whole node, in brief.
#[derive(Serialize, Deserialize)]
pub struct Overview {
    pub node: String,
    pub interval: Duration,
    pub findings: Vec<Finding>,
    pub notes: Vec<Note>,
    pub groups: Vec<GroupSummary>,
    /// How many more groups there are, all smaller and without a finding.
    pub omitted: usize,
    /// The busiest.
    pub processes: Vec<ProcessDetail>,
}

/// One pod or process, in full.
#[derive(Serialize, Deserialize)]
pub struct Explained {
    pub target: Target,
    pub node: String,
    pub window: Duration,
    /// As in [`Listed`].
    pub now: Duration,
    pub explanation: Explanation,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Answer {
    Listed(Listed),
    Overview(Overview),
    Explained(Explained),
}

impl Request {
    pub fn answer(&self, detector: &Detector) -> Result<Answer, String> {
        let settings = detector.settings();
        let node = settings.node.clone();
        Ok(match self {
            Self::Findings { all } => Answer::Listed(Listed {
                now: detector.wall(),
                findings: if *all { detector.all() } else { detector.findings() },
                notes: all.then(|| detector.notes()),
            }),
            Self::Overview => {
                let mut groups = detector.groups();
                let omitted = groups.len().saturating_sub(MAX_GROUPS);
                groups.truncate(MAX_GROUPS);
                Answer::Overview(Overview {
                    node,
                    interval: settings.interval,
                    findings: detector.findings(),
                    notes: detector.notes().into_iter().take(MAX_GROUPS).collect(),
                    groups,
                    omitted,
                    processes: detector.busiest(MAX_PROCESSES),
                })
            }
            Self::Explain(target) => {
                let explanation =
                    detector.explain(target).ok_or_else(|| unknown(target, &node, &detector.pods()))?;
                Answer::Explained(Explained {
                    target: target.clone(),
                    node,
                    window: settings.window,
                    now: detector.wall(),
                    explanation,
                })
            }
        })
    }
}

fn unknown(target: &Target, node: &str, known: &[(String, String)]) -> String {
    let (namespace, pod) = match target {
        Target::Pid(pid) => {
            return format!(
                "no process with pid {pid} is known on node {node}; use the pid that the node sees, not the container"
            );
        }
        Target::Pod { namespace, pod } => (namespace, pod),
    };
    // The pods of one workload differ only after the last dash.
    let stem = pod.rsplit_once('-').map_or(pod.as_str(), |(stem, _)| stem);
    let near = known.iter().filter(|(_, name)| name.contains(stem) || pod.contains(name));
    let near: Vec<_> =
        near.take(MAX_SUGGESTIONS).map(|(namespace, name)| format!("{namespace}/{name}")).collect();
    let hint = if near.is_empty() {
        "an agent knows only its own node's pods, and deleted ones that had a finding".to_owned()
    } else {
        format!("did you mean {}?", near.join(" or "))
    };
    format!("no pod {namespace}/{pod} is known on node {node}; {hint}")
}

pub(super) fn address(path: &Path) -> Result<SocketAddrUnix> {
    SocketAddrUnix::new(path).ok().context("a socket's path is at most 108 bytes long")
}

pub(super) fn socket(flags: SocketFlags) -> rustix::io::Result<OwnedFd> {
    rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags | SocketFlags::CLOEXEC, None)
}
