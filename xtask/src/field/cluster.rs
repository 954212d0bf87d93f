//! Cases that are played on the real Kubernetes node, one after the other, under an agent that sees all of the node.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    process::Command,
    thread::sleep,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use serde::Deserialize;
use serde_json::json;

use super::{
    case::Case,
    play::{FEWEST_CENSUSES, wait_out},
    runtimes,
};
use crate::{
    cluster::{self, NODE, kubectl},
    e2e::{pods, programs},
    lab::{Agent, own_cgroup},
    shell::Run,
};

/// The driver's pod waits for this file, so that it can be started before the agent and begin after it.
const START_FILE: &str = "/run/field/released";
/// How long the kubelet may take to report that a container has ended.
const STATUS_DELAY: Duration = Duration::from_secs(3);

/// The `cluster` table of a case.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Play {
    /// The agent's `--window`, in seconds.
    window: f64,
    /// The same for `--interval`.
    interval: f64,
    /// How many windows are recorded.
    length: f64,
    /// More flags for the agent.
    #[serde(default)]
    agent: Vec<String>,
    /// The driver's pod, in the namespace `default`.
    pod: String,
    /// Its shell script, with the case's variables as placeholders. It finds the workloads of `xtask/e2e` in
    /// `/programs`, can `exec` in the pod `web`, and fails to in the pod `stuck`. Pods that it creates must name its own as
    /// their owner, so that they are deleted before the next case.
    run: String,
}

impl Play {
    fn of(case: &Case) -> Result<Self> {
        let table = case.cluster.clone().context("it is not played on the cluster")?;
        table.try_into().with_context(|| format!("in the case {}", case.name))
    }

    fn script(&self, variables: &BTreeMap<String, String>) -> String {
        let fill =
            |run: String, (name, value): (&String, &String)| run.replace(&format!("{{{name}}}"), value);
        let run = variables.iter().fold(self.run.clone(), fill);
        format!("until [ -e {START_FILE} ]; do sleep 0.1; done; {run}")
    }
}

/// Starts the node once, and records these cases on it.
pub fn record(cases: &[Case], kleak: &Path) -> Result<()> {
    cases.iter().try_for_each(|case| Play::of(case).map(drop))?;
    let programs = programs::install(runtimes::go_build("kubeexec"))?;
    let mut command: Vec<OsString> = vec![
        std::env::current_exe()?.into(),
        "field-on-node".into(),
        kleak.canonicalize()?.into(),
        programs.into(),
    ];
    // What the control plane has leaked stays for as long as the node does, so such a case goes last.
    let mut cases: Vec<_> = cases.iter().collect();
    cases.sort_by_key(|case| case.leaks.iter().any(|leak| leak.pod.starts_with("kube-system/")));
    command.extend(cases.iter().map(|case| case.recording().into()));
    cluster::run(&command)
}

/// The part of [`record`] that runs inside the node.
#[derive(clap::Args)]
pub struct OnNode {
    kleak: PathBuf,
    programs: PathBuf,
    /// The files to write, each named after its case.
    recordings: Vec<PathBuf>,
}

impl OnNode {
    /// Plays each case. One that fails keeps its old recording, and does not stop the others.
    pub fn run(self) -> Result<()> {
        pods::offer(&self.programs)?;
        pods::start(&pods::pod("web", "exec sleep 1000d"))?;
        pods::start_stuck()?;
        let cases = super::case::cases()?;
        let mut discarded = Vec::new();
        for recording in &self.recordings {
            let case =
                cases.iter().find(|case| recording.file_stem().is_some_and(|name| *name == *case.name));
            let case = case.with_context(|| format!("{} is no case's recording", recording.display()))?;
            let play = Play::of(case)?;
            match self.record(case, &play, recording) {
                Ok(bytes) => println!("{}: recorded, {} KiB", case.name, bytes.div_ceil(1024)),
                Err(error) => {
                    eprintln!("{}: discarded: {error:#}", case.name);
                    discarded.push(case.name.as_str());
                }
            }
            // The pods that a driver owns must have gone before the next case begins.
            pods::delete(&format!("{} --ignore-not-found --cascade=foreground", play.pod))?;
        }
        ensure!(discarded.is_empty(), "these runs were discarded: {}", discarded.join(" "));
        Ok(())
    }

    fn record(&self, case: &Case, play: &Play, recording: &Path) -> Result<u64> {
        start_driver(case, play)?;
        let scratch = tempfile::tempdir_in("/run")?;
        let made = scratch.path().join("recording.kleak");
        let mut agent = self.start_agent(play, &made, scratch.path())?;
        fs::write(START_FILE, "")?;
        println!("{}: playing for {:.0} s", case.name, play.length * play.window);
        wait_out(play.window, play.length, || Ok(()))?;

        let censuses = agent.metrics()?.sum("kleak_censuses_total", &[]);
        let due = play.length * play.window / play.interval;
        ensure!(censuses >= FEWEST_CENSUSES * due, "the agent took {censuses} of {due:.0} censuses");
        ensure!(agent.process.end(Signal::TERM)?.success(), "the agent failed:\n{}", agent.log()?);
        sleep(STATUS_DELAY);
        let phase = kubectl(&format!("get pod {} --output jsonpath={{.status.phase}}", play.pod))?;
        ensure!(
            phase == "Running",
            "the driver ended:\n{}",
            kubectl(&format!("logs --tail 20 {}", play.pod))?
        );
        Command::new(&self.kleak).arg("replay").arg(&made).read()?;
        Ok(fs::copy(made, recording)?)
    }

    fn start_agent(&self, play: &Play, recording: &Path, scratch: &Path) -> Result<Agent> {
        // This process lies one level below the node's own cgroup.
        let own = own_cgroup()?;
        let mut command = Command::new(&self.kleak);
        command
            .args(["agent", "--node", NODE, "--listen", "127.0.0.1:0", "--no-events"])
            .args(["--kubeconfig", "/etc/kubernetes/pki/admin.conf"])
            .arg(format!("--window={:.0}ms", play.window * 1000.0))
            .arg(format!("--interval={:.0}ms", play.interval * 1000.0))
            .arg("--cgroup")
            .arg(own.parent().context("the node has no cgroup")?)
            .arg("--record")
            .arg(recording)
            .args(&play.agent);
        Agent::start(&mut command, scratch)
    }
}

fn start_driver(case: &Case, play: &Play) -> Result<()> {
    let gate = Path::new(START_FILE).parent().context("the start file has no folder")?;
    fs::create_dir_all(gate)?;
    if Path::new(START_FILE).exists() {
        fs::remove_file(START_FILE)?;
    }
    let mut pod = pods::pod(&play.pod, &play.script(&case.variables));
    pods::mount(&mut pod, "gate", gate);
    pod["spec"]["restartPolicy"] = "Never".into();
    pod["spec"]["containers"][0]["env"] = json!([
        {"name": "FIELD_WINDOW", "value": play.window.to_string()},
        {"name": "HOME", "value": "/dev/shm"},
        {"name": "PYTHONPATH", "value": "/clients/python"},
    ]);
    pods::start(&pod)
}
