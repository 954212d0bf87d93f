//! The case files under `field/cases`.

use std::{
    collections::BTreeMap,
    fs,
    net::SocketAddr,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::shell::root;

/// The corpus: `field` in the checkout.
pub fn folder() -> PathBuf {
    root().join("field")
}

/// One scene of real software, and what kleak must say about it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Case {
    /// Its file's name, without `.toml`.
    #[serde(skip)]
    pub name: String,
    /// What happens in it.
    pub about: String,
    /// The programs and libraries that it runs, with their releases.
    pub software: Vec<String>,
    /// Whether it was first recorded after the rules were written.
    pub held_out: bool,
    /// The `NAMESPACE/POD` that it is about.
    pub subject: String,
    /// The leak that this is the fixed twin of.
    pub twin_of: Option<String>,
    /// Findings that must open, each exactly once and in time, and be open at the end.
    pub leaks: Vec<Expected>,
    /// For a leak that no rule can find: the healthy pattern that looks the same. It must then be a note.
    pub looks_like: Option<String>,
    /// Symptoms that must open.
    pub symptoms: Vec<Expected>,
    /// Pods that a full server may or may not turn away, depending on which client gets a slot that has come free.
    pub may_be_turned_away: Vec<String>,
    /// Load generators, where one process plays many users. Nothing that is said about these pods counts.
    pub unjudged: Vec<String>,
    /// Placeholders of its own. A twin changes some of its leak's.
    pub variables: BTreeMap<String, String>,
    /// How it is played in the lab.
    pub play: Option<Play>,
    /// How it is played on the Kubernetes node, for [`super::cluster`] to read.
    pub cluster: Option<toml::Table>,
    /// Where a dry run puts its recording.
    #[serde(skip)]
    pub(super) elsewhere: Option<PathBuf>,
}

/// A finding that must open.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Expected {
    /// `NAMESPACE/POD`.
    pub pod: String,
    /// Any of these will do.
    pub kinds: Vec<String>,
    /// The deadline, in windows from the recording's first census.
    pub by: f64,
    /// The right class, where the kind can be either a `leak` or a `symptom`.
    pub class: Option<String>,
    /// The right `evidence.resource` of an `exhausted` finding, such as `server`.
    pub resource: Option<String>,
    /// The right `evidence.type`, such as `udp` or `file`.
    #[serde(rename = "type")]
    pub descriptor_type: Option<String>,
    /// Text that the first of `evidence.targets` must contain.
    pub target: Option<String>,
    /// How the `FILE:LINE` of the first of `evidence.origins` must end.
    pub origin: Option<String>,
}

/// What runs in the lab, and for how long.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Play {
    /// The agent's `--window` in seconds, unless it is left at its default.
    pub window: Option<f64>,
    /// The same for `--interval`.
    pub interval: Option<f64>,
    /// How many windows are recorded.
    pub length: f64,
    /// More flags for the agent.
    #[serde(default)]
    pub agent: Vec<String>,
    /// Started in this order.
    #[serde(rename = "process")]
    pub processes: Vec<Process>,
}

/// One command line.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Process {
    /// Its `NAMESPACE/POD`. With neither this nor `unit`, it runs out of the agent's scope.
    pub pod: Option<String>,
    /// The systemd unit of a process on the host, such as `rsyslog.service`. The case names it in place of a pod.
    pub unit: Option<String>,
    /// Its container, if not `app`.
    pub container: Option<String>,
    /// Words quoted as in a shell, with placeholders.
    pub run: String,
    /// Its variables, with placeholders. It inherits none, and gets `PATH`, `HOME`, `LANG` and `FIELD_WINDOW`, in seconds.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// What must happen before the next process starts.
    pub wait: Option<Wait>,
    /// Whether it may end, with success, before the recording does.
    #[serde(default)]
    pub ends: bool,
    /// How many of it run, if not one. `{copy}` counts them from 1.
    pub copies: Option<u32>,
}

