//! One line of JSON from the client, one JSON [`Reply`] from the agent, and the connection closes.
//!
//! Both ends are the same binary, so none of this is a public interface.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Name, name::hint};
use crate::{
    findings::Detector,
    report::{Explanation, Finding, GroupSummary, Note, ProcessDetail, Target},
};

/// Keeps an overview, which `top` asks for again and again, to about a megabyte.
const MAX_GROUPS: usize = 2_000;
const MAX_PROCESSES: usize = 500;

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Answered with a [`Listed`] of what the name stands for.
    Findings {
        all: bool,
        #[serde(default)]
        name: Name,
    },
    /// Answered with an [`Overview`] of the name's namespace.
    Overview(Name),
    /// Answered with an [`Explained`].
    Explain(Target),
    /// Explains the pod that the name stands for.
    ExplainNamed(Name),
}

#[derive(Serialize, Deserialize)]
pub struct Reply<T> {
    pub answer: Result<T, String>,
    /// If the answer is old: for how long no census has finished, as a sentence.
    pub stall: Option<String>,
}

/// Findings, and with `all` the notes too.
#[derive(Serialize, Deserialize)]
pub struct Listed {
    /// The time of the latest census since the Unix epoch, from which ages count.
    pub now: Duration,
    pub findings: Vec<Finding>,
    pub notes: Option<Vec<Note>>,
}

impl Listed {
    /// Keeps what is about the pods or host processes that `name` stands for.
    fn narrow(&mut self, name: &Name) {
        name.keep(&mut self.findings, |finding| (&finding.owner, Some(finding)));
        if let Some(notes) = &mut self.notes {
            name.keep(notes, |note| (&note.owner, None));
        }
    }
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
    pub versions: Versions,
    pub explanation: Explanation,
}

/// What the evidence was gathered with. Unlike the rest, its keys are public: `explain` prints them.
#[derive(Serialize, Deserialize)]
pub struct Versions {
    pub kleak: String,
    /// As `uname -r` has it. Absent for a recording that does not tell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kernel: Option<String>,
}

impl Versions {
    pub fn with_kernel(kernel: Option<String>) -> Self {
        Self { kleak: env!("CARGO_PKG_VERSION").into(), kernel }
    }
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
            Self::Findings { all, name } => {
                name.require_known(detector)?;
                let mut listed = Listed {
                    now: detector.wall(),
                    findings: if *all { detector.all() } else { detector.findings() },
                    notes: all.then(|| detector.notes()),
                };
                listed.narrow(name);
                Answer::Listed(listed)
            }
            Self::Overview(name) => {
                let mut groups = detector.groups();
                groups.retain(|group| name.spans(&group.owner));
                let omitted = groups.len().saturating_sub(MAX_GROUPS);
                groups.truncate(MAX_GROUPS);
                Answer::Overview(Overview {
                    node,
                    interval: settings.interval,
                    findings: detector.findings().into_iter().filter(|it| name.spans(&it.owner)).collect(),
                    notes: detector
                        .notes()
                        .into_iter()
                        .filter(|it| name.spans(&it.owner))
                        .take(MAX_GROUPS)
                        .collect(),
                    groups,
                    omitted,
                    processes: detector.busiest(MAX_PROCESSES, |owner| name.spans(owner)),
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
                    versions: Versions::with_kernel(settings.kernel.clone()),
                    explanation,
                })
            }
            Self::ExplainNamed(name) => Self::Explain(name.resolve(detector)?).answer(detector)?,
        })
    }
}

fn unknown(target: &Target, node: &str, known: &[(String, String)]) -> String {
    match target {
        Target::Pid(pid) => format!(
            "no process with pid {pid} is known on node {node}; use the pid that the node sees, not the container"
        ),
        Target::Pod { namespace, pod } => {
            format!("no pod {namespace}/{pod} is known on node {node}; {}", hint(pod, known))
        }
    }
}
