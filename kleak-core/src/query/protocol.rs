//! One line of JSON from the client, one JSON [`Reply`] from the agent, and the connection closes.
//!
//! Both ends are the same binary, so none of this is a public interface.

use std::{collections::BTreeSet, time::Duration};

use serde::{Deserialize, Serialize};

use super::{
    name::{Name, hint},
    server::Server,
};
use crate::{
    findings::Detector,
    observation::Destination,
    report::{Explanation, Finding, GroupSummary, Note, ProcessDetail, Target, clients::Client},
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
    /// Answered with the [`Client`]s of all these servers.
    Clients(Vec<Server>),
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
        name.keep(&mut self.findings, |finding| (&finding.owner, finding.controller()));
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
    /// Absent where this was read back from JSON.
    pub window: Option<Duration>,
    /// It comes from one look without an agent, so there is no history.
    pub is_one_look: bool,
    /// As in [`Listed`].
    pub now: Duration,
    pub versions: Versions,
    pub explanation: Explanation,
}

/// What the evidence was gathered with. Unlike the rest, its keys are public: `explain` prints them.
#[derive(Clone, Serialize, Deserialize)]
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
    Clients(Vec<Client>),
}

impl Request {
    pub fn answer(&self, detector: &Detector) -> Result<Answer, String> {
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
                    node: detector.settings.node.clone(),
                    interval: detector.settings.interval,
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
            Self::Explain(target) => Answer::Explained(explain(target.clone(), detector)?),
            Self::ExplainNamed(name) => Answer::Explained(explain_named(name, detector)?),
            Self::Clients(servers) => Answer::Clients(clients(servers, detector)?),
        })
    }
}

fn explain(target: Target, detector: &Detector) -> Result<Explained, String> {
    let settings = &detector.settings;
    let explanation =
        detector.explain(&target).ok_or_else(|| unknown(&target, &settings.node, &detector.pods()))?;
    Ok(Explained {
        target,
        node: settings.node.clone(),
        window: Some(settings.window),
        is_one_look: settings.one_look,
        now: detector.wall(),
        versions: Versions::with_kernel(settings.kernel.clone()),
        explanation,
    })
}

/// For a workload, this explains one pod and adds the findings of the others.
fn explain_named(name: &Name, detector: &Detector) -> Result<Explained, String> {
    let mut explained = explain(name.resolve(detector)?, detector)?;
    if let Target::Pod { pod, .. } = &explained.target
        && name.is_workload()
    {
        let mut replicas = detector.all();
        name.keep(&mut replicas, |finding| (&finding.owner, finding.controller()));
        replicas.retain(|finding| finding.owner.pod != *pod);
        explained.explanation.replicas = replicas;
    }
    Ok(explained)
}

fn clients(servers: &[Server], detector: &Detector) -> Result<Vec<Client>, String> {
    for server in servers.iter().filter(|it| matches!(it, Server::Service { namespace: None, .. })) {
        let dialled = detector.links.iter().filter(|link| server.serves(link));
        let services: BTreeSet<_> = dialled
            .filter_map(|link| {
                if let Destination::Service(name, _) = &link.group.destination { Some(&**name) } else { None }
            })
            .collect();
        if services.len() > 1 {
            return Err(format!(
                "{server} could be {}; name its namespace",
                Vec::from_iter(services).join(" or ")
            ));
        }
    }
    Ok(detector.clients(|link| servers.iter().any(|server| server.serves(link))))
}

fn unknown(target: &Target, node: &str, known: &[(String, String)]) -> String {
    match target {
        Target::Pid(pid) => format!(
            "no process with pid {pid} is known on node {node}; use the pid that the node sees, not the container"
        ),
        Target::Unit(unit) => format!("no unit {unit} is known on node {node}"),
        Target::Pod { namespace, pod } => {
            format!("no pod {namespace}/{pod} is known on node {node}; {}", hint(pod, known))
        }
    }
}