/// The sign that a process has started.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum Wait {
    /// It prints `ready`, and then waits for a line on standard input.
    Ready,
    /// It prepares something, and ends with success.
    Exit,
    /// It accepts connections on this port of 127.0.0.1.
    #[serde(untagged)]
    Port(u16),
    /// It accepts connections at this address.
    #[serde(untagged)]
    Address(SocketAddr),
}

impl Play {
    /// The agent's default for `--window`, in seconds.
    const DEFAULT_WINDOW: f64 = 600.0;

    /// W, in seconds.
    pub fn window(&self) -> f64 {
        self.window.unwrap_or(Self::DEFAULT_WINDOW)
    }

    /// The time between censuses, in seconds.
    pub fn interval(&self) -> f64 {
        self.interval.unwrap_or(self.window() / 60.0)
    }
}

impl Case {
    /// The file that holds its recording.
    pub fn recording(&self) -> PathBuf {
        let recordings = self.elsewhere.clone().unwrap_or_else(|| folder().join("recordings"));
        recordings.join(format!("{}.kleak", self.name))
    }

    fn read(path: &Path) -> Result<Self> {
        let name = path.file_stem().context("it has no name")?.to_string_lossy().into_owned();
        Ok(Self { name, ..toml::from_str(&fs::read_to_string(path)?)? })
    }

    /// A twin differs from its leak only in some variables, so it takes everything else from there.
    fn inherit(&mut self, leak: &Self) -> Result<()> {
        ensure!(self.leaks.is_empty(), "a fixed twin has no leaks");
        if self.play.is_none() && self.cluster.is_none() {
            (self.play, self.cluster) = (leak.play.clone(), leak.cluster.clone());
            for name in self.variables.keys() {
                ensure!(leak.variables.contains_key(name), "{} has no variable {name}", leak.name);
            }
            self.variables = leak.variables.clone().into_iter().chain(self.variables.clone()).collect();
        }
        if self.subject.is_empty() {
            self.subject.clone_from(&leak.subject);
        }
        if self.software.is_empty() {
            self.software.clone_from(&leak.software);
        }
        if self.unjudged.is_empty() {
            self.unjudged.clone_from(&leak.unjudged);
        }
        self.held_out |= leak.held_out;
        Ok(())
    }

    fn check(&self) -> Result<()> {
        ensure!(!self.about.is_empty(), "`about` is missing");
        ensure!(self.play.is_none() || self.cluster.is_none(), "it has both `play` and `cluster`");
        for process in self.play.iter().flat_map(|play| &play.processes) {
            ensure!(process.pod.is_none() || process.unit.is_none(), "a process has both `pod` and `unit`");
        }
        let expected = || self.leaks.iter().chain(&self.symptoms);
        ensure!(expected().all(|finding| !finding.kinds.is_empty()), "a finding has no kinds");
        let others = self.unjudged.iter().chain(&self.may_be_turned_away).chain([&self.subject]);
        for pod in expected().map(|finding| &finding.pod).chain(others) {
            ensure!(
                pod.contains('/') || pod.ends_with(".service"),
                "`{pod}` is neither NAMESPACE/POD nor NAME.service"
            );
            if let Some(play) = &self.play {
                let mut pods =
                    play.processes.iter().filter_map(|it| it.pod.as_deref().or(it.unit.as_deref()));
                let named = |name: &str| pod.starts_with(name.split("{copy}").next().unwrap_or(name));
                ensure!(pods.any(named), "no process runs in {pod}");
            }
        }
        Ok(())
    }
}

/// Every case, sorted by name. It needs no root, and installs nothing.
pub fn cases() -> Result<Vec<Case>> {
    let mut written = BTreeMap::new();
    for entry in fs::read_dir(folder().join("cases"))? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "toml") {
            let case = Case::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
            written.insert(case.name.clone(), case);
        }
    }
    let complete = |mut case: Case| -> Result<Case> {
        if let Some(leak) = case.twin_of.clone() {
            case.inherit(written.get(&leak).with_context(|| format!("there is no case {leak}"))?)?;
        }
        case.check()?;
        Ok(case)
    };
    written
        .iter()
        .map(|(name, case)| complete(case.clone()).with_context(|| format!("in the case {name}")))
        .collect()
}
