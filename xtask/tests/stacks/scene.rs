//! Pods on one network with their peers, and what an agent says about them.

use std::{collections::BTreeMap, fs, process::Command};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xtask::{
    field::software,
    lab::{Agent, Lab, Network, Program, Running},
    shell::{PATIENCE, Run, eventually},
};

use crate::{
    programs::{self, Words},
    sites::{Expected, origins},
};

/// The eBPF programs that run on each use of a socket have names that start with this.
pub const PER_SEND: &str = "kleak_use";

/// A pod's name, its program, and the right answer.
pub type Case = (String, Words, Expected);

/// The clients come first, so that they end before their peers.
pub struct Scene {
    pub clients: BTreeMap<String, Program>,
    peers: Vec<Program>,
    postgres: Option<Running>,
    pub network: Network,
    pub lab: Lab,
}

impl Scene {
    pub fn new() -> Result<Self> {
        let (lab, network) = (Lab::new()?, Network::new()?);
        let mut scene = Self { clients: BTreeMap::new(), peers: Vec::new(), postgres: None, network, lab };
        scene.start_peer(&programs::server()?)?;
        Ok(scene)
    }

    /// Starts a server that the agent does not see.
    pub fn start_peer(&mut self, words: &Words) -> Result<()> {
        let mut peer =
            Program::start(self.lab.outside(&self.network)?.command(&words[0])?.args(&words[1..]))?;
        peer.ready()?;
        self.peers.push(peer);
        Ok(())
    }

    pub fn start_postgres(&mut self) -> Result<()> {
        let data = self.lab.folder().join("data");
        fs::create_dir(&data)?;
        std::os::unix::fs::chown(&data, Some(65_534), None)?;
        // PostgreSQL refuses to run as root, and another user may not be able to reach the checkout.
        let as_nobody = |program| -> Result<Command> {
            let mut command = self.lab.outside(&self.network)?.command("unshare")?;
            // Its shared memory would otherwise outlive a kill.
            command.args(["--ipc", "setpriv"]);
            command.args([
                "--reuid=65534",
                "--regid=65534",
                "--clear-groups",
                "--securebits=+no_setuid_fixup",
            ]);
            command.args(["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]);
            command.arg(software::variable(program)?.context("no such program")?).arg("-D").arg(&data);
            command.current_dir(&data);
            Ok(command)
        };
        as_nobody("initdb")?
            .args(["--no-sync", "--auth=trust", "--username=postgres", "--no-locale"])
            .read()?;
        let mut postgres = as_nobody("postgres")?;
        postgres.args(["-k", "", "-h", "127.0.0.1", "--max_connections=1000", "--log_min_messages=fatal"]);
        // In its folder, and not in /dev/shm.
        postgres.arg("--dynamic_shared_memory_type=mmap");
        self.postgres = Some(Running::start(&mut postgres)?);
        eventually(PATIENCE, || {
            ensure!(fs::read_to_string(data.join("postmaster.pid"))?.contains("\nready"), "it is starting");
            Ok(())
        })
    }

    /// Starts an agent with `--stacks` and these flags.
    pub fn agent(&self, flags: &[&str]) -> Result<Agent> {
        self.lab.agent(&[&programs::pace()[..], &["--stacks"], flags].concat())
    }

    /// Starts a client in the pod `shop/POD`.
    pub fn start(&mut self, pod: &str, words: &Words) -> Result<()> {
        let mut command = self.lab.pod_on(&self.network, &format!("shop/{pod}"))?.command(&words[0])?;
        let mut client = Program::start(command.args(&words[1..]))?;
        client.ready().with_context(|| format!("in the pod {pod}"))?;
        self.clients.insert(pod.to_owned(), client);
        Ok(())
    }

    /// The leaks among what `kleak ARGUMENTS` lists.
    pub fn leaks(&self, arguments: &[&str]) -> Result<Vec<Value>> {
        let all: Vec<Value> = serde_json::from_value(self.lab.json(arguments)?["findings"].take())?;
        Ok(all.into_iter().filter(|finding| finding["class"] == "leak").collect())
    }

    /// Waits for the open leak of a pod.
    pub fn leak_of(&self, pod: &str) -> Result<Value> {
        eventually(PATIENCE, || {
            let leak = self.leaks(&["findings"])?.into_iter().find(|finding| finding["pod"] == pod);
            leak.with_context(|| format!("{pod} has no finding"))
        })
    }

    /// Plays the cases side by side under one agent, which traces up to eight processes at once.
    /// Each finding must be right when it is first seen.
    pub fn play(self, cases: &[Case]) -> Result<()> {
        self.play_with(&[], cases)
    }

    /// The same with more flags for the agent.
    pub fn play_with(mut self, flags: &[&str], cases: &[Case]) -> Result<()> {
        let agent = self.agent(flags)?;
        cases.iter().try_for_each(|(pod, words, _)| self.start(pod, words))?;
        let mut first_seen = BTreeMap::new();
        let waited = eventually(PATIENCE * 4, || {
            // Other descriptors and goroutines are followed only once they have a finding, so their origin comes later.
            // Under emulation any origin can be late, because reading an executable takes several windows.
            let may_lag = |it: &Value| it["destination"] == "" || programs::is_in_vm();
            let is_early = |it: &Value| may_lag(it) && it["evidence"]["traced"].as_u64() < Some(10);
            for finding in self.leaks(&["findings"])?.into_iter().filter(|it| !is_early(it)) {
                let pod = finding["pod"].as_str().context("no pod")?.to_owned();
                self.clients.remove(&pod);
                first_seen.entry(pod).or_insert(finding);
            }
            ensure!(
                self.clients.is_empty(),
                "nothing for {:?} in {:?}",
                self.clients.keys(),
                self.leaks(&["findings"])?
            );
            Ok(())
        });
        let wrong = cases.iter().filter_map(|(pod, _, expected)| {
            let finding = first_seen.get(pod)?;
            let names = origins(&finding["evidence"]).len();
            println!("{pod}: {names} named: {}", finding["summary"]);
            expected.check_finding(finding).err().map(|error| format!("{pod}: {error}: {finding}"))
        });
        let failures: Vec<_> = wrong.chain(waited.err().map(|error| error.to_string())).collect();
        ensure!(failures.is_empty(), "{}\n\nThe agent's log:\n{}", failures.join("\n\n"), agent.log()?);
        Ok(())
    }
}

/// Waits until the agent traces this many processes.
pub fn await_traced(agent: &Agent, count: u32) -> Result<()> {
    eventually(PATIENCE, || {
        let metrics = agent.metrics()?;
        let traced: Vec<_> = metrics.select("kleak_traced_processes", &[]).map(|it| it.value).collect();
        ensure!(traced == [f64::from(count)], "kleak_traced_processes is {traced:?}, not {count}");
        Ok(())
    })
}
